// SPDX-License-Identifier: GPL-2.0

//! Walks arm64's kernel frame records, starting from the interrupted registers.
//!
//! The kernel's own unwinder would first work through the frames of the interrupt itself.

use kernel::prelude::*;

use crate::capture::work::WorkMeter;
use crate::platform::{Array, array};
use crate::sys::{board, kernel_stack::KernelStack};
use crate::wire::stack::chain_flag;

/// A record of two zeros is followed by one of these: the stack's end, or saved registers.
const FINAL: u64 = 1;
const REGISTERS: u64 = 2;
/// How far before such a record the registers have their frame pointer, which the link register,
/// the stack pointer and the PC follow. The shim asserts it.
const SAVED_FP: u64 = 64;

pub(super) struct KernelWalker {
    /// Room for the link and the callers.
    frames: Array<u64, 192>,
    /// What replaces an address's authentication code.
    bits: u64,
}

impl KernelWalker {
    /// Context: may sleep.
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            frames: array(0)?,
            bits: board::pointer_masks().kernel,
        })
    }

    /// The chain of the kernel code that was stopped at `pc`, and its flags. Context: any.
    #[inline(always)]
    pub(super) fn walk(
        &mut self,
        stack: &KernelStack<'_>,
        pc: u64,
        _: &WorkMeter,
    ) -> (&[u64], u64) {
        let (mut fp, bits) = (stack.regs().fp, self.bits);
        let [link, callers @ ..] = &mut *self.frames;
        let (mut count, mut flags) = (0usize, chain_flag::CUT);
        while let (Some(caller), Some(record)) = (callers.get_mut(count), stack.words(fp)) {
            (fp, *caller) = match record {
                [0, _] => match (stack.words(fp), stack.words(fp.wrapping_sub(SAVED_FP))) {
                    // One is added so that, like a return address, it is looked up one byte back.
                    (Some([_, 0, REGISTERS]), Some([fp, _, _, pc])) => (fp, pc.wrapping_add(1)),
                    (Some([_, 0, FINAL]), _) => {
                        flags = 0;
                        break;
                    }
                    _ => break,
                },
                [fp, address] => (fp, address | bits),
            };
            count = count.wrapping_add(1);
        }

        // A function that keeps no frame has its caller only in the link register.
        *link = stack.regs().lr | bits;
        // But it may hold data instead, and all the kernel's code lies within 2 GiB.
        let is_news =
            link.abs_diff(pc) < 1 << 31 && callers.first().filter(|_| count > 0) != Some(link);
        let (start, flags) = if is_news {
            (0, flags | chain_flag::LINK)
        } else {
            (1, flags)
        };
        (self.frames.get(start..=count).unwrap_or_default(), flags)
    }
}
