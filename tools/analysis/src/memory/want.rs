// SPDX-License-Identifier: MIT OR Apache-2.0

//! Answers whether a naturally aligned block of some size is free, and if not, what is in the way.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::{Kind, MAX_PAGES, Snapshot, Zone, joined, overlap, touching};

/// How many of the closest ranges are kept.
const CLOSEST: usize = 5;

/// What a snapshot says about blocks of one size.
#[derive(Debug)]
pub struct Answer<'a> {
    /// The size that was asked for, in bytes.
    pub bytes: u64,
    /// The order of the smallest block that holds it.
    pub order: u32,
    /// Whether the page allocator has no blocks that large.
    pub above_largest_order: bool,
    /// How many such blocks are free.
    pub free: u64,
    /// How many of those reach into a CMA area, unless the map is too coarse to tell.
    pub in_cma: Option<u64>,
    /// The zones that have free ones, and how many.
    pub zones: Vec<(&'a Zone, u64)>,
    /// Unless a block outside CMA is free, the ranges with the fewest pages in use.
    pub closest: Vec<Candidate<'a>>,
    /// Likewise, how many ranges are at least half free.
    pub half_free: u64,
    /// In how many of those each owner has pages, most first.
    pub culprits: Vec<(Owner<'a>, u64)>,
}

/// Who has a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner<'a> {
    /// What it is used for.
    pub kind: Kind,
    /// For a slab, its cache.
    pub cache: Option<&'a str>,
}

/// An aligned range that is all memory, but not all free.
#[derive(Debug)]
pub struct Candidate<'a> {
    /// Where it is.
    pub range: Range<u64>,
    /// How many of its pages are not free.
    pub used: u64,
    /// Whose they are, most first.
    pub pins: Vec<(Owner<'a>, u64)>,
}

impl Owner<'_> {
    /// Whether reclaim or compaction can usually clear its pages away.
    pub fn is_movable(&self) -> bool {
        self.kind <= Kind::Anonymous
    }
}

/// Answers for a block of at least `bytes`, in time that follows the number of regions.
pub fn want(snapshot: &Snapshot, bytes: u64) -> Answer<'_> {
    let pages = bytes.div_ceil(snapshot.page_size).next_power_of_two();
    let (order, orders) = (pages.ilog2(), snapshot.free_blocks().len());
    let mut answer = Answer {
        bytes,
        order,
        above_largest_order: (1..=order as usize).contains(&orders),
        free: 0,
        in_cma: None,
        zones: Vec::new(),
        closest: Vec::new(),
        half_free: 0,
        culprits: Vec::new(),
    };
    if order < snapshot.coarseness {
        answer.ask_the_allocator(snapshot);
    } else {
        answer.count_free(snapshot);
        if answer.in_cma == Some(answer.free) && pages <= MAX_PAGES {
            answer.find_closest(snapshot);
        }
    }
    answer.zones.retain(|&(_, blocks)| blocks > 0);
    answer
}

impl<'a> Answer<'a> {
    fn ask_the_allocator(&mut self, snapshot: &'a Snapshot) {
        for zone in &snapshot.zones {
            let large_enough = zone.free_blocks.iter().skip(self.order as usize);
            let blocks = (0..).zip(large_enough).map(|(above, count)| count << above);
            self.zones.push((zone, blocks.sum()));
        }
        self.free = self.zones.iter().map(|(_, blocks)| blocks).sum();
        self.in_cma = (snapshot.cma.is_empty() || self.free == 0).then_some(0);
    }

    /// The ranges here count blocks, not pages.
    fn count_free(&mut self, snapshot: &'a Snapshot) {
        let size = 1 << self.order;
        let inside = |pages: &Range<u64>| pages.start.div_ceil(size)..pages.end / size;
        let around = |pages: &Range<u64>| pages.start / size..pages.end.div_ceil(size);
        let free = (snapshot.regions.iter()).filter(|region| region.kind == Kind::Free);
        let free = joined(free.map(|region| region.range.clone()));
        let free = joined(free.iter().map(inside));

        let mut before = vec![0];
        for run in &free {
            self.free += run.end - run.start;
            before.push(self.free);
        }
        let below = |block: u64| {
            let index = free.partition_point(|run| run.end <= block);
            before[index] + free.get(index).map_or(0, |run| overlap(run, &(0..block)))
        };
        let among = |blocks: Range<u64>| below(blocks.end).saturating_sub(below(blocks.start));
        let cma = joined(snapshot.cma.iter().map(around));
        self.in_cma = Some(cma.into_iter().map(among).sum());
        let zones = snapshot.zones.iter();
        self.zones = (zones.map(|zone| (zone, among(inside(&zone.range))))).collect();
    }

    fn find_closest(&mut self, snapshot: &'a Snapshot) {
        let size = 1 << self.order;
        let mut culprits = BTreeMap::new();
        // The blocks inside one region are alike, so its first whole one stands for them.
        let starts = snapshot.regions.iter().flat_map(|region| {
            let Range { start, end } = region.range;
            let first = start / size * size;
            [first, first + size]
                .into_iter()
                .filter(move |&at| at < end)
        });
        let mut done = 0;
        for start in starts {
            if start < done {
                continue;
            }
            done = start + size;
            // Only the contiguous allocator, which is for larger blocks, can use a CMA area.
            let in_cma = !touching(&snapshot.cma, |area| area, &(start..done)).is_empty();
            let candidate = candidate(snapshot, start..done);
            let Some(candidate) = candidate.filter(|_| self.above_largest_order || !in_cma) else {
                continue;
            };
            if 2 * candidate.used <= size {
                self.half_free += 1;
                for &(owner, _) in &candidate.pins {
                    *culprits.entry(owner).or_default() += 1;
                }
            }
            self.closest.push(candidate);
            // Reserved memory never comes free, however little of it there is.
            self.closest.sort_by_key(|candidate| {
                let mut owners = candidate.pins.iter();
                let never = owners.any(|(owner, _)| owner.kind == Kind::Reserved);
                (never, candidate.used)
            });
            self.closest.truncate(CLOSEST);
        }
        self.culprits = most_first(culprits);
    }
}

fn candidate(snapshot: &Snapshot, range: Range<u64>) -> Option<Candidate<'_>> {
    let (mut pins, mut present) = (BTreeMap::new(), 0);
    for region in touching(&snapshot.regions, |region| &region.range, &range) {
        let (kind, pages) = (region.kind, overlap(&region.range, &range));
        present += if kind == Kind::Hole { 0 } else { pages };
        if kind != Kind::Free {
            let cache = (kind == Kind::Slab).then(|| {
                let cache = snapshot.caches.get(&region.detail);
                cache.map_or("(unknown)", |cache| &cache.name)
            });
            *pins.entry(Owner { kind, cache }).or_default() += pages;
        }
    }
    let used = pins.values().sum();
    (present == range.end - range.start && used > 0).then(|| Candidate {
        range,
        used,
        pins: most_first(pins),
    })
}

fn most_first(counts: BTreeMap<Owner<'_>, u64>) -> Vec<(Owner<'_>, u64)> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(owner, count)| Reverse((count, owner.kind)));
    counts
}
