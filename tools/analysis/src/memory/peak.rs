// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tracks the maxima of a series of snapshots, which show memory that was freed before the last.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Kind, Snapshot};

/// The highest value of one page count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Maximum {
    /// The count.
    pub pages: u64,
    /// When it was first reached, counted from the recording's first snapshot.
    pub time: Duration,
}

impl Maximum {
    fn update(&mut self, pages: u64, time: Duration) {
        if pages > self.pages {
            *self = Self { pages, time };
        }
    }
}

/// The maximum of each page count. Each has its own time, so that growth of one count cannot hide
/// the peak of another.
#[derive(Debug)]
pub struct Peaks {
    /// Of [`Snapshot::count_used_pages`].
    pub used: Maximum,
    /// Of each kind, indexed by the kind's number.
    pub kinds: [Maximum; Kind::ALL.len()],
    /// Of the slab caches of each name.
    pub slab_caches: BTreeMap<String, Maximum>,
}

impl Peaks {
    /// Starts a series whose first snapshot is taken at `time`.
    pub(super) fn new(time: Duration) -> Self {
        let zero = Maximum { pages: 0, time };
        Self {
            used: zero,
            kinds: [zero; _],
            slab_caches: BTreeMap::new(),
        }
    }

    /// Adds the totals and caches of a `snapshot` that was taken at `time`.
    pub(super) fn update(&mut self, snapshot: &Snapshot, time: Duration) {
        self.used.update(snapshot.count_used_pages(), time);
        for (maximum, &pages) in self.kinds.iter_mut().zip(&snapshot.totals) {
            maximum.update(pages, time);
        }
        for (name, pages) in snapshot.slab_caches() {
            let maximum = self.slab_caches.entry(name.into());
            let maximum = maximum.or_insert(Maximum { pages, time });
            maximum.update(pages, time);
        }
    }
}
