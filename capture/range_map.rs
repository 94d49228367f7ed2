// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A sorted map of address ranges that do not overlap, with a fixed capacity.

use core::ops::Range;

use crate::platform::{AllocError, Array, array};

/// A range of addresses and its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// The first address.
    pub start: u64,
    /// How many addresses there are.
    pub length: u64,
    /// The owner's.
    pub value: u64,
}

impl Entry {
    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.wrapping_add(self.length)
    }

    #[inline(always)]
    fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length
    }
}

/// Up to `N` ranges. A look-up takes logarithmic time, and clearing constant time.
pub struct RangeMap<const N: usize> {
    entries: Array<Entry, N>,
    count: usize,
    /// The entry that was last found, or an empty one.
    latest: Entry,
}

impl<const N: usize> RangeMap<N> {
    /// An empty map.
    pub fn new() -> Result<Self, AllocError> {
        Ok(Self {
            entries: array(Entry::default())?,
            count: 0,
            latest: Entry::default(),
        })
    }

    /// Removes every range.
    pub fn clear(&mut self) {
        (self.count, self.latest.length) = (0, 0);
    }

    /// Every entry, in ascending order.
    pub fn entries(&self) -> &[Entry] {
        self.entries.get(..self.count).unwrap_or_default()
    }

    /// The entry that holds `address`.
    #[inline(always)]
    pub fn find(&mut self, address: u64) -> Option<&Entry> {
        (self.latest.contains(address) || self.search(address)).then_some(&self.latest)
    }

    #[inline(never)]
    fn search(&mut self, address: u64) -> bool {
        let entries = self.entries();
        let index = entries.partition_point(|entry| entry.start <= address);
        let entry = entries.get(index.wrapping_sub(1));
        let found = entry.copied().filter(|entry| entry.contains(address));
        found.map(|entry| self.latest = entry).is_some()
    }

    /// Adds `range`, unless it overlaps another or the map is full. Returns how many bytes it moved.
    pub fn insert(&mut self, range: Range<u64>, value: u64) -> Option<usize> {
        let entries = self.entries();
        let index = entries.partition_point(|entry| entry.range().end <= range.start);
        if entries.get(index).is_some_and(|it| it.start < range.end) {
            return None;
        }
        let entry = Entry {
            start: range.start,
            length: range.end.checked_sub(range.start)?,
            value,
        };
        let moved = self.entries.get_mut(index..=self.count)?;
        moved.copy_within(..moved.len().checked_sub(1)?, 1);
        *moved.first_mut()? = entry;
        (self.count, self.latest) = (self.count.wrapping_add(1), entry);
        Some(size_of_val(moved))
    }
}
