// SPDX-License-Identifier: GPL-2.0

//! Reads the interrupted thread's user stack.
//!
//! A thread's own stack is read at its own addresses, which is cheapest, and only while its mappings
//! are as they were when it was found to be anonymous memory. Every other read goes through a pinned
//! page, and so cannot reach a device.

use core::ops::Range;

use super::classifier::Classifier;
use super::page_reader::{PageReader, SampleContext};
use super::spaces::Space;
use super::stack_bounds::StackBounds;
use crate::capture::heap_stack::Memory;
use crate::capture::return_address::{WordKind, native::SIGNAL_FRAME_MARKER};
use crate::capture::shadows::{Block, HeldWords, Target, WatchedWord};
use crate::capture::work::{Postponed, cost};
use crate::capture::{PAGE, find_page_end, word_cache::Filter};

/// One stack, for one sample.
pub(super) struct StackMemory<'a, 'b> {
    pub(super) context: &'a mut SampleContext<'b>,
    pub(super) space: &'a mut Space,
    pub(super) classifier: &'a mut Classifier,
    pub(super) reader: &'a mut PageReader,
    pub(super) bounds: &'a mut StackBounds,
    /// The version of the mappings at which it can be read directly, until that has failed.
    pub(super) direct_version: Option<u32>,
    /// Where its frames end, as far as that is known.
    pub(super) end: u64,
}

impl StackMemory<'_, '_> {
    /// Copies from within one page. Returns whether that is in RAM.
    #[inline(always)]
    fn read_words(&mut self, address: u64, into: &mut [u64]) -> bool {
        let read_directly = |version| self.context.memory.read(version, address, into);
        self.direct_version.is_some_and(read_directly) || self.read_pinned(address, into)
    }

    #[inline(never)]
    fn read_pinned(&mut self, address: u64, into: &mut [u64]) -> bool {
        let has_faulted = self.stop_direct_reads();
        let page = self.reader.get_page(self.context, address);
        let is_read = page.is_some_and(|page| page.read(address, into));
        (self.context.work).charge(if is_read {
            cost::copy(size_of_val(into))
        } else {
            0
        });
        // ARMv8.0 faults on a page that is not marked as accessed, as those of a forked child are.
        self.bounds.is_direct &= !(has_faulted && is_read);
        let frame_word_count = self.end.saturating_sub(address).div_ceil(8) as usize;
        into.get_mut(frame_word_count..).unwrap_or_default().fill(0);
        is_read
    }

    /// Charges for the direct read that has failed, and returns whether there was one.
    fn stop_direct_reads(&mut self) -> bool {
        let was_direct = self.direct_version.take().is_some();
        self.context
            .work
            .charge(if was_direct { cost::FAULT } else { 0 });
        was_direct
    }

    /// The word at `address`, if that is within the stack and in RAM.
    #[inline(always)]
    pub(super) fn read_word(&mut self, address: u64) -> Option<u64> {
        let mut word = [0];
        let is_read = address < self.end && address % 8 == 0 && self.read_words(address, &mut word);
        is_read.then_some(word[0])
    }

    /// The address in `word`, if it is a return address.
    #[inline(always)]
    pub(super) fn check_return_address(&mut self, word: u64) -> Result<Option<u64>, Postponed> {
        let address = word & self.classifier.masks.address;
        if !self.filter().is_address(word) {
            return Ok(None);
        }
        Ok(self.classify(word)?.is_return_address().then_some(address))
    }

    /// Whether the code address at `address` is the PC that a signal interrupted.
    #[inline(never)]
    fn is_signal_pc(&mut self, address: u64) -> Result<bool, Postponed> {
        if !self.context.work.try_charge(cost::RANGE_SEARCH) {
            return Err(Postponed);
        }
        let (offset, marker) = SIGNAL_FRAME_MARKER;
        Ok(self.read_word(address.wrapping_add(offset)) == Some(marker))
    }

    /// Follows frame pointers from `fp` for as long as they rise from `sp`, and leaves `fp` at the
    /// first that it did not. Stores their return addresses, and returns how many.
    #[inline(always)]
    pub(super) fn read_frames(&mut self, fp: &mut u64, sp: u64, into: &mut [u64]) -> usize {
        let Some(version) = self.direct_version else {
            return self.read_pinned_frames(fp, sp, into);
        };
        let (memory, mask) = (self.context.memory, self.classifier.masks.address);
        let (count, has_failed) = memory.frames(version, fp, sp..self.end, mask, into);
        self.context.work.charge_each(count, cost::FRAME);
        // A chain that leads out of the stack goes on in another.
        if !has_failed && (*fp < self.end || count == 0) {
            return count;
        }
        let rest = into.get_mut(count..).unwrap_or_default();
        let has_faulted = has_failed && self.stop_direct_reads();
        let more = self.read_pinned_frames(fp, sp, rest);
        self.bounds.is_direct &= !(has_faulted && more > 0);
        count.wrapping_add(more)
    }

    #[inline(never)]
    fn read_pinned_frames(&mut self, fp: &mut u64, mut floor: u64, into: &mut [u64]) -> usize {
        let mut count = 0usize;
        while let Some(slot) = into.get_mut(count) {
            let has_record = *fp >= floor && self.context.work.try_charge(cost::SLOW_FRAME);
            let Some([next, address]) = has_record.then(|| self.read_pair(*fp)).flatten() else {
                break;
            };
            *slot = address & self.classifier.masks.address;
            (floor, *fp, count) = (fp.wrapping_add(1), next, count.wrapping_add(1));
        }
        count
    }
}

impl Target for StackMemory<'_, '_> {
    #[inline(always)]
    fn read(&mut self, address: u64, into: &mut [Block]) -> bool {
        self.read_words(address, into.as_flattened_mut())
    }

    #[inline(always)]
    fn verify(&mut self, words: &HeldWords<'_>) -> (usize, usize) {
        match self.direct_version {
            Some(version) => self.context.memory.verify(version, words),
            None => self.verify_pinned(words),
        }
    }

    #[inline(always)]
    fn count_unchanged(&mut self, top: u64, words: &[WatchedWord]) -> usize {
        let count = |version| self.context.memory.count_unchanged(version, top, words);
        self.direct_version.map_or(0, count)
    }

    #[inline(always)]
    fn filter(&self) -> Filter<'_> {
        self.classifier.make_filter(self.space)
    }

    #[inline(always)]
    fn find_return_address(&mut self, word: u64, address: u64) -> Result<Option<u64>, Postponed> {
        let kind = self.classify(word)?;
        let is_accepted = kind.is_return_address()
            || (kind == WordKind::OtherCode && self.is_signal_pc(address)?);
        Ok(is_accepted.then_some(word & self.classifier.masks.address))
    }
}

impl StackMemory<'_, '_> {
    #[inline(never)]
    fn verify_pinned(&mut self, words: &HeldWords<'_>) -> (usize, usize) {
        let work = self.context.work;
        // Stepping over a chunk takes twice the work here.
        let chunk_limit = work.count_affordable(cost::VERIFIED_CHUNK);
        let masks = words.masks.get(..chunk_limit).unwrap_or(words.masks);
        work.charge_each(masks.len(), cost::VERIFIED_CHUNK);
        let (chunk_count, _) = HeldWords { masks, ..*words }.verify_with(|address| {
            let is_affordable = work.try_charge(cost::SLOW_FRAME);
            is_affordable.then(|| self.reader.read_word(self.context, address))?
        });
        // The words have been charged already.
        (chunk_count, 0)
    }
}

impl Memory for StackMemory<'_, '_> {
    #[inline(always)]
    fn read_pair(&mut self, address: u64) -> Option<[u64; 2]> {
        if address % 8 != 0 || address < PAGE as u64 {
            return None;
        }
        let first = self.reader.read_word(self.context, address)?;
        let second = (self.reader).read_word(self.context, address.wrapping_add(8))?;
        Some([first, second])
    }

    #[inline(always)]
    fn classify(&mut self, word: u64) -> Result<WordKind, Postponed> {
        let address = word & self.classifier.masks.address;
        self.classifier.classify(self.context, self.space, address)
    }

    fn search_return_address(
        &mut self,
        range: Range<u64>,
    ) -> Result<Option<(u64, WordKind)>, Postponed> {
        let (mut address, work) = (range.start & !7, self.context.work);
        while address < range.end {
            let page_end = range.end.min(find_page_end(address));
            let Some(page) = self.reader.get_page(self.context, address) else {
                address = page_end;
                continue;
            };
            let (filter, start) = (self.classifier.make_filter(self.space), address);
            while address < page_end && !filter.passes(page.read_word(address)) {
                address = address.wrapping_add(8);
            }
            let word = (address < page_end).then(|| page.read_word(address));
            work.charge_each(
                (address.wrapping_sub(start) / 8) as usize,
                cost::FILTERED_WORD,
            );
            if !work.try_charge(cost::ENCODED_WORD) {
                return Err(Postponed);
            }
            if let Some(word) = word {
                let kind = self.classify(word)?;
                if kind.is_return_address() {
                    return Ok(Some((address, kind)));
                }
                address = address.wrapping_add(8);
            }
        }
        Ok(None)
    }
}
