// SPDX-License-Identifier: MIT OR Apache-2.0

//! A snapshot as an SVG picture: the map, its legend, and the ranges closest to a wanted block.

use std::io::{self, Write};
use std::ops::Range;

use quick_xml::escape::escape;
use rprof_analysis::memory::want::Answer;
use rprof_analysis::memory::{History, Kind, Snapshot, overlap};

use super::grid::{Cell, Grid};
use super::{address, kinds, look, sentences, size};
use crate::wording::share;

const COLUMNS: u64 = 256;
const ROWS: u64 = 80;
const CELL_WIDTH: u64 = 4;
const ROW_HEIGHT: u64 = 9;
const LINE_HEIGHT: u64 = 19;
const MARGIN: u64 = 20;
/// Addresses stand to the left of the map, and zones' names to its right.
const MAP_LEFT: u64 = 124;
const WIDTH: u64 = MAP_LEFT + COLUMNS * CELL_WIDTH + 110;
/// Where the second and third columns of the legend start.
const LEGEND: [u64; 2] = [MAP_LEFT + 380, MAP_LEFT + 720];
const CACHES: usize = 9;

const FREE: &str = r##"fill="#eeeeee""##;
const UNKNOWN: &str = r#"fill="url(#missing)""#;
const CMA: &str = r#"fill="url(#cma)""#;
const CLOSEST: &str = r#"fill="none" stroke="black" stroke-width="2""#;
const PATTERNS: &str = r##"<defs>
<pattern id="cma" width="6" height="6" patternUnits="userSpaceOnUse"><path d="M0 6L6 0" stroke="#303070" stroke-width="0.7"/></pattern>
<pattern id="missing" width="6" height="6" patternUnits="userSpaceOnUse"><path d="M0 0h3v6h3v-3h-6z"/></pattern>
</defs>"##;

/// Writes the picture.
pub fn write(
    out: &mut dyn Write,
    history: &History,
    answer: Option<&Answer<'_>>,
) -> io::Result<()> {
    let snapshot = &history.last;
    let mut picture = Picture {
        snapshot,
        body: String::new(),
        y: MARGIN,
    };
    let title = format!("Physical memory: {}", sentences::headline(snapshot));
    picture.line(r#"font-size="18" font-weight="bold""#, &title);
    picture.y += 6;
    if let Some(index) = sentences::fragmentation(snapshot) {
        picture.line("", &format!("Fragmentation {index}"));
    }
    for note in sentences::notes(history) {
        picture.line(r##"fill="#b00000""##, &note);
    }
    for line in answer
        .iter()
        .flat_map(|it| sentences::verdict(snapshot, it))
    {
        picture.line("", &line);
    }
    let closest = answer.iter().flat_map(|answer| &answer.closest);
    let closest: Vec<_> = closest.map(|candidate| &candidate.range).collect();
    let grid = Grid::new(snapshot, COLUMNS, ROWS);
    picture.map(&grid, &closest);
    picture.legend(&grid, !closest.is_empty());

    let (height, body) = (picture.y + MARGIN, picture.body);
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="DejaVu Sans, Verdana, sans-serif" font-size="13">
{PATTERNS}
<rect width="100%" height="100%" fill="white"/>
{body}</svg>"#
    )
}

/// The attributes that paint a cell, and what they mean.
fn paint(cell: Cell) -> Option<(String, String)> {
    let fill = |kind| {
        let [red, green, blue] = look(kind).rgb();
        format!(r#"fill="rgb({red},{green},{blue})""#)
    };
    Some(match cell {
        Cell::Hole => return None,
        Cell::Unknown => (UNKNOWN.into(), "missing from the snapshot".into()),
        Cell::Free => (FREE.into(), "free".into()),
        Cell::Dense(kind) => (fill(kind), look(kind).label.into()),
        Cell::Sparse(kind) => (
            fill(kind) + r#" fill-opacity="0.45""#,
            format!("mostly free, some {}", look(kind).label),
        ),
    })
}

struct Picture<'a> {
    snapshot: &'a Snapshot,
    body: String,
    /// The top of what comes next.
    y: u64,
}

impl Picture<'_> {
    fn text(&mut self, x: u64, y: u64, attributes: &str, text: &str) {
        let text = escape(text);
        self.body += &format!("<text x=\"{x}\" y=\"{y}\" {attributes}>{text}</text>\n");
    }

    fn line(&mut self, attributes: &str, text: &str) {
        self.text(MARGIN, self.y + 13, attributes, text);
        self.y += LINE_HEIGHT;
    }

    fn rectangle(&mut self, x: u64, [width, height]: [u64; 2], paint: &str, title: &str) {
        let (y, title) = (self.y, escape(title));
        self.body += &format!(
            "<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" {paint}>\
             <title>{title}</title></rect>\n"
        );
    }

    /// Paints some cells of the current row.
    fn cells(&mut self, columns: Range<u64>, paint: &str, title: &str) {
        let x = MAP_LEFT + columns.start * CELL_WIDTH;
        let width = (columns.end - columns.start) * CELL_WIDTH;
        self.rectangle(x, [width, ROW_HEIGHT - 1], paint, title);
    }

    fn map(&mut self, grid: &Grid, closest: &[&Range<u64>]) {
        let (snapshot, small) = (self.snapshot, r##"font-size="10" fill="#444444""##);
        self.y += LINE_HEIGHT / 2;
        let mut since_label = 0;
        for row in &grid.rows {
            if row.after_gap {
                self.y += ROW_HEIGHT;
                since_label = 0;
            }
            if since_label % 4 == 0 {
                let style = format!(r#"{small} text-anchor="end""#);
                self.text(
                    MAP_LEFT - 6,
                    self.y + 8,
                    &style,
                    &address(snapshot, row.range.start),
                );
            }
            since_label += 1;
            let zones = row.zones(snapshot);
            if !zones.is_empty() {
                self.text(
                    MAP_LEFT + COLUMNS * CELL_WIDTH + 6,
                    self.y + 8,
                    small,
                    &zones,
                );
            }

            let mut column = 0;
            for run in row.cells.chunk_by(|one, other| one == other) {
                let start = address(snapshot, row.range.start + column * grid.cell_pages);
                let end = column + run.len() as u64;
                if let Some((paint, meaning)) = paint(run[0]) {
                    self.cells(column..end, &paint, &format!("{start}: {meaning}"));
                }
                column = end;
            }
            for columns in grid.cma(snapshot, row) {
                self.cells(
                    columns,
                    &format!(r#"{CMA} pointer-events="none""#),
                    "CMA area",
                );
            }
            for range in closest.iter().filter(|it| overlap(it, &row.range) > 0) {
                self.cells(
                    grid.columns(row, range),
                    CLOSEST,
                    "closest to the wanted block",
                );
            }
            self.y += ROW_HEIGHT;
        }
        self.y += LINE_HEIGHT;
    }

    /// One line of the legend: a swatch, a name, and figures aligned right.
    fn key(&mut self, x: u64, paint: Option<&str>, name: &str, figures: &[String]) {
        if let Some(paint) = paint {
            self.rectangle(x, [18, 13], paint, name);
        }
        self.text(x + paint.map_or(0, |_| 26), self.y + 11, "", name);
        for (right, figure) in [260, 325].into_iter().zip(figures) {
            self.text(x + right, self.y + 11, r#"text-anchor="end""#, figure);
        }
        self.y += LINE_HEIGHT;
    }

    fn legend(&mut self, grid: &Grid, has_closest: bool) {
        let (snapshot, top) = (self.snapshot, self.y);
        let swatch = |cell| paint(cell).map(|(paint, _)| paint);
        for kind in kinds() {
            let cell = match kind {
                Kind::Free => Cell::Free,
                kind => Cell::Dense(kind),
            };
            let pages = snapshot.total(kind);
            let figures = [size(snapshot, pages), share(pages, snapshot.pages())];
            self.key(
                MAP_LEFT,
                swatch(cell).as_deref(),
                look(kind).label,
                &figures,
            );
        }
        let bottom = std::mem::replace(&mut self.y, top);

        self.text(
            LEGEND[0],
            top + 11,
            r#"font-weight="bold""#,
            "Largest slab caches",
        );
        self.y += LINE_HEIGHT;
        for (name, pages) in super::largest_caches(snapshot).into_iter().take(CACHES) {
            let mut short: String = name.chars().take(24).collect();
            short.extend((short.len() < name.len()).then_some('…'));
            self.key(LEGEND[0], None, &short, &[size(snapshot, pages)]);
        }

        self.y = top;
        let [cell, row] = [1, COLUMNS].map(|cells| size(snapshot, cells * grid.cell_pages));
        self.key(
            LEGEND[1],
            None,
            &format!("A cell is {cell}, and a row {row}."),
            &[],
        );
        let pale = swatch(Cell::Sparse(Kind::Slab));
        let marks = [
            (
                true,
                pale.as_deref(),
                "pale: mostly free, with some of that kind",
            ),
            (!snapshot.cma.is_empty(), Some(CMA), "CMA area"),
            (has_closest, Some(CLOSEST), "closest to the wanted block"),
            (
                !snapshot.is_whole(),
                Some(UNKNOWN),
                "missing from the snapshot",
            ),
        ];
        for (_, paint, meaning) in marks.into_iter().filter(|mark| mark.0) {
            self.key(LEGEND[1], paint, meaning, &[]);
        }
        self.y = bottom;
    }
}
