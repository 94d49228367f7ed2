// SPDX-License-Identifier: MIT OR Apache-2.0

//! What is particular to x86-64: the hooks' entries, thread-local storage, and the shape of a frame.

use core::arch::asm;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::hooks::Call;
use crate::wire::description::machine;

pub(crate) const MACHINE: u16 = machine::X86_64;

/// Adds the caller's stack pointer and the return address to the arguments, then jumps to the
/// symbol that follows.
macro_rules! pass_on {
    () => {
        "endbr64; lea rdx, [rsp + 8]; mov rcx, [rsp]; jmp"
    };
}

pub(crate) use pass_on;

/// A value that has a page to itself.
#[repr(C, align(4096))]
pub(crate) struct PageAligned<T>(pub(crate) T);

/// Returns the first thread-local word, masked with `mask`. The initial-exec model, unlike Rust's
/// own, never calls the loader.
#[inline(always)]
pub(crate) fn load_thread_address(mask: &AtomicUsize) -> usize {
    let address: usize;
    // SAFETY: It reads the thread-local variable that `tls` defines.
    unsafe {
        asm!(
            "mov {0}, [rip + rprof_calls_locals@GOTTPOFF]",
            "mov {0}, fs:[{0}]",
            out(reg) address,
            options(nostack, readonly, preserves_flags),
        );
    }
    address & mask.load(Relaxed)
}

/// Returns the address of the calling thread's thread-local variables.
pub(crate) fn get_locals_address() -> *const u8 {
    let address;
    // SAFETY: It only finds the thread-local variable that `tls` defines.
    unsafe {
        asm!(
            "mov {0}, fs:[0]",
            "add {0}, [rip + rprof_calls_locals@GOTTPOFF]",
            out(reg) address,
            options(nostack, readonly),
        );
    }
    address
}

/// Adds to a counter that only this thread and its signal handlers change.
#[inline(always)]
pub(crate) fn add(counter: &AtomicU64, step: u64) {
    // SAFETY: The pointer is a reference's. To other threads this is a relaxed load and store.
    unsafe { asm!("add [{}], {}", in(reg) counter.as_ptr(), in(reg) step, options(nostack)) }
}

/// Whether the hook was called by the function's own code, not by a copy that was inlined: that
/// is, whether nothing between the function's start and this call refers to the hook.
pub(crate) fn is_entry(call: &Call) -> bool {
    let code = call.prologue();
    let ([.., 0xe8, _, _, _, _] | [.., 0xff, 0x15, _, _, _, _]) = code else {
        return false;
    };
    let mut targets =
        (code.windows(4).enumerate()).map(|(place, bytes)| place as i64 + immediate(bytes));
    let hook = targets.next_back();
    targets.all(|target| Some(target) != hook)
}

/// At most the distance from the function's stack pointer to its caller's, and more than zero.
///
/// It looks for the return address, no higher than `limit`.
pub(crate) fn frame_size(call: &Call, limit: usize) -> usize {
    /// How many registers a prologue can push.
    const PUSHES: usize = 7;
    let holds_site = |offset: &usize| {
        // SAFETY: Every search goes up from within the frame, and stops at its return address.
        call.sp + offset >= limit || call.site == unsafe { *((call.sp + offset) as *const usize) }
    };
    // Old copies of the return address may lie among the locals, which have not been set yet.
    let above_locals = is_entry(call)
        .then(|| locals(call.prologue()))
        .flatten()
        .and_then(|size| (size..).step_by(8).take(PUSHES + 1).find(holds_site));
    let offset = above_locals.or_else(|| (0..).step_by(8).find(holds_site));
    offset.unwrap_or_default() + 8
}

/// What a prologue subtracts from the stack pointer.
fn locals(prologue: &[u8]) -> Option<usize> {
    /// A loop that probes a large frame has its size in `r11`, and one `sub rsp` of this.
    const PROBE: i64 = 4096;
    let sizes = (0..prologue.len()).map(|start| match &prologue[start..] {
        // sub rsp, n; and add rsp, -128
        [0x48, 0x83, 0xec, size, ..] => i64::from(*size as i8),
        [0x48, 0x81, 0xec, size @ ..] => immediate(size),
        [0x48, 0x83, 0xc4, 0x80, ..] => 128,
        // lea r11, [rsp - n]; and sub r11, n
        [0x4c, 0x8d, 0x9c, 0x24, size @ ..] => -immediate(size) - PROBE,
        [0x49, 0x81, 0xeb, size @ ..] => immediate(size) - PROBE,
        _ => 0,
    });
    let size = usize::try_from(sizes.sum::<i64>()).ok();
    size.filter(|size| size % 8 == 0)
}

fn immediate(code: &[u8]) -> i64 {
    let bytes = code.first_chunk().copied();
    bytes.map_or(0, i32::from_le_bytes).into()
}
