// SPDX-License-Identifier: MIT OR Apache-2.0

//! What is particular to arm64: the hooks' entries, thread-local storage, and the shape of a frame.

use core::arch::asm;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::hooks::Call;
use crate::wire::description::machine;

pub(crate) const MACHINE: u16 = machine::ARM64;

/// Adds the caller's stack pointer and the return address to the arguments, then jumps to the
/// symbol that follows.
macro_rules! pass_on {
    () => {
        "bti c; mov x2, sp; mov x3, x30; b"
    };
}

pub(crate) use pass_on;

/// A value that has a page to itself, whatever the kernel's page size.
#[repr(C, align(65536))]
pub(crate) struct PageAligned<T>(pub(crate) T);

/// Returns the address of the calling thread's thread-local variables. The initial-exec model,
/// unlike Rust's own, never calls the loader.
#[inline(always)]
pub(crate) fn get_locals_address() -> *const u8 {
    let (base, offset): (*const u8, usize);
    // SAFETY: It only finds the thread-local variable that `tls` defines.
    unsafe {
        asm!(
            "mrs {0}, tpidr_el0",
            "adrp {1}, :gottprel:rprof_calls_locals",
            "ldr {1}, [{1}, #:gottprel_lo12:rprof_calls_locals]",
            out(reg) base,
            out(reg) offset,
            options(nostack, readonly, preserves_flags),
        );
    }
    base.wrapping_byte_add(offset)
}

/// Returns the first thread-local word, masked with `mask`.
#[inline(always)]
pub(crate) fn load_thread_address(mask: &AtomicUsize) -> usize {
    // SAFETY: The variable is this thread's own, and starts with a word.
    let address = unsafe { get_locals_address().cast::<usize>().read_volatile() };
    address & mask.load(Relaxed)
}

/// Adds to a counter that only this thread and its signal handlers change.
#[inline(always)]
pub(crate) fn add(counter: &AtomicU64, step: u64) {
    // SAFETY: This is a relaxed `fetch_add`, which Rust would make a call.
    unsafe {
        asm!(
            "2: ldxr {sum}, [{counter}]",
            "add {sum}, {sum}, {step}",
            "stxr {failed:w}, {sum}, [{counter}]",
            "cbnz {failed:w}, 2b",
            counter = in(reg) counter.as_ptr(),
            step = in(reg) step,
            sum = out(reg) _,
            failed = out(reg) _,
            options(nostack, preserves_flags),
        );
    }
}

/// Whether the hook was called by the function's own code, not by a copy that was inlined: that
/// is, whether the function's start leads straight to this call.
pub(crate) fn is_entry(call: &Call) -> bool {
    let length = call.prologue().len() / 4;
    length > 0 && straight_run(call).take(length - 1).count() == length - 1
}

/// At most the distance from the function's stack pointer to its caller's, and more than zero.
///
/// It adds up what the instructions before the call took from the stack pointer.
pub(crate) fn frame_size(call: &Call, _limit: usize) -> usize {
    let mut register = None;
    let taken = straight_run(call).map(|code| {
        let signed = |shift: u32, bits: u32| (code << (32 - shift - bits)) as i32 >> (32 - bits);
        match code {
            // sub sp, sp, #n{, lsl #12}
            _ if code & 0xff80_03ff == 0xd100_03ff => {
                (((code >> 10) & 0xfff) << (12 * ((code >> 22) & 1))) as i32
            }
            // sub sp, sp, xN, and before it the movz and movk that make xN
            _ if code & 0xffe0_ffff == 0xcb20_63ff => {
                register = Some((code >> 16) & 31);
                0
            }
            _ if code & 0xdfc0_0000 == 0xd280_0000 && register == Some(code & 31) => {
                register.take_if(|_| code >> 29 == 0b110);
                (((code >> 5) & 0xffff) << (16 * ((code >> 21) & 1))) as i32
            }
            // stp x, x, [sp, #-n]! and stp d, d, [sp, #-n]!
            _ if matches!(code & 0xffc0_03e0, 0xa980_03e0 | 0x6d80_03e0) => -8 * signed(15, 7),
            // str x, [sp, #-n]! and str d, [sp, #-n]!
            _ if code & 0xfbe0_0fe0 == 0xf800_0fe0 => -signed(12, 9),
            _ => 0,
        }
    });
    // The link register, at least, is on the stack.
    taken.sum::<i32>().max(16) as usize
}

/// The instructions between the last branch and the call of the hook, backwards.
fn straight_run(call: &Call) -> impl Iterator<Item = u32> {
    const LONGEST: usize = 64;
    let hook = call.hook as *const u32;
    // SAFETY: Code is readable, and a branch in the start-up code or the PLT comes before any
    // instrumented function of its segment.
    let before = (2..LONGEST).map(move |back| unsafe { *hook.sub(back) });
    before.take_while(|&code| {
        let (is_branch_or_system, is_system) = ((code >> 26) & 7 == 5, code >> 24 == 0xd5);
        code != 0 && (is_system || !is_branch_or_system)
    })
}
