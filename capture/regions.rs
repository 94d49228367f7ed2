// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The regions of a map of memory, in an array of fixed size: when that fills, they get coarser.

use crate::platform::{AllocError, Slice, slice};
use crate::wire::maps::{Kind, Region};

/// One more than the greatest detail.
pub const DETAILS: usize = 1 << DETAIL_BITS;
const DETAIL_BITS: u32 = 9;
const CLASS_BITS: u32 = DETAIL_BITS + 4;

/// What pages are alike in. It sorts as its kind does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(u16);

impl Class {
    /// Pages of this kind, with a detail below [`DETAILS`].
    #[inline(always)]
    pub const fn new(kind: Kind, detail: usize) -> Self {
        Self(((kind as u16) << DETAIL_BITS) | (detail % DETAILS) as u16)
    }

    /// Their kind.
    #[inline(always)]
    pub fn kind(self) -> Kind {
        Kind::from_number((self.0 >> DETAIL_BITS) as u8)
    }

    /// Their detail.
    #[inline(always)]
    pub fn detail(self) -> usize {
        usize::from(self.0) % DETAILS
    }
}

/// Where a region ends, over its class.
#[derive(Clone, Copy)]
struct Entry(u64);

impl Entry {
    fn new(end: u64, Class(class): Class) -> Self {
        Self((end << CLASS_BITS) | u64::from(class))
    }

    fn end(self) -> u64 {
        self.0 >> CLASS_BITS
    }

    fn class(self) -> Class {
        Class((self.0 % (1 << CLASS_BITS)) as u16)
    }
}

/// Regions that follow each other without a gap.
pub struct RegionList {
    entries: Slice<Entry>,
    count: usize,
    start: u64,
    /// Where the last one ends before it is rounded up.
    end: u64,
    coarseness: u8,
}

impl RegionList {
    /// A list with room for so many regions, or a few if that is more.
    pub fn new(capacity: usize) -> Result<Self, AllocError> {
        let entries = slice(capacity.max(16), |_| Ok(Entry(0)))?;
        Ok(Self {
            entries,
            count: 0,
            start: 0,
            end: 0,
            coarseness: 0,
        })
    }

    /// Makes it an empty and exact list that starts at this page.
    pub fn restart(&mut self, start: u64) {
        (self.count, self.start, self.end, self.coarseness) = (0, start, start, 0);
    }

    /// See [`Snapshot::coarseness`](crate::wire::maps::Snapshot::coarseness).
    pub fn coarseness(&self) -> u8 {
        self.coarseness
    }

    /// How many regions there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The first page of a region, and the region.
    pub fn get(&self, index: usize) -> Option<(u64, Region)> {
        let (start, entry) = (
            self.start_of(index),
            self.entries.get(..self.count)?.get(index)?,
        );
        let (kind, detail) = (entry.class().kind(), entry.class().detail() as u16);
        Some((
            start,
            Region {
                kind,
                detail,
                pages: entry.end().wrapping_sub(start),
            },
        ))
    }

    /// Adds the pages from the last region's end up to `end`.
    #[inline]
    pub fn push(&mut self, end: u64, class: Class) {
        if self.count == self.entries.len() {
            self.coarsen();
        }
        self.append(end, class);
    }

    #[cold]
    fn coarsen(&mut self) {
        // Down to three quarters, so that the work is spread over the regions that are yet to come.
        while self.count > (self.entries.len() / 4).wrapping_mul(3) {
            let (count, end) = (core::mem::take(&mut self.count), self.end);
            (self.coarseness, self.end) = (self.coarseness.wrapping_add(1), self.start);
            // In place, since each region adds at most one.
            for index in 0..count {
                if let Some(&entry) = self.entries.get(index) {
                    self.append(entry.end(), entry.class());
                }
            }
            self.end = end;
        }
    }

    /// The low bits that are zero wherever a region starts.
    #[inline(always)]
    fn mask(&self) -> u64 {
        !u64::MAX.wrapping_shl(self.coarseness.into())
    }

    #[inline(always)]
    fn start_of(&self, index: usize) -> u64 {
        let before = self.entries.get(index.wrapping_sub(1));
        before.map_or(self.start & !self.mask(), |entry| entry.end())
    }

    #[inline(always)]
    fn last(&mut self) -> Option<&mut Entry> {
        self.entries.get_mut(self.count.wrapping_sub(1))
    }

    #[inline(always)]
    fn append(&mut self, end: u64, class: Class) {
        let mask = self.mask();
        let start = core::mem::replace(&mut self.end, end) & !mask;
        let end = end.wrapping_add(mask) & !mask;
        // A group of pages that two regions share goes to the later kind.
        if let Some(last) = self.last().filter(|last| last.end() > start) {
            if class > last.class() {
                *last = Entry::new(start, last.class());
                if self.start_of(self.count.wrapping_sub(1)) == start {
                    self.count = self.count.wrapping_sub(1);
                }
            } else if last.end() == end {
                return;
            }
        }
        if self.last().is_none_or(|last| last.class() != class) {
            self.count = self.count.wrapping_add(1);
        }
        if let Some(last) = self.last() {
            *last = Entry::new(end, class);
        }
    }
}
