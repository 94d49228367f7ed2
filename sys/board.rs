// SPDX-License-Identifier: GPL-2.0

//! Plain questions to the kernel: the time, the CPUs, the caller's rights, a function's name.

use kernel::bindings;
use kernel::prelude::*;

use super::shim;
use crate::wire::description::machine;

/// The board's architecture, as descriptions give it.
pub(crate) const MACHINE: u16 = if cfg!(CONFIG_ARM64) {
    machine::ARM64
} else {
    machine::X86_64
};

/// The room that [`print_symbol`] needs: more than `KSYM_SYMBOL_LEN`.
pub(crate) const SYMBOL_TEXT: usize = 1024;
static_assert!(SYMBOL_TEXT >= bindings::KSYM_NAME_LEN as usize + 256);

/// `CLOCK_MONOTONIC` in nanoseconds. It can step back by a few while the clock is being tuned.
/// Context: any.
#[inline(always)]
pub(crate) fn now() -> u64 {
    // SAFETY: It has no preconditions.
    unsafe { bindings::ktime_get_mono_fast_ns() }
}

/// `CLOCK_REALTIME` in nanoseconds. Context: any but NMI.
pub(crate) fn wall_time() -> u64 {
    // SAFETY: The offset is a valid one.
    // CAST: The kernel refuses to set the clock before the epoch.
    unsafe { bindings::ktime_get_with_offset(bindings::tk_offsets_TK_OFFS_REAL) as u64 }
}

/// A random number. Context: any but NMI.
pub(crate) fn random() -> u32 {
    // SAFETY: It has no preconditions.
    unsafe { bindings::get_random_u32() }
}

/// The CPUs that the board has, online or not.
pub(crate) fn present_cpus() -> impl Iterator<Item = u32> {
    // SAFETY: The number is below `nr_cpu_ids`.
    (0..kernel::cpu::nr_cpu_ids()).filter(|&cpu| unsafe { shim::rp_cpu_present(cpu) })
}

/// What takes the authentication code out of this board's pointers.
pub(crate) fn pointer_masks() -> shim::PointerMasks {
    // SAFETY: The shim fills it all.
    unsafe { shim::filled(|out| shim::rp_pointer_masks(out)) }
}

/// The kernel's release.
pub(crate) fn release() -> &'static [u8] {
    // SAFETY: The string is static, terminated and never written.
    unsafe { CStr::from_char_ptr(shim::rp_release()) }.to_bytes()
}

/// The board's name, padded with NULs.
pub(crate) fn host_name() -> [u8; 64] {
    // SAFETY: The name lies in a static array of 65 bytes. A racing `sethostname` can only make
    // the copy a mix of two names.
    unsafe { shim::rp_host_name().cast::<[u8; 64]>().read_volatile() }
}

/// Whether the caller may see everything that runs on the board. Context: a system call.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: The capability is a valid one.
    unsafe { bindings::capable(bindings::CAP_SYS_ADMIN as c_int) }
}

/// Whether the kernel has panicked. Context: any.
pub(crate) fn has_panicked() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { shim::rp_has_panicked() }
}

/// Whether lockdown keeps the kernel's addresses even from root. Context: a system call.
pub(crate) fn is_locked_down() -> bool {
    #[cfg(CONFIG_SECURITY)]
    // SAFETY: The reason is a valid one.
    return unsafe { bindings::security_locked_down(bindings::lockdown_reason_LOCKDOWN_PERF) } != 0;
    #[cfg(not(CONFIG_SECURITY))]
    false
}

/// A function that every kernel has, from which a host learns where it was loaded.
pub(crate) const LANDMARK: &[u8] = b"schedule";

/// The address of [`LANDMARK`].
pub(crate) fn landmark() -> u64 {
    bindings::schedule as usize as u64
}

/// Prints `name+0xoffset/0xsize`, then ` [module]` if there is one; or only the address, if no
/// symbol covers it. Context: any but NMI.
#[cfg(CONFIG_KALLSYMS)]
pub(crate) fn print_symbol(address: u64, text: &mut [u8; SYMBOL_TEXT]) -> &[u8] {
    // SAFETY: The buffer is longer than `KSYM_SYMBOL_LEN`, and any address may be looked up.
    let length = unsafe { bindings::sprint_symbol(text.as_mut_ptr(), address as c_ulong) };
    text.get(..length as usize).unwrap_or_default()
}

/// This kernel knows no names.
#[cfg(not(CONFIG_KALLSYMS))]
pub(crate) fn print_symbol(_address: u64, _text: &mut [u8; SYMBOL_TEXT]) -> &[u8] {
    &[]
}

/// Runs `work` without the thread moving to another CPU. Context: may sleep.
pub(crate) fn on_this_cpu<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: This thread undoes it below.
    unsafe { shim::rp_migrate_disable() };
    let result = work();
    // SAFETY: This thread disabled migration above.
    unsafe { shim::rp_migrate_enable() };
    result
}
