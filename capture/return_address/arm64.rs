// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64's calls, and the code that functions return to without a call.

use super::{Following, Preceding, WordKind};

/// Every instruction lies at a multiple of two to this power.
pub const ALIGNMENT_SHIFT: u32 = 2;

/// How many bytes above a signal frame's saved PC a constant lies, and that constant: the magic
/// number and the size of the `fpsimd_context`.
pub const SIGNAL_FRAME_MARKER: (u64, u64) = (24, 0x0000_0210_4650_8001);

const MOV_X8_RT_SIGRETURN: u32 = 0xd280_1168;
const SVC_0: u32 = 0xd400_0001;
const MOV_X0_X0: u32 = 0xaa00_03e0;
const MOV_X0_X19: u32 = 0xaa13_03e0;
const BLR_X20: u32 = 0xd63f_0280;
const BTI_C: u32 = 0xd503_245f;

fn is_direct_call(instruction: u32) -> bool {
    instruction >> 26 == 0b10_0101
}

/// `cbz x0` or `cbnz x0`.
fn is_test_of_x0(instruction: u32) -> bool {
    instruction & 0xfe00_001f == 0xb400_0000
}

/// Classifies an aligned code address by the instructions around it.
pub fn classify(preceding: Preceding, following: Following) -> WordKind {
    let previous = (u64::from_le_bytes(preceding) >> 32) as u32;
    // The second is `blr`, with or without pointer authentication.
    let follows_call = is_direct_call(previous) || previous & 0xfeff_f000 == 0xd63f_0000;
    let [a, b, c, d, e, f, g, h, i, j, k, l] = following;
    match [[a, b, c, d], [e, f, g, h], [i, j, k, l]].map(u32::from_le_bytes) {
        // glibc's `__startcontext` tests `uc_link`. In newer versions it has called the coroutine.
        [MOV_X0_X19, test, _] | [BTI_C, MOV_X0_X19, test]
            if is_test_of_x0(test) && (previous == BLR_X20 || !follows_call) =>
        {
            WordKind::CoroutineExit
        }
        // Go's `runtime.goexit`.
        [next, ..] if previous == MOV_X0_X0 && is_direct_call(next) => WordKind::CoroutineExit,
        [MOV_X8_RT_SIGRETURN, SVC_0, _] => WordKind::ReturnAddress,
        _ if follows_call => WordKind::ReturnAddress,
        _ => WordKind::OtherCode,
    }
}
