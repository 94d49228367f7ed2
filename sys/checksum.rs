// SPDX-License-Identifier: GPL-2.0

//! CRC-32C that uses only general-purpose registers.
//!
//! The kernel's `crc32c` switches to vector registers for long inputs if it judges the context to
//! be safe. On x86-64 with PREEMPT_RT it misjudges hard interrupts, and corrupts the registers of
//! the interrupted program. It does so only on CPUs that have a scalar CRC instruction, so on those
//! the instruction is used directly.

use core::arch::asm;

use super::shim;

/// The number of bytes in one iteration of the unrolled loop.
const BLOCK_SIZE: usize = 64;

/// Returns the CRC-32C of `bytes`, as iSCSI defines it. Context: any.
pub(crate) fn crc32c(bytes: &[u8]) -> u32 {
    // SAFETY: It has no preconditions.
    if !unsafe { shim::rp_has_crc32c_instruction() } {
        // SAFETY: The pointer and the length are those of a slice.
        return !unsafe { shim::crc32c(!0, bytes.as_ptr().cast(), bytes.len()) };
    }
    let (mut crc, mut remaining) = (!0, bytes);
    // SAFETY: The CPU has the instruction, as checked above.
    unsafe {
        while let Some((block, rest)) = remaining.split_first_chunk::<BLOCK_SIZE>() {
            crc = update_with_words(crc, block);
            remaining = rest;
        }
        while let Some((word, rest)) = remaining.split_first_chunk::<8>() {
            crc = update_with_words(crc, word);
            remaining = rest;
        }
        for &byte in remaining {
            crc = update_with_byte(crc, byte);
        }
    }
    !crc
}

/// Returns `crc` updated with `bytes`, which need not be aligned. `SIZE` is a multiple of 8.
///
/// # Safety
///
/// The CPU must have the CRC-32C instruction.
#[inline(always)]
unsafe fn update_with_words<const SIZE: usize>(mut crc: u32, bytes: &[u8; SIZE]) -> u32 {
    const { assert!(SIZE % 8 == 0) };
    #[cfg(CONFIG_X86_64)]
    // SAFETY: The instruction exists by this function's contract, and only `bytes` is read.
    unsafe {
        asm!(
            ".set .Lcrc_offset, 0",
            ".rept {size} / 8",
            "crc32q .Lcrc_offset({bytes}), {crc:r}",
            ".set .Lcrc_offset, .Lcrc_offset + 8",
            ".endr",
            size = const SIZE,
            bytes = in(reg) bytes.as_ptr(),
            crc = inout(reg) crc,
            options(att_syntax, pure, readonly, nostack, preserves_flags),
        );
    }
    #[cfg(CONFIG_ARM64)]
    // SAFETY: As above.
    unsafe {
        asm!(
            ".arch_extension crc",
            ".rept {size} / 16",
            "ldp {first}, {second}, [{bytes}], #16",
            "crc32cx {crc:w}, {crc:w}, {first}",
            "crc32cx {crc:w}, {crc:w}, {second}",
            ".endr",
            ".if {size} & 8",
            "ldr {first}, [{bytes}]",
            "crc32cx {crc:w}, {crc:w}, {first}",
            ".endif",
            size = const SIZE,
            bytes = inout(reg) bytes.as_ptr() => _,
            first = out(reg) _,
            second = out(reg) _,
            crc = inout(reg) crc,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    crc
}

/// Returns `crc` updated with `byte`.
///
/// # Safety
///
/// The CPU must have the CRC-32C instruction.
#[inline(always)]
unsafe fn update_with_byte(mut crc: u32, byte: u8) -> u32 {
    #[cfg(CONFIG_X86_64)]
    // SAFETY: The instruction exists by this function's contract.
    unsafe {
        asm!(
            "crc32 {crc:e}, {byte}",
            byte = in(reg_byte) byte,
            crc = inout(reg) crc,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    #[cfg(CONFIG_ARM64)]
    // SAFETY: As above.
    unsafe {
        asm!(
            ".arch_extension crc",
            "crc32cb {crc:w}, {crc:w}, {byte:w}",
            byte = in(reg) byte,
            crc = inout(reg) crc,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    crc
}
