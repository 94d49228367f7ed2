// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decides which words may leave the board: only return addresses, and pointers up the stack.

use core::ops::Range;

use super::super::work::{Postponed, WorkMeter, cost};
use super::compare::Change;
use super::{Block, Dictionary, Target};
use crate::wire::{bytes::Writer, stack};

/// Classifies the words of one sample, and writes those that may leave the board.
pub(super) struct Values<'a, 'b, T> {
    pub(super) out: &'a mut Writer<'b>,
    pub(super) dictionary: &'a mut Dictionary,
    pub(super) target: &'a mut T,
    pub(super) work: &'a WorkMeter,
    /// Where the decoder is: just past the last word that was written.
    pub(super) cursor: u64,
    /// Covers the blocks with words that the work limit has left unclassified. It may be reversed,
    /// and so empty.
    pub(super) postponed: Range<u64>,
}

impl<T: Target> Values<'_, '_, T> {
    /// Writes those words of `change` that the decoder needs, from the `block` that `stack` starts with.
    #[inline(always)]
    pub(super) fn write_block(
        &mut self,
        block: &mut Block,
        change: &Change,
        held: &mut u8,
        stack: Range<u64>,
    ) {
        let (top, mut cursor, mut words) = (stack.end, self.cursor, change.words);
        while let Some(word) = block.get_mut(words.trailing_zeros() as usize) {
            let address = stack.start | (u64::from(words.trailing_zeros()) << 3);
            let bit = words & words.wrapping_neg();
            words ^= bit;
            let skipped = (address.wrapping_sub(cursor) / 8) as usize;
            let is_written = change.pointers & bit != 0
                && (self.write_pointer(skipped, *word, address, top)
                    || self
                        .write_code(skipped, *word, address)
                        .unwrap_or_else(|Postponed| {
                            // The next scan finds it changed again.
                            *word = 0;
                            self.postpone(stack.start);
                            false
                        }));
            if is_written {
                *held |= bit;
            } else if *held & bit != 0 {
                *held &= !bit;
                stack::write_other(self.out, skipped);
            } else {
                continue;
            }
            cursor = address.wrapping_add(8);
        }
        self.cursor = cursor;
    }

    #[inline(always)]
    fn postpone(&mut self, block_start: u64) {
        let block_end = block_start.wrapping_add(size_of::<Block>() as u64);
        self.postponed = self.postponed.start.min(block_start)..block_end;
    }

    /// Writes `word`, which lies at `place`, if it could be a saved frame or stack pointer.
    #[inline(always)]
    pub(super) fn write_pointer(
        &mut self,
        skipped: usize,
        word: u64,
        place: u64,
        top: u64,
    ) -> bool {
        words_up(word, place, top)
            .map(|distance| stack::write_pointer(self.out, skipped, distance))
            .inspect(|()| self.work.charge(-cost::POINTER_SAVING))
            .is_some()
    }

    /// Writes `word`, which lies at `address`, if a function can return there. Returns whether it did.
    #[inline(always)]
    fn write_code(&mut self, skipped: usize, word: u64, address: u64) -> Result<bool, Postponed> {
        let code = self.target.find_return_address(word, address)?;
        let written = code.map(|code| self.dictionary.write_code(self.out, skipped, code));
        Ok(written.is_some())
    }

    /// Writes a register that holds this code address, or none.
    #[inline(always)]
    pub(super) fn write_register(&mut self, code: Option<u64>) {
        match code {
            Some(code) => self.dictionary.write_code(self.out, 0, code),
            None => stack::write_other(self.out, 0),
        }
    }
}

/// How many words above its `place` a `word` points, if that is no higher than `top`.
#[inline(always)]
pub(super) fn words_up(word: u64, place: u64, top: u64) -> Option<u64> {
    // The rotation makes a misaligned distance huge.
    let distance = word.wrapping_sub(place).rotate_right(3);
    (distance <= top.wrapping_sub(place) / 8).then_some(distance)
}
