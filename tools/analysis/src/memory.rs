// SPDX-License-Identifier: MIT OR Apache-2.0

//! Physical memory at a moment: the model that every view of a snapshot reads.
//!
//! Places are page frame numbers, and sizes pages. Every name has been through
//! [`text`](crate::text), and no number is above [`MAX_PAGES`], so sums of them do not overflow.

mod peak;
mod read;
mod series;
pub mod want;

use std::collections::BTreeMap;
use std::ops::Range;

pub use peak::{Maximum, Peaks};
pub use read::{read, read_range};
pub use rprof_wire::maps::Kind;
pub use series::{Moment, series};

use crate::books::{Damage, Packets};

/// No machine has a page with a higher number.
pub const MAX_PAGES: u64 = 1 << 44;

/// What a recording says of memory.
#[derive(Debug)]
pub struct History {
    /// The last whole snapshot, or the last of all if none is whole.
    pub last: Snapshot,
    /// The first whole snapshot, if that is another and both can be compared.
    pub first: Option<Snapshot>,
    /// The maxima of the whole snapshots from `first` to `last`, if there is a `first`.
    pub peaks: Option<Peaks>,
    /// How many snapshots there are, whole or not.
    pub count: usize,
    /// How many came after `last`, none of them whole.
    pub passed_over: usize,
    /// What is in no whole packet.
    pub damage: Damage,
}

/// One snapshot.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// The size of a page in bytes: a power of two.
    pub page_size: u64,
    /// When it was taken, in nanoseconds since the board started.
    pub monotonic_time: u64,
    /// The same since 1970, by the board's clock.
    pub realtime: u64,
    /// Each aligned group of two to this power pages shows in `regions` as the latest kind in it.
    pub coarseness: u32,
    /// The zones that have memory.
    pub zones: Vec<Zone>,
    /// The pages of each kind, at the kind's number.
    pub totals: [u64; Kind::ALL.len()],
    /// The slab caches, by what regions call them.
    pub caches: BTreeMap<u16, Cache>,
    /// The areas of the contiguous memory allocator, rising and apart.
    pub cma: Vec<Range<u64>>,
    /// The map, rising and without overlaps.
    pub regions: Vec<Region>,
    /// What became of its packets.
    pub packets: Packets,
    /// Whether its last packet arrived.
    pub ended: bool,
}

/// A zone of the page allocator.
#[derive(Debug)]
pub struct Zone {
    /// Its NUMA node.
    pub node: u32,
    /// Its name.
    pub name: String,
    /// Its reach, holes included.
    pub range: Range<u64>,
    /// The allocator's count of free blocks of each order.
    pub free_blocks: Vec<u64>,
}

/// A slab cache.
#[derive(Debug)]
pub struct Cache {
    /// Its name, which another may share.
    pub name: String,
    /// Its size.
    pub pages: u64,
}

/// Pages in a row that are alike.
#[derive(Clone, Debug)]
pub struct Region {
    /// Where they are.
    pub range: Range<u64>,
    /// What they are used for.
    pub kind: Kind,
    /// For a slab, its key in [`Snapshot::caches`].
    pub detail: u16,
}

impl Snapshot {
    /// Whether all of it arrived, and made sense.
    pub fn is_whole(&self) -> bool {
        self.ended && self.packets.missing == 0 && self.packets.malformed == 0
    }

    /// The pages of one kind.
    pub fn total(&self, kind: Kind) -> u64 {
        self.totals[kind as usize]
    }

    /// All the pages that there are.
    pub fn pages(&self) -> u64 {
        self.totals.iter().sum()
    }

    /// The pages that are neither free nor file cache, which the kernel reclaims on demand.
    pub fn count_used_pages(&self) -> u64 {
        let available = [Kind::Free, Kind::PerCpuFree, Kind::File].map(|kind| self.total(kind));
        self.pages() - available.iter().sum::<u64>()
    }

    /// The pages of the slab caches of each name.
    pub fn slab_caches(&self) -> BTreeMap<&str, u64> {
        let mut caches = BTreeMap::new();
        for cache in self.caches.values() {
            *caches.entry(&*cache.name).or_default() += cache.pages;
        }
        caches
    }

    /// The free blocks of each order in all zones, up to the allocator's largest order.
    pub fn free_blocks(&self) -> Vec<u64> {
        let mut sums = Vec::new();
        for zone in &self.zones {
            sums.resize(sums.len().max(zone.free_blocks.len()), 0);
            (sums.iter_mut().zip(&zone.free_blocks)).for_each(|(sum, count)| *sum += count);
        }
        sums
    }

    /// For each order, the share of free memory that lies in smaller blocks: the kernel's
    /// *unusable free space index*, which is one if nothing is free.
    pub fn fragmentation(&self) -> Vec<f64> {
        let blocks = self.free_blocks();
        let pages = || (0..).zip(&blocks).map(|(order, count)| count << order);
        let index = |order| match pages().sum::<u64>() {
            0 => 1.0,
            free => pages().take(order).sum::<u64>() as f64 / free as f64,
        };
        (0..blocks.len()).map(index).collect()
    }
}

/// How many pages two ranges share.
pub fn overlap(one: &Range<u64>, other: &Range<u64>) -> u64 {
    (one.end.min(other.end)).saturating_sub(one.start.max(other.start))
}

/// The items of a rising list whose `range` reaches into `within`.
pub fn touching<'a, T>(
    list: &'a [T],
    range: impl Fn(&T) -> &Range<u64>,
    within: &Range<u64>,
) -> &'a [T] {
    let rest = &list[list.partition_point(|item| range(item).end <= within.start)..];
    &rest[..rest.partition_point(|item| range(item).start < within.end)]
}

/// Joins the ranges that touch or overlap, given in the order of their starts.
pub fn joined(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        match joined.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => joined.push(range),
        }
    }
    joined
}
