// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lists the held words of a stack's outermost part, which are verified fastest that way.

use super::{BLOCK, Block};
use crate::platform::{AllocError, Slice, slice};

/// A word's distance below the top in bytes, and its value.
pub type WatchedWord = [u64; 2];

/// Every word that the decoder holds within `size` bytes of the top, outermost first.
pub(super) struct WatchList {
    words: Slice<WatchedWord>,
    count: usize,
    /// A multiple of a block.
    size: u64,
}

impl WatchList {
    pub(super) fn new(capacity: usize) -> Result<Self, AllocError> {
        Ok(Self {
            words: slice(capacity, |_| Ok([0; 2]))?,
            count: 0,
            size: 0,
        })
    }

    #[inline(always)]
    pub(super) fn size(&self) -> u64 {
        self.size
    }

    #[inline(always)]
    pub(super) fn words(&self) -> &[WatchedWord] {
        self.words.get(..self.count).unwrap_or_default()
    }

    /// Keeps only the whole blocks within `size` bytes of the top.
    #[inline(never)]
    pub(super) fn truncate(&mut self, size: u64) {
        self.size = self.size.min(size & !(BLOCK - 1));
        self.count = (self.words()).partition_point(|&[distance, _]| distance <= self.size);
    }

    /// Adds the `held` words of the next lower `block`. Returns whether they fit.
    #[inline(always)]
    pub(super) fn push_block(&mut self, block: &Block, mut held: u8) -> bool {
        let (size, mut count) = (self.size.wrapping_add(BLOCK), self.count);
        while let Some(index) = held.checked_ilog2() {
            let (Some(slot), Some(&word)) = (self.words.get_mut(count), block.get(index as usize))
            else {
                return false;
            };
            *slot = [size.wrapping_sub(u64::from(index) << 3), word];
            (held, count) = (held ^ (1 << index), count.wrapping_add(1));
        }
        (self.size, self.count) = (size, count);
        true
    }
}
