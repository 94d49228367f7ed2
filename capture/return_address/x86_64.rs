// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64's calls, and the code that functions return to without a call.

use super::{Following, Preceding, WordKind};

/// Every instruction lies at a multiple of two to this power.
pub const ALIGNMENT_SHIFT: u32 = 0;

/// How many bytes above a signal frame's saved PC a constant lies, and that constant: the user's
/// `cs`, `gs`, `fs` and `ss`.
pub const SIGNAL_FRAME_MARKER: (u64, u64) = (16, 0x002b_0000_0000_0033);

const CALL_RELATIVE: u8 = 0xe8;
const NOP: u8 = 0x90;

/// Whether `instruction` is exactly one `call` through a register or memory, without prefixes.
fn is_indirect_call(instruction: &[u8]) -> bool {
    let [0xff, modrm, rest @ ..] = instruction else {
        return false;
    };
    let operand_length = match (modrm >> 6, modrm & 7) {
        (0, 4) if rest.first().is_some_and(|sib| sib & 7 == 5) => 5,
        (0, 4) | (1, 0..4 | 5..) => 1,
        (0, 5) | (2, 0..4 | 5..) => 4,
        (1, 4) => 2,
        (2, 4) => 5,
        _ => 0,
    };
    modrm & 0x38 == 0x10 && rest.len() == operand_length
}

/// Classifies a code address by the instructions around it.
pub fn classify(preceding: Preceding, following: Following) -> WordKind {
    let ends_in_call = |start| preceding.get(start..).is_some_and(is_indirect_call);
    if preceding[3] == CALL_RELATIVE || (1..7).any(ends_in_call) {
        return WordKind::ReturnAddress;
    }
    let after_endbr64 = following.strip_prefix(b"\xf3\x0f\x1e\xfa");
    match after_endbr64.unwrap_or(&following) {
        // `mov $__NR_rt_sigreturn` to `rax` or `eax`; `syscall`.
        [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, ..] | [0xb8, 15, 0, 0, 0, 0x0f, 0x05, ..] => {
            WordKind::ReturnAddress
        }
        // Go's `runtime.goexit`: a call between two `nop`s.
        [CALL_RELATIVE, _, _, _, _, NOP, ..] if preceding[7] == NOP => WordKind::CoroutineExit,
        // glibc's `__start_context`: `mov %rbx, %rsp; mov (%rsp), %rdi`.
        [0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, ..] => WordKind::CoroutineExit,
        _ => WordKind::OtherCode,
    }
}
