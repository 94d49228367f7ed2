// SPDX-License-Identifier: MIT OR Apache-2.0

//! Cuts the map into rows of equal cells, as many as a picture has room for.

use std::ops::Range;

use rprof_analysis::memory::{Kind, Snapshot, joined, overlap, touching};

/// What a cell shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cell {
    /// No memory.
    Hole,
    /// Some of it is in a packet that is missing.
    Unknown,
    /// Every page is free.
    Free,
    /// Mostly free; of the rest, this kind has most.
    Sparse(Kind),
    /// Half or more in use, and this kind has most.
    Dense(Kind),
}

/// A row that has memory in it.
pub(super) struct Row {
    pub(super) range: Range<u64>,
    /// Whether rows without memory were left out before it.
    pub(super) after_gap: bool,
    pub(super) cells: Vec<Cell>,
}

pub(super) struct Grid {
    pub(super) cell_pages: u64,
    pub(super) rows: Vec<Row>,
}

impl Grid {
    /// `columns` is a power of two, so that each cell and row is a naturally aligned block.
    pub(super) fn new(snapshot: &Snapshot, columns: u64, most_rows: u64) -> Self {
        let regions = snapshot.regions.iter();
        let regions = regions.filter(|region| region.kind != Kind::Hole);
        let mut memory: Vec<_> = regions.map(|region| region.range.clone()).collect();
        if !snapshot.is_whole() {
            memory.extend(snapshot.zones.iter().map(|zone| zone.range.clone()));
            memory.sort_by_key(|range| range.start);
        }

        let in_units = |ranges: Vec<Range<u64>>, unit: u64| {
            let ranges = ranges.into_iter();
            joined(ranges.map(|range| range.start / unit..range.end.div_ceil(unit)))
        };
        let (mut cell_pages, mut runs) = (1, in_units(memory, columns));
        while runs.iter().map(|run| run.end - run.start).sum::<u64>() > most_rows {
            (cell_pages, runs) = (2 * cell_pages, in_units(runs, 2));
        }

        let mut rows = Vec::new();
        for run in runs {
            for number in run.clone() {
                let page = |column| (number * columns + column) * cell_pages;
                let cells = (0..columns).map(|at| cell(snapshot, &(page(at)..page(at + 1))));
                rows.push(Row {
                    range: page(0)..page(columns),
                    after_gap: number == run.start && !rows.is_empty(),
                    cells: cells.collect(),
                });
            }
        }
        Self { cell_pages, rows }
    }

    /// The columns of a row that `pages` reach into.
    pub(super) fn columns(&self, row: &Row, pages: &Range<u64>) -> Range<u64> {
        let offset = |page: u64| page.clamp(row.range.start, row.range.end) - row.range.start;
        offset(pages.start) / self.cell_pages..offset(pages.end).div_ceil(self.cell_pages)
    }

    /// The runs of a row's columns that reach into CMA areas.
    pub(super) fn cma(&self, snapshot: &Snapshot, row: &Row) -> Vec<Range<u64>> {
        let areas = touching(&snapshot.cma, |area| area, &row.range);
        joined(areas.iter().map(|area| self.columns(row, area)))
    }
}

impl Row {
    /// The names of the first zones that start in it.
    pub(super) fn zones(&self, snapshot: &Snapshot) -> String {
        let zones = snapshot.zones.iter();
        let starting = zones.filter(|zone| self.range.contains(&zone.range.start));
        let names: Vec<_> = starting.map(|zone| &*zone.name).take(4).collect();
        names.join(", ")
    }
}

fn cell(snapshot: &Snapshot, range: &Range<u64>) -> Cell {
    let mut pages = [0; Kind::ALL.len()];
    for region in touching(&snapshot.regions, |region| &region.range, range) {
        pages[region.kind as usize] += overlap(&region.range, range);
    }
    if !snapshot.is_whole() && pages.iter().sum::<u64>() < range.end - range.start {
        return Cell::Unknown;
    }
    let count = |kind: &Kind| pages[*kind as usize];
    let uses = || super::kinds().filter(|kind| *kind != Kind::Free && count(kind) > 0);
    let (free, used) = (count(&Kind::Free), uses().map(|kind| count(&kind)).sum());
    match uses().max_by_key(count) {
        None if free == 0 => Cell::Hole,
        None => Cell::Free,
        Some(kind) if free > used => Cell::Sparse(kind),
        Some(kind) => Cell::Dense(kind),
    }
}
