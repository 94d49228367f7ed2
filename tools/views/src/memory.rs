// SPDX-License-Identifier: MIT OR Apache-2.0

//! Views of a snapshot of physical memory, and the words and colours that they share.

pub(crate) mod film;
mod grid;
pub mod json;
pub mod picture;
pub mod report;
pub mod sentences;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rprof_analysis::memory::{Kind, Snapshot};

/// How a kind of page shows.
struct Look {
    /// Its key in JSON.
    key: &'static str,
    label: &'static str,
    letter: char,
    /// Red, green and blue, each one of the six levels that terminals have.
    colour: [u8; 3],
}

impl Look {
    /// Its colour, as levels of 255.
    fn rgb(&self) -> [u8; 3] {
        (self.colour).map(|level| [0, 95, 135, 175, 215, 255][usize::from(level)])
    }
}

/// What can be moved is cool in colour, and what cannot is warm.
fn look(kind: Kind) -> Look {
    let (key, label, letter, colour) = match kind {
        Kind::Free => ("free", "free", '.', [5, 5, 5]),
        Kind::PerCpuFree => ("per_cpu_free", "free on a CPU's list", 'C', [2, 3, 3]),
        Kind::File => ("file", "file cache", 'F', [0, 2, 4]),
        Kind::Shared => ("shared", "shared or tmpfs", 'T', [0, 4, 4]),
        Kind::Anonymous => ("anon", "anonymous", 'A', [1, 3, 0]),
        Kind::Huge => ("huge", "hugetlbfs", 'H', [2, 1, 4]),
        Kind::PageTable => ("page_table", "page tables", 'P', [5, 1, 4]),
        Kind::Other => ("other", "other kernel memory", 'K', [5, 3, 0]),
        Kind::Slab => ("slab", "slab", 'S', [4, 0, 0]),
        Kind::Reserved => ("reserved", "reserved", 'R', [1, 1, 1]),
        Kind::Hole => ("hole", "no memory", ' ', [5, 5, 5]),
    };
    Look {
        key,
        label,
        letter,
        colour,
    }
}

/// The kinds that memory can be.
fn kinds() -> impl Iterator<Item = Kind> {
    Kind::ALL.into_iter().filter(|&kind| kind != Kind::Hole)
}

/// `4 MiB`, `30.5 MiB`.
pub(crate) fn bytes(bytes: u128) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let unit = (bytes.max(1).ilog(1024) as usize).min(UNITS.len() - 1);
    let scale = 1 << (10 * unit);
    let decimals = usize::from(!bytes.is_multiple_of(scale));
    format!("{:.decimals$} {}", bytes as f64 / scale as f64, UNITS[unit])
}

fn size(snapshot: &Snapshot, pages: u64) -> String {
    bytes(u128::from(pages) * u128::from(snapshot.page_size))
}

fn address(snapshot: &Snapshot, page: u64) -> String {
    format!(
        "{:#010x}",
        u128::from(page) * u128::from(snapshot.page_size)
    )
}

/// The slab caches by name, largest first.
fn largest_caches(snapshot: &Snapshot) -> Vec<(&str, u64)> {
    let mut caches = Vec::from_iter(snapshot.slab_caches());
    caches.sort_by_key(|&(_, pages)| Reverse(pages));
    caches
}

/// The pages that a kind has gained.
fn growth(first: &Snapshot, last: &Snapshot, kind: Kind) -> i64 {
    last.total(kind) as i64 - first.total(kind) as i64
}

/// The pages that each slab cache which changed has gained, most first.
fn cache_growth<'a>(first: &'a Snapshot, last: &'a Snapshot) -> Vec<(&'a str, i64)> {
    let mut changes = BTreeMap::new();
    for (snapshot, sign) in [(first, -1), (last, 1)] {
        for (name, pages) in snapshot.slab_caches() {
            *changes.entry(name).or_default() += sign * pages as i64;
        }
    }
    let mut changes = Vec::from_iter(changes.into_iter().filter(|&(_, pages)| pages != 0));
    changes.sort_by_key(|&(_, pages)| Reverse(pages));
    changes
}

/// The seconds between two snapshots, unless the board restarted between them.
fn seconds_between(first: &Snapshot, last: &Snapshot) -> Option<f64> {
    Some(last.monotonic_time.checked_sub(first.monotonic_time)? as f64 / 1e9)
}
