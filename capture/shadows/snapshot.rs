// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The copy of a stack, and which of its words the decoder holds.
//!
//! A part of the stack is brought up to date in one of two ways. A *scan* compares every word, and
//! sends what has changed. A *verification* only confirms the words that the decoder holds, so it
//! is cheaper, and may miss a new one.

use core::ops::Range;

use super::super::find_page_end;
use super::super::work::{WorkMeter, cost};
use super::compare::{Change, compare, count_bits};
use super::values::{Values, words_up};
use super::watch_list::WatchList;
use super::{BLOCK, Block, CHUNK, CHUNK_BLOCKS, HeldWords, PAGE_BLOCKS, Target};
use crate::platform::{AllocError, Array, Slice, array, slice};

/// The most that comparing a block costs, twice over, so that work is left to encode its words.
const MAX_BLOCK_WORK: usize =
    2 * (cost::BLOCK + cost::CHANGED_BLOCK + 8 * cost::CHANGED_ADDRESS) as usize;
/// The same for encoding a word, so that work is left for look-ups.
const MAX_WORD_WORK: usize = 2 * cost::ENCODED_WORD as usize;
/// The least that is scanned at once, which is also how far a scan can cross the limit.
const MIN_SCAN_BLOCKS: usize = 2;

/// The most words in a watch list.
const MAX_WATCHED: usize = 512;

/// A buffer for reading a page, which all snapshots share.
pub(super) struct Scratch {
    page: Array<Block, PAGE_BLOCKS>,
    changes: Array<Change, PAGE_BLOCKS>,
}

impl Scratch {
    pub(super) fn new() -> Result<Self, AllocError> {
        Ok(Self {
            page: array([0; 8])?,
            changes: array(Change::default())?,
        })
    }
}

/// Its slices end at `top`.
pub(super) struct Snapshot {
    /// Where the copy ends: the end of the stack, or as near as `stack_kb` allows.
    pub(super) top: u64,
    blocks: Slice<Block>,
    /// For each block, a bit for each word that the decoder holds.
    held: Slice<[u8; CHUNK_BLOCKS]>,
    /// For each chunk, whether its blocks are of this stack. If not, the decoder holds none of it.
    is_copied: Slice<bool>,
    /// How many chunks, counted from the top, those two describe.
    chunk_count: usize,
    /// How many words the decoder holds.
    held_count: usize,
    /// How many of the chunks that are described are not copied.
    foreign_count: usize,
    watch_list: WatchList,
}

/// How many blocks hold the addresses from `start` up to the aligned `end`.
#[inline(always)]
fn count_blocks(start: u64, end: u64) -> usize {
    (end / BLOCK).wrapping_sub(start / BLOCK) as usize
}

impl Snapshot {
    pub(super) fn new(chunk_capacity: usize) -> Result<Self, AllocError> {
        Ok(Self {
            top: 0,
            blocks: slice(chunk_capacity.saturating_mul(CHUNK_BLOCKS), |_| Ok([0; 8]))?,
            held: slice(chunk_capacity, |_| Ok([0; CHUNK_BLOCKS]))?,
            is_copied: slice(chunk_capacity, |_| Ok(false))?,
            chunk_count: 0,
            held_count: 0,
            foreign_count: 0,
            watch_list: WatchList::new(
                chunk_capacity.saturating_mul(CHUNK_BLOCKS).min(MAX_WATCHED),
            )?,
        })
    }

    /// The most bytes that it can copy.
    #[inline(always)]
    pub(super) fn capacity(&self) -> u64 {
        size_of_val(&*self.blocks) as u64
    }

    /// How many bytes below the top it has described.
    #[inline(always)]
    pub(super) fn size(&self) -> u64 {
        CHUNK.wrapping_mul(self.chunk_count as u64)
    }

    /// Makes it the empty copy of a stack that ends at `top`.
    pub(super) fn reset(&mut self, top: u64) {
        (
            self.top,
            self.chunk_count,
            self.held_count,
            self.foreign_count,
        ) = (top, 0, 0, 0);
        self.watch_list.truncate(0);
    }

    /// Lets the next scan find changed just the words that the decoder has held.
    pub(super) fn forget_held(&mut self, work: &WorkMeter) {
        work.charge(self.estimate_relocation());
        let held = self.held.as_flattened_mut().iter_mut().rev();
        let blocks = self.blocks.iter_mut().rev().zip(held);
        for (block, held) in blocks.take(self.chunk_count.wrapping_mul(CHUNK_BLOCKS)) {
            while let Some(word) = block.get_mut(held.trailing_zeros() as usize) {
                (*word, *held) = (0, *held & held.wrapping_sub(1));
            }
        }
        self.held_count = 0;
        self.watch_list.truncate(0);
    }

    /// The work of [`Snapshot::relocate`].
    pub(super) fn estimate_relocation(&self) -> i32 {
        let block_count = self.chunk_count.wrapping_mul(CHUNK_BLOCKS);
        (block_count.wrapping_add(self.held_count) as i32).wrapping_mul(cost::RELOCATION_STEP)
    }

    /// Makes the pointers that the decoder holds what they would be under another `top`.
    pub(super) fn relocate(&mut self, top: u64, work: &WorkMeter) {
        let (old_top, mut address) = (self.top, self.top);
        let held = self.held.as_flattened().iter().rev();
        let blocks = self.blocks.iter_mut().rev().zip(held);
        let block_count = self.chunk_count.wrapping_mul(CHUNK_BLOCKS);
        for (block, &(mut remaining)) in blocks.take(block_count) {
            address = address.wrapping_sub(BLOCK);
            while let Some(word) = block.get_mut(remaining.trailing_zeros() as usize) {
                let slot = address | (u64::from(remaining.trailing_zeros()) << 3);
                if words_up(*word, slot, old_top).is_some() {
                    *word = word.wrapping_add(top.wrapping_sub(old_top));
                }
                remaining &= remaining.wrapping_sub(1);
            }
        }
        work.charge(self.estimate_relocation());
        self.top = top;
        self.watch_list.truncate(0);
    }

    /// Describes the chunks down to `sp`, of which the decoder holds nothing if they are new.
    /// Returns `None` if `work` does not allow that.
    #[inline(always)]
    pub(super) fn extend_to(&mut self, sp: u64, work: &WorkMeter) -> Option<()> {
        if self.top.wrapping_sub(sp) > self.size() {
            let (count, end) = (self.top.wrapping_sub(sp).div_ceil(CHUNK), self.held.len());
            let new = end.checked_sub(count as usize)?..end.wrapping_sub(self.chunk_count);
            let fill_cost = cost::copy(new.len().wrapping_mul(CHUNK_BLOCKS + 4));
            work.try_charge(fill_cost).then_some(())?;
            self.foreign_count = self.foreign_count.wrapping_add(new.len());
            self.held.get_mut(new.clone())?.fill([0; CHUNK_BLOCKS]);
            self.is_copied.get_mut(new)?.fill(false);
            self.chunk_count = count as usize;
        }
        Some(())
    }

    /// The index of the block that holds `address`.
    #[inline(always)]
    fn find_block(&self, address: u64) -> usize {
        (self.blocks.len()).wrapping_sub(count_blocks(address, self.top))
    }

    /// Scans `range`, which ends on a block, while more than `reserve` work remains. Returns the
    /// address that it got to.
    #[inline(always)]
    pub(super) fn scan(
        &mut self,
        range: Range<u64>,
        reserve: i32,
        scratch: &mut Scratch,
        values: &mut Values<'_, '_, impl Target>,
    ) -> Option<u64> {
        let (mut address, work) = (range.start & !(BLOCK - 1), values.work);
        while address < range.end {
            let Ok(available @ 1..) = usize::try_from(work.remaining().wrapping_sub(reserve))
            else {
                break;
            };
            let count = PAGE_BLOCKS
                .wrapping_sub((address / BLOCK) as usize % PAGE_BLOCKS)
                .min(count_blocks(address, range.end))
                .min((available / MAX_BLOCK_WORK).max(MIN_SCAN_BLOCKS));
            let new = scratch.page.get_mut(..count)?;
            let first = self.find_block(address);
            if !values.target.read(address, new) {
                // A large frame often has pages that were never touched.
                let end = find_page_end(address).min(range.end);
                let held = self.held.as_flattened().get(first..self.find_block(end))?;
                work.charge_each(held.len(), cost::FRAME_HASH);
                if held.iter().all(|&words| words == 0) {
                    address = end;
                    continue;
                }
                new.fill([0; 8]);
            }
            if self.foreign_count > 0 {
                self.clear_foreign_chunks(first..first.wrapping_add(count), work)?;
            }
            let old = self.blocks.get_mut(first..)?;
            let held = self.held.as_flattened_mut().get_mut(first..)?;
            if address < range.start {
                // What lies below the stack pointer is dead: let it pass for unchanged.
                let dead = (range.start % BLOCK / 8) as usize;
                for (new, old) in new.first_mut()?.iter_mut().zip(old.first()?).take(dead) {
                    *new = *old;
                }
            }
            let (stack, filter) = (address..self.top, values.target.filter());
            let word_limit = available / MAX_WORD_WORK;
            let differences = compare(
                new,
                old,
                held,
                &stack,
                filter,
                word_limit,
                &mut scratch.changes,
            );
            work.charge(differences.estimate_work());
            for change in differences.changes {
                let index = usize::from(change.block);
                let start = address.wrapping_add(BLOCK.wrapping_mul(index as u64));
                let (block, held) = (old.get_mut(index)?, held.get_mut(index)?);
                let others = self.held_count.wrapping_sub(count_bits(*held));
                values.write_block(block, change, held, start..self.top);
                self.held_count = others.wrapping_add(count_bits(*held));
            }
            address = address.wrapping_add(BLOCK.wrapping_mul(differences.scanned_count as u64));
        }
        let unwritten_size = self.top.wrapping_sub(values.cursor);
        if unwritten_size < self.watch_list.size() {
            self.watch_list.truncate(unwritten_size);
        }
        Some(address.max(range.start))
    }

    /// Zeroes the chunks of these blocks that are still the copy of another stack.
    #[inline(never)]
    fn clear_foreign_chunks(&mut self, blocks: Range<usize>, work: &WorkMeter) -> Option<()> {
        let chunks = blocks.start / CHUNK_BLOCKS..blocks.end.div_ceil(CHUNK_BLOCKS);
        for (index, is_copied) in chunks.clone().zip(self.is_copied.get_mut(chunks)?) {
            if !*is_copied {
                (*is_copied, self.foreign_count) = (true, self.foreign_count.wrapping_sub(1));
                let chunk = self.blocks.chunks_exact_mut(CHUNK_BLOCKS).nth(index)?;
                // Not a call of `memset`, whose work depends on the CPU.
                chunk.fill([core::hint::black_box(0); 8]);
                work.charge_each(CHUNK_BLOCKS, cost::CLEARED_BLOCK);
            }
        }
        Some(())
    }

    /// At least the work of verifying all from `sp` up.
    #[inline(always)]
    pub(super) fn estimate_verification(&self, sp: u64) -> i32 {
        let chunk_count = (self.top.wrapping_sub(sp) / CHUNK) as i32;
        let word_work = (self.held_count as i32).wrapping_mul(cost::VERIFIED_WORD);
        word_work.wrapping_add(chunk_count.wrapping_mul(cost::VERIFIED_CHUNK))
    }

    /// Extends the watch list down to `address`, as far as its capacity and a part of `work` allow.
    pub(super) fn watch_from(&mut self, address: u64, work: &WorkMeter) {
        let size = self.size().min(self.top.saturating_sub(address));
        let (listed_size, listed_count) = (self.watch_list.size(), self.watch_list.words().len());
        // Sliced, since skipping takes a step for each block.
        let end = (self.blocks.len()).saturating_sub((listed_size / BLOCK) as usize);
        let held = self.held.as_flattened().get(..end).unwrap_or_default();
        let blocks = self.blocks.get(..end).unwrap_or_default();
        let blocks = blocks.iter().zip(held).rev();
        let limit = work.count_affordable(cost::WATCHED_BLOCK);
        let count = ((size.saturating_sub(listed_size) / BLOCK) as usize).min(limit);
        let mut step_count = 0usize;
        for (block, &held) in blocks.take(count) {
            let word_count = self.watch_list.words().len().wrapping_sub(listed_count);
            step_count = step_count.wrapping_add(1);
            if step_count.wrapping_add(word_count) > limit
                || !self.watch_list.push_block(block, held)
            {
                break;
            }
        }
        let word_count = self.watch_list.words().len().wrapping_sub(listed_count);
        work.charge_each(step_count.wrapping_add(word_count), cost::WATCHED_BLOCK);
    }

    /// Verifies `range`, which starts and ends on blocks, until the work limit. Returns the start of
    /// the first chunk that it could not confirm, or else the end of the range.
    #[inline(always)]
    pub(super) fn verify(
        &mut self,
        mut range: Range<u64>,
        target: &mut impl Target,
        work: &WorkMeter,
    ) -> Option<u64> {
        let (end, words) = (range.end, self.watch_list.words());
        let list_cost = (words.len() as i32).wrapping_mul(cost::WATCHED_WORD);
        if end == self.top && work.try_charge(list_cost) {
            if let Some(&[distance, _]) = words.get(target.count_unchanged(end, words)) {
                self.watch_list.truncate(distance.wrapping_sub(8));
            }
            range.end = end.wrapping_sub(self.watch_list.size());
        }
        if range.is_empty() {
            return Some(end);
        }
        let reached = self.verify_chunks(range.clone(), target, work)?;
        Some(if reached == range.end { end } else { reached })
    }

    #[inline(never)]
    fn verify_chunks(
        &self,
        range: Range<u64>,
        target: &mut impl Target,
        work: &WorkMeter,
    ) -> Option<u64> {
        let first_block = self.find_block(range.start);
        let (first, skipped) = (first_block / CHUNK_BLOCKS, first_block % CHUNK_BLOCKS);
        let address = range.start.wrapping_sub(BLOCK.wrapping_mul(skipped as u64));
        let count = (range.end.wrapping_sub(address).div_ceil(CHUNK) as usize)
            .min(work.count_affordable(cost::VERIFIED_CHUNK));
        work.charge_each(count, cost::VERIFIED_CHUNK);
        let word_limit = work.count_affordable(cost::VERIFIED_WORD);
        let (confirmed_count, word_count) = target.verify(&HeldWords {
            address,
            blocks: self.blocks.get(first_block.wrapping_sub(skipped)..)?,
            masks: self.held.get(first..first.wrapping_add(count))?,
            first_mask: u64::MAX << skipped.wrapping_mul(8),
            word_limit,
        });
        work.charge_each(word_count, cost::VERIFIED_WORD);
        let end = address.wrapping_add(CHUNK.wrapping_mul(confirmed_count as u64));
        Some(end.min(range.end).max(range.start))
    }
}
