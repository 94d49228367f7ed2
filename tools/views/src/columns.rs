// SPDX-License-Identifier: MIT OR Apache-2.0

//! Lays out a table for a terminal: numbers to the right, then names to the left.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

/// A longer name pushes the rest of its own row along, not every row's.
const WIDEST: usize = 48;

/// Writes rows of equal length, whose first `numbers` cells are aligned right.
pub(crate) fn write(out: &mut dyn Write, numbers: usize, rows: &[Vec<String>]) -> io::Result<()> {
    let width = |column: usize| {
        let widths = rows.iter().map(|row| row[column].width());
        widths.filter(|&width| width <= WIDEST).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(match column < numbers {
                true => ["  ", &padding, cell],
                false => ["  ", cell, &padding],
            });
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
