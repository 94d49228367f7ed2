// SPDX-License-Identifier: GPL-2.0

//! Walks physical memory, and keeps what each page was used for as the walk passed it.
//!
//! Pages change under the walk. So each is read once, a size is believed only if the page is aligned
//! to it, and every step moves on by at least a page.

use kernel::prelude::*;

use super::caches::{self, Caches};
use crate::capture::regions::{Class, RegionList};
use crate::platform::gfp;
use crate::sys::pages::{self, CHUNK_PAGES, Chunk, Page, PageType, Walk, Zone};
use crate::sys::{board, compat::ENODATA};
use crate::wire::maps::{self, Cma, Kind};

/// More than a kernel is ever configured for.
const MAX_CMA_AREAS: usize = 64;
/// That of a 16 GiB page on a board with small ones.
const MAX_ORDER: u8 = 22;
const HOLE: Class = Class::new(Kind::Hole, 0);

/// Context of its methods: may sleep.
pub(super) struct Snapshot {
    pub(super) summary: maps::Snapshot,
    pub(super) zones: KVVec<Zone>,
    /// By the number of each kind.
    pub(super) totals: [u64; Kind::ALL.len()],
    pub(super) caches: Caches,
    pub(super) cma: KVVec<Cma>,
    pub(super) regions: RegionList,
    /// The pages that are alike so far, and are not yet a region: their class and their start.
    run: (Class, u64),
}

impl Snapshot {
    /// Makes room for snapshots with so many regions.
    pub(super) fn new(regions: usize) -> Result<Self> {
        Ok(Self {
            summary: maps::Snapshot::default(),
            zones: KVVec::with_capacity(pages::zone_limit() as usize, gfp())?,
            totals: Default::default(),
            caches: Caches::new()?,
            cma: KVVec::with_capacity(MAX_CMA_AREAS, gfp())?,
            regions: RegionList::new(regions)?,
            run: (HOLE, 0),
        })
    }

    /// Takes a snapshot in place of the last.
    pub(super) fn take(&mut self) -> Result {
        let (monotonic_time, realtime) = (board::now(), board::wall_time());
        self.zones.clear();
        for zone in pages::zones() {
            self.zones.push_within_capacity(zone).map_err(|_| ENOSPC)?;
        }
        let mut pfn = self
            .zones
            .iter()
            .map(|zone| zone.start)
            .min()
            .ok_or(ENODATA)?;
        self.caches.clear();
        self.cma.clear();
        self.regions.restart(pfn);
        (self.totals, self.run) = (Default::default(), (HOLE, pfn));

        Walk::run(|walk| {
            while let Some((start, end)) = self.next_span(pfn) {
                if start > pfn {
                    self.enter(pfn, HOLE);
                }
                pfn = start;
                while pfn < end {
                    let end = (pfn | (CHUNK_PAGES - 1)).wrapping_add(1).min(end);
                    pfn = walk
                        .chunk(pfn, |chunk| self.walk(chunk, pfn, end))
                        .unwrap_or_else(|| {
                            self.enter(pfn, HOLE);
                            end
                        });
                }
            }
            Ok(())
        })?;
        self.end_run(pfn, HOLE);

        let (page_size, coarseness) = (
            kernel::page::PAGE_SIZE.try_into()?,
            self.regions.coarseness(),
        );
        self.summary = maps::Snapshot {
            page_size,
            monotonic_time,
            realtime,
            coarseness,
        };
        Ok(())
    }

    /// The first stretch from `pfn` on that a zone spans. Those of different nodes may overlap.
    fn next_span(&self, pfn: u64) -> Option<(u64, u64)> {
        let spans = self
            .zones
            .iter()
            .map(|it| (it.start.max(pfn), it.start.saturating_add(it.pages)));
        spans.filter(|(start, end)| start < end).min()
    }

    /// Walks from `start` to `end` within a chunk, and on to the end of a block that reaches beyond.
    fn walk(&mut self, chunk: &Chunk, start: u64, end: u64) -> u64 {
        let mut pfn = start;
        while pfn < end {
            let page = chunk.page(pfn);
            let is_sane = page.order <= MAX_ORDER && pfn.trailing_zeros() >= page.order.into();
            let order = if is_sane { page.order } else { 0 };
            let class = self.classify(&page, order, || {
                let now = chunk.page(pfn);
                now.kind == PageType::Slab && now.cache == page.cache
            });
            self.enter(pfn, class);
            pfn = pfn.wrapping_add(1 << order);
        }
        if chunk.is_cma() {
            self.add_cma(start, pfn);
        }
        pfn
    }

    #[inline(always)]
    fn classify(&mut self, page: &Page, order: u8, is_same_slab: impl Fn() -> bool) -> Class {
        let plain = |kind| Class::new(kind, 0);
        match page.kind {
            // It became part of something larger after the walk had passed that one's start.
            _ if page.is_tail => plain(Kind::Other),
            PageType::Buddy => Class::new(Kind::Free, order.into()),
            PageType::Slab => Class::new(Kind::Slab, self.caches.index(page.cache, is_same_slab)),
            PageType::LargeKmalloc => Class::new(Kind::Slab, caches::LARGE),
            PageType::Table => plain(Kind::PageTable),
            PageType::Hugetlb => plain(Kind::Huge),
            PageType::Offline => plain(Kind::Reserved),
            PageType::Untyped if page.is_reserved => plain(Kind::Reserved),
            PageType::Untyped if !page.is_used => plain(Kind::PerCpuFree),
            PageType::Untyped => plain(match (page.has_mapping, page.is_swap_backed) {
                _ if page.is_anonymous => Kind::Anonymous,
                (true, true) => Kind::Shared,
                (true, false) => Kind::File,
                // In the swap cache, and mapped by nobody.
                (false, true) => Kind::Anonymous,
                (false, false) => Kind::Other,
            }),
        }
    }

    /// Says that the pages from `pfn` on are of this class.
    #[inline(always)]
    fn enter(&mut self, pfn: u64, class: Class) {
        if class != self.run.0 {
            self.end_run(pfn, class);
        }
    }

    #[inline(always)]
    fn end_run(&mut self, pfn: u64, next: Class) {
        let (class, start) = core::mem::replace(&mut self.run, (next, pfn));
        let pages = pfn.wrapping_sub(start);
        if let Some(total) = self
            .totals
            .get_mut(class.kind() as usize)
            .filter(|_| pages > 0)
        {
            *total = total.wrapping_add(pages);
            if class.kind() == Kind::Slab {
                self.caches.add(class.detail(), pages);
            }
            self.regions.push(pfn, class);
        }
    }

    fn add_cma(&mut self, start: u64, end: u64) {
        let pages = end.wrapping_sub(start);
        match self
            .cma
            .last_mut()
            .filter(|last| last.start.wrapping_add(last.pages) == start)
        {
            Some(last) => last.pages = last.pages.wrapping_add(pages),
            None => _ = self.cma.push_within_capacity(Cma { start, pages }),
        }
    }
}
