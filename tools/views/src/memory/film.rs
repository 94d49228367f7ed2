// SPDX-License-Identifier: MIT OR Apache-2.0

//! The map of memory over time, cut down to what the page draws.

use rprof_analysis::memory::{self, Kind, Moment};
use rprof_analysis::{Error, Input, Profile};
use serde::Serialize;

use super::grid::{Cell, Grid};
use super::{address, kinds, largest_caches, look, sentences, size};

const FRAMES: usize = 200;
const COLUMNS: u64 = 256;
const ROWS: u64 = 40;

/// Snapshots from all through a profile's sessions.
#[derive(Default, Serialize)]
pub struct Film {
    /// Each kind of page: its label and its colour. The first is free memory.
    kinds: Vec<(&'static str, [u8; 3])>,
    frames: Vec<Frame>,
    /// The snapshots in the recordings, which may be more than the frames.
    count: usize,
}

#[derive(Serialize)]
struct Frame {
    session: usize,
    /// Microseconds since the start of the session.
    time: u64,
    caption: Vec<String>,
    /// The bytes of each kind.
    totals: Vec<f64>,
    /// Every slab cache and its bytes, largest first.
    caches: Vec<(String, f64)>,
    /// Each row's address, the zones that start in it, and a [`letter`] for each cell.
    rows: Vec<(String, String, String)>,
}

impl Film {
    /// Reads the snapshots in the `inputs` that `profile` came from, for its time filter.
    pub fn read(inputs: &[Input<'_>], profile: &Profile) -> Result<Self, Error> {
        let mut frames = Vec::new();
        let time_range = profile.filter.time.as_ref();
        let add_frame = |moment| frames.push(Frame::of(&moment));
        let count = memory::series(inputs, &profile.sessions, time_range, FRAMES, add_frame)?;
        let kinds = kinds().map(look).map(|look| (look.label, look.rgb()));
        Ok(Self {
            kinds: kinds.collect(),
            frames,
            count,
        })
    }
}

impl Frame {
    fn of(moment: &Moment) -> Self {
        let snapshot = &moment.snapshot;
        let grid = Grid::new(snapshot, COLUMNS, ROWS);
        let bytes = |pages| pages as f64 * snapshot.page_size as f64;
        let cell = size(snapshot, grid.cell_pages);
        let mut caption = vec![format!(
            "{}. A cell is {cell}, and pale if it is mostly free.",
            sentences::headline(snapshot)
        )];
        caption.extend(sentences::fragmentation(snapshot).map(|it| format!("Fragmentation {it}.")));
        caption.extend(sentences::coarseness(snapshot));
        let caches = largest_caches(snapshot).into_iter();
        let rows = grid.rows.iter().map(|row| {
            let cells = row.cells.iter().map(letter).collect();
            let start = address(snapshot, row.range.start);
            (start, row.zones(snapshot), cells)
        });
        Self {
            session: moment.session,
            time: moment.time / 1000,
            caption,
            totals: kinds().map(|kind| bytes(snapshot.total(kind))).collect(),
            caches: caches.map(|it| (it.0.into(), bytes(it.1))).collect(),
            rows: rows.collect(),
        }
    }
}

/// `A` is the first kind, `B` the second. Lower case is mostly free, and a space is no memory.
fn letter(cell: &Cell) -> char {
    char::from(match *cell {
        Cell::Hole | Cell::Unknown => b' ',
        Cell::Free => b'A' + Kind::Free as u8,
        Cell::Dense(kind) => b'A' + kind as u8,
        Cell::Sparse(kind) => b'a' + kind as u8,
    })
}
