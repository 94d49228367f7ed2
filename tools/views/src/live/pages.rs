// SPDX-License-Identifier: MIT OR Apache-2.0

//! The pages that are text to scroll through: memory, the books, and the keys.

use anstream::adapter::WinconBytes;
use rprof_analysis::Profile;
use rprof_analysis::memory::History;
use unicode_width::UnicodeWidthStr;

use super::line::{BOLD, Line, PLAIN};
use crate::{memory, report};

/// The lines of a memory report down to the end of its legend, but for the map's own.
const AROUND_THE_MAP: usize = 16;

const KEYS: [(&str, &str); 12] = [
    ("1-6, Tab", "Choose a page"),
    ("↑ ↓, j k", "Move; also PgUp, PgDn, Home and End"),
    (
        "Enter, →",
        "Open a function's callers and callees, or a process's functions",
    ),
    ("Esc, ←", "Go back, or clear the filter"),
    ("/", "Filter the rows by name or file"),
    ("s", "Sort by the next column"),
    ("a", "Show all the time so far, or the last seconds again"),
    ("Space, p", "Pause the sampling, or go on"),
    ("r", "Reset: forget all samples so far"),
    ("w", "Write all samples so far to a recording"),
    ("?, h", "Show these keys"),
    ("q, Ctrl-C", "Quit"),
];

const TERMS: &str = "Self is the share of all samples in which a function was running. Total also \
    counts those in which it had called another. 100% is all CPUs together, idle time included.";

pub(super) fn help(width: usize) -> Vec<Line> {
    let key = |(key, effect)| Line::new(BOLD, format!(" {key:<11}")).with(PLAIN, effect);
    let keys = KEYS.into_iter().map(key).chain([Line::default()]);
    keys.chain(wrapped(TERMS, width)).collect()
}

/// What a report says besides its tables.
pub(super) fn books(profile: &Profile) -> String {
    let layout = report::Layout {
        limit: 10,
        ..report::Layout::default()
    };
    let mut text = Vec::new();
    report::write(&mut text, profile, &layout).expect("memory can be written to");
    String::from_utf8_lossy(&text).into()
}

/// The report of `rprof maps`, with a map that leaves room for its legend.
pub(super) fn memory(history: &History, height: usize) -> Vec<Line> {
    let rows = height.saturating_sub(AROUND_THE_MAP).max(8) as u64;
    let mut text = Vec::new();
    memory::report::write_within(&mut text, history, None, true, rows)
        .expect("memory can be written to");
    let line = |bytes: &[u8]| {
        let mut parser = WinconBytes::new();
        let pieces = parser.extract_next(bytes);
        pieces.fold(Line::new(PLAIN, " "), |line, (style, text)| {
            line.with(style, text)
        })
    };
    text.split(|&byte| byte == b'\n').map(line).collect()
}

/// `text`, with its long lines broken at spaces.
pub(super) fn wrapped(text: &str, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for paragraph in text.lines() {
        let mut line = String::from(" ");
        for word in paragraph.split_inclusive(' ') {
            if line.width() + word.width() > width && !line.trim().is_empty() {
                lines.push(Line::new(PLAIN, std::mem::replace(&mut line, " ".into())));
            }
            line += word;
        }
        lines.push(Line::new(PLAIN, line));
    }
    lines
}
