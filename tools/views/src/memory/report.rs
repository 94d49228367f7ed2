// SPDX-License-Identifier: MIT OR Apache-2.0

//! A snapshot as text: its map, its totals, what grew, its peaks, and what pins a wanted block.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::iter;

use anstyle::{Ansi256Color, Style};
use rprof_analysis::memory::want::Answer;
use rprof_analysis::memory::{History, Kind, Maximum, Peaks, Snapshot};

use super::grid::{Cell, Grid};
use super::{address, kinds, look, sentences, size};
use crate::columns;
use crate::wording::{counted, number, share};

const COLUMNS: u64 = 64;
const ROWS: u64 = 32;
const CACHES: usize = 10;
const PINS: usize = 3;

/// Writes the report, with a terminal's colours if `coloured`.
pub fn write(
    out: &mut dyn Write,
    history: &History,
    answer: Option<&Answer<'_>>,
    coloured: bool,
) -> io::Result<()> {
    write_within(out, history, answer, coloured, ROWS)
}

/// The same, with a map of at most `rows` rows.
pub(crate) fn write_within(
    out: &mut dyn Write,
    history: &History,
    answer: Option<&Answer<'_>>,
    coloured: bool,
    rows: u64,
) -> io::Result<()> {
    let mut report = Report {
        out,
        snapshot: &history.last,
        coloured,
    };
    report.header(history)?;
    report.map(rows)?;
    report.totals()?;
    report.caches()?;
    report.free_blocks()?;
    if let Some(first) = &history.first {
        report.growth(first, history.count)?;
        if let Some(peaks) = &history.peaks {
            report.write_peaks(first, peaks)?;
        }
    }
    answer.map_or(Ok(()), |answer| report.answer(answer))
}

/// The kinds that are on no free list.
fn list_allocated_kinds() -> impl Iterator<Item = Kind> {
    kinds().filter(|kind| !matches!(kind, Kind::Free | Kind::PerCpuFree))
}

/// The page counts of one kind or slab cache.
struct PeakRow<'a> {
    name: &'a str,
    /// In the first and the last snapshot.
    endpoints: [u64; 2],
    maximum: Maximum,
}

impl PeakRow<'_> {
    /// Returns the pages by which the maximum exceeds both endpoints.
    fn get_excess(&self) -> u64 {
        let [first, last] = self.endpoints;
        self.maximum.pages.saturating_sub(first.max(last))
    }
}

struct Report<'a> {
    out: &'a mut dyn Write,
    snapshot: &'a Snapshot,
    coloured: bool,
}

impl Report<'_> {
    fn header(&mut self, history: &History) -> io::Result<()> {
        let snapshot = self.snapshot;
        writeln!(self.out, "Memory         {}", sentences::headline(snapshot))?;
        if let Some(index) = sentences::fragmentation(snapshot) {
            writeln!(self.out, "Fragmentation  {index}")?;
        }
        let notes = sentences::notes(history);
        notes
            .iter()
            .try_for_each(|note| writeln!(self.out, "{note}"))
    }

    /// The characters of `count` cells that are alike.
    fn cells(&self, cell: Cell, count: usize) -> String {
        let colour = |kind| {
            let [red, green, blue] = look(kind).colour;
            Ansi256Color(16 + 36 * red + 6 * green + blue)
        };
        let (letter, style) = match cell {
            Cell::Hole => (' ', Style::new()),
            Cell::Unknown => ('?', Style::new().bold()),
            Cell::Free => ('.', Style::new().dimmed()),
            Cell::Sparse(kind) => (
                look(kind).letter.to_ascii_lowercase(),
                colour(kind).on_default(),
            ),
            Cell::Dense(kind) => {
                let is_dark = matches!(kind, Kind::Slab | Kind::Reserved);
                let ink = Ansi256Color(if is_dark { 231 } else { 16 });
                (look(kind).letter, ink.on(colour(kind)))
            }
        };
        let style = if self.coloured { style } else { Style::new() };
        format!("{style}{}{style:#}", letter.to_string().repeat(count))
    }

    fn map(&mut self, rows: u64) -> io::Result<()> {
        let (snapshot, grid) = (self.snapshot, Grid::new(self.snapshot, COLUMNS, rows));
        let Some(last) = grid.rows.last() else {
            return Ok(());
        };
        let width = address(snapshot, last.range.start).len();
        writeln!(self.out)?;
        for row in &grid.rows {
            if row.after_gap {
                writeln!(self.out, "  {:>width$}", ":")?;
            }
            let runs = row.cells.chunk_by(|one, other| one == other);
            let cells: String = runs.map(|run| self.cells(run[0], run.len())).collect();
            let (start, mut zones) = (address(snapshot, row.range.start), row.zones(snapshot));
            let mut cma = grid.cma(snapshot, row);
            if cma.first() == Some(&(0..COLUMNS)) {
                zones.insert_str(0, "CMA ");
                cma.clear();
            }
            let line = format!("  {start:>width$} |{cells}| {zones}");
            writeln!(self.out, "{}", line.trim_end())?;

            let mut marks = String::new();
            for run in cma {
                marks.extend((marks.len() as u64..run.end).map(|column| {
                    match column < run.start {
                        true => ' ',
                        false => '^',
                    }
                }));
            }
            if !marks.is_empty() {
                let columns = COLUMNS as usize;
                writeln!(self.out, "  {:width$}  {marks:columns$}  CMA", "")?;
            }
        }
        let unknown = match snapshot.is_whole() {
            true => "",
            false => "; ? is missing",
        };
        writeln!(
            self.out,
            "  A character is {}, and shows its main use: in lower case if it is mostly free{unknown}.",
            size(snapshot, grid.cell_pages),
        )
    }

    fn table<const N: usize>(
        &mut self,
        numbers: usize,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let rows = iter::once(headings.map(String::from)).chain(rows);
        let table: Vec<_> = rows.map(Vec::from).collect();
        if table.len() == 1 {
            return Ok(());
        }
        writeln!(self.out)?;
        columns::write(self.out, numbers, &table)
    }

    fn amount(&self, pages: u64, whole: u64, name: String) -> [String; 4] {
        [
            size(self.snapshot, pages),
            share(pages, whole),
            number(pages),
            name,
        ]
    }

    /// This is the map's legend too.
    fn totals(&mut self) -> io::Result<()> {
        let snapshot = self.snapshot;
        let rows = kinds().map(|kind| {
            let cell = match kind {
                Kind::Free => Cell::Free,
                kind => Cell::Dense(kind),
            };
            let name = format!("{} {}", self.cells(cell, 1), look(kind).label);
            self.amount(snapshot.total(kind), snapshot.pages(), name)
        });
        self.table(3, ["Size", "Share", "Pages", "Kind"], Vec::from_iter(rows))
    }

    fn caches(&mut self) -> io::Result<()> {
        let caches = super::largest_caches(self.snapshot);
        let sum = |caches: &[(&str, u64)]| caches.iter().map(|cache| cache.1).sum();
        let (whole, (shown, rest)) = (sum(&caches), caches.split_at(CACHES.min(caches.len())));
        let shown = shown.iter();
        let mut rows =
            Vec::from_iter(shown.map(|&(name, pages)| self.amount(pages, whole, name.into())));
        if !rest.is_empty() {
            let label = format!("({} more)", number(rest.len() as u64));
            rows.push(self.amount(sum(rest), whole, label));
        }
        self.table(3, ["Size", "Share", "Pages", "Slab cache"], rows)
    }

    fn free_blocks(&mut self) -> io::Result<()> {
        let snapshot = self.snapshot;
        let orders = snapshot
            .free_blocks()
            .into_iter()
            .zip(snapshot.fragmentation());
        let rows = orders.enumerate().map(|(order, (count, index))| {
            let [block, all] = [1, count].map(|blocks| size(snapshot, blocks << order));
            [
                order.to_string(),
                block,
                number(count),
                all,
                format!("{index:.3}"),
            ]
        });
        self.table(
            5,
            ["Order", "Block", "Free", "In all", "Fragmentation"],
            rows,
        )
    }

    fn growth(&mut self, first: &Snapshot, count: usize) -> io::Result<()> {
        let last = self.snapshot;
        let time = super::seconds_between(first, last);
        let time = time.map_or(String::new(), |seconds| format!(", in {seconds:.1} s"));
        let growth = |kind| super::growth(first, last, kind);
        let mut changes = Vec::from_iter(list_allocated_kinds().map(|kind| (kind, growth(kind))));
        changes.sort_by_key(|&(_, pages)| -pages);
        // Pages move between the two free lists without being used.
        changes.push((Kind::Free, growth(Kind::Free) + growth(Kind::PerCpuFree)));
        changes.retain(|&(_, pages)| pages != 0);
        let mut caches = super::cache_growth(first, last);
        caches.retain(|&(_, pages)| pages > 0);
        let what = match changes.is_empty() && caches.is_empty() {
            true => "Nothing grew",
            false => "What grew",
        };
        writeln!(
            self.out,
            "\n{what} since the first of {count} snapshots{time}."
        )?;

        let row = |name: &str, pages: i64| {
            let (sign, pages) = (if pages < 0 { '-' } else { '+' }, pages.unsigned_abs());
            let [size, pages] = [size(last, pages), number(pages)].map(|it| format!("{sign}{it}"));
            [size, pages, name.into()]
        };
        let rows = changes
            .iter()
            .map(|&(kind, pages)| row(look(kind).label, pages));
        self.table(2, ["Change", "Pages", "Kind"], rows)?;
        let rows = caches.iter().map(|&(name, pages)| row(name, pages));
        self.table(2, ["Change", "Pages", "Slab cache"], rows.take(CACHES))
    }

    /// Writes the peak of used memory, then the kinds and caches that peaked between `first` and
    /// the last snapshot.
    fn write_peaks(&mut self, first: &Snapshot, peaks: &Peaks) -> io::Result<()> {
        let last = self.snapshot;
        let seconds = peaks.used.time.as_secs_f64();
        writeln!(
            self.out,
            "\nIn use, without the file cache: {} at first, {} at the peak ({seconds:.1} s), {} at last.",
            size(last, first.count_used_pages()),
            size(last, peaks.used.pages),
            size(last, last.count_used_pages()),
        )?;

        let rows = list_allocated_kinds().map(|kind| PeakRow {
            name: look(kind).label,
            endpoints: [first.total(kind), last.total(kind)],
            maximum: peaks.kinds[kind as usize],
        });
        self.write_peak_table("Kind", rows)?;
        let caches = [first.slab_caches(), last.slab_caches()];
        let rows = peaks.slab_caches.iter().map(|(name, &maximum)| PeakRow {
            name,
            endpoints: (caches.each_ref()).map(|it| it.get(name.as_str()).copied().unwrap_or(0)),
            maximum,
        });
        self.write_peak_table("Slab cache", rows)
    }

    /// Writes the `rows` that have the greatest excess, if any has one.
    fn write_peak_table<'n>(
        &mut self,
        heading: &str,
        rows: impl Iterator<Item = PeakRow<'n>>,
    ) -> io::Result<()> {
        let snapshot = self.snapshot;
        let mut rows = Vec::from_iter(rows.filter(|row| row.get_excess() > 0));
        rows.sort_by_key(|row| Reverse(row.get_excess()));
        let rows = rows.iter().take(CACHES).map(|row| {
            let [first, last] = row.endpoints.map(|pages| size(snapshot, pages));
            let peak = size(snapshot, row.maximum.pages);
            let time = format!("{:.1} s", row.maximum.time.as_secs_f64());
            [first, peak, last, time, row.name.into()]
        });
        self.table(4, ["First", "Peak", "Last", "Peak at", heading], rows)
    }

    fn answer(&mut self, answer: &Answer<'_>) -> io::Result<()> {
        let snapshot = self.snapshot;
        writeln!(
            self.out,
            "\n{}",
            sentences::verdict(snapshot, answer).join("\n")
        )?;
        let rows = answer.closest.iter().map(|candidate| {
            let pins = candidate.pins.iter().take(PINS);
            let mut pins = Vec::from_iter(pins.map(|(owner, pages)| {
                format!("{} {}", size(snapshot, *pages), sentences::owner(owner))
            }));
            if let rest @ 1.. = candidate.pins.len().saturating_sub(PINS) {
                pins.push(counted(rest as u64, "other"));
            }
            let start = address(snapshot, candidate.range.start);
            [start, size(snapshot, candidate.used), pins.join("; ")]
        });
        let used = match snapshot.coarseness {
            0 => "In use",
            _ => "In use, at most",
        };
        self.table(2, ["Closest at", used, "Pinned by"], rows)
    }
}
