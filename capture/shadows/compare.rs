// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the few words of a stack that are worth a closer look.

use core::ops::Range;

use super::super::word_cache::Filter;
use super::super::work::cost;
use super::{Block, PAGE_BLOCKS};

/// Words that changed, and that may matter to the decoder.
#[derive(Clone, Copy, Default)]
pub(super) struct Change {
    pub(super) block: u8,
    /// A bit for each.
    pub(super) words: u8,
    /// A bit for each of those that may be a pointer to code or up the stack.
    pub(super) pointers: u8,
}

/// How much [`compare`] found.
pub(super) struct Differences<'a> {
    pub(super) changes: &'a [Change],
    /// How many blocks it compared.
    pub(super) scanned_count: usize,
    /// How many of those differed.
    pub(super) block_count: usize,
    /// How many of their words changed to what may be an address.
    pub(super) address_count: usize,
    /// How many words the changes list.
    pub(super) word_count: usize,
}

impl Differences<'_> {
    /// The work of finding them, and of encoding them as code.
    #[inline(always)]
    pub(super) fn estimate_work(&self) -> i32 {
        let add =
            |sum: i32, count: usize, cost| sum.wrapping_add((count as i32).wrapping_mul(cost));
        let sum = add(cost::SCANNED_PIECE, self.scanned_count, cost::BLOCK);
        let sum = add(sum, self.block_count, cost::CHANGED_BLOCK);
        let sum = add(sum, self.address_count, cost::CHANGED_ADDRESS);
        add(sum, self.word_count, cost::ENCODED_WORD)
    }
}

/// As `count_ones`, for which arm64 has only a vector instruction.
#[inline(always)]
pub(super) fn count_bits(byte: u8) -> usize {
    #[expect(clippy::indexing_slicing)] // It is evaluated at compile time.
    static COUNTS: [u8; 256] = {
        let (mut counts, mut index) = ([0; 256], 0usize);
        while index < counts.len() {
            counts[index] = index.count_ones() as u8;
            index = index.wrapping_add(1);
        }
        counts
    };
    COUNTS.get(usize::from(byte)).copied().unwrap_or(0).into()
}

/// Brings `old` up to date with `new`, the blocks at the start of `stack`, and lists the changes.
/// It stops once they have `word_limit` words.
///
/// Most of a sample's cost is here. It calls nothing, so all that it needs stays in registers.
#[inline(never)]
pub(super) fn compare<'a>(
    new: &[Block],
    old: &mut [Block],
    held: &[u8],
    stack: &Range<u64>,
    filter: Filter<'_>,
    word_limit: usize,
    changes: &'a mut [Change; PAGE_BLOCKS],
) -> Differences<'a> {
    let (start, size) = (stack.start, stack.end.wrapping_sub(stack.start));
    let (mut block, mut count) = (u8::MAX, 0usize);
    let (mut block_count, mut address_count, mut word_count) = (0usize, 0usize, 0usize);
    for ((new, old), held) in new.iter().zip(old.iter_mut()).zip(held) {
        block = block.wrapping_add(1);
        let new = &{ *new };
        if same(new, old) {
            continue;
        }
        block_count = block_count.wrapping_add(1);
        let was = core::mem::replace(old, *new);
        let mut pointers = 0u32;
        let mut word = |index: usize| {
            let Some(&new) = new.get(index).filter(|&&new| filter.is_address(new)) else {
                return;
            };
            if Some(&new) != was.get(index) {
                address_count = address_count.wrapping_add(1);
                if new.wrapping_sub(start) <= size || filter.is_outside_data(new) {
                    pointers |= 1 << index;
                }
            }
        };
        // Written out, since the kernel's build unrolls no loops.
        _ = (word(0), word(1), word(2), word(3));
        _ = (word(4), word(5), word(6), word(7));
        let mut words = pointers as u8;
        // A word that the decoder holds matters whatever it has become.
        let others = held & !words;
        if others != 0 {
            let differs = |index: usize| u8::from(new.get(index) != was.get(index)) << index;
            let low = differs(0) | differs(1) | differs(2) | differs(3);
            words |= others & (low | differs(4) | differs(5) | differs(6) | differs(7));
        }
        if words == 0 {
            continue;
        }
        if let Some(change) = changes.get_mut(count % PAGE_BLOCKS) {
            let pointers = pointers as u8;
            *change = Change {
                block,
                words,
                pointers,
            };
            word_count = word_count.wrapping_add(count_bits(words));
            count = count.wrapping_add(1);
            if word_count >= word_limit {
                break;
            }
        }
    }
    Differences {
        changes: changes.get(..count).unwrap_or_default(),
        scanned_count: usize::from(block.wrapping_add(1)),
        block_count,
        address_count,
        word_count,
    }
}

/// Compares by twos, which is how arm64 loads words, and without the call that `==` would make.
#[inline(always)]
fn same(new: &Block, old: &Block) -> bool {
    let pairs = |&[a, b, c, d, e, f, g, h]: &Block| {
        [(a, b), (c, d), (e, f), (g, h)]
            .map(|(low, high)| (u128::from(high) << 64) | u128::from(low))
    };
    let (new, old) = (pairs(new), pairs(old));
    (new[0] == old[0]) & (new[1] == old[1]) & (new[2] == old[2]) & (new[3] == old[3])
}
