// SPDX-License-Identifier: MIT OR Apache-2.0

//! A flame graph, as an SVG file that zooms and searches in a browser.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph;
use rprof_analysis::Profile;

use crate::folded::{self, Stack, Stacks};
use crate::summary::{self, Summary};

/// The limit on frames, each of which takes about 200 bytes and three DOM nodes.
const MAX_FRAMES: usize = 25_000;

/// Writes the picture, with the books under its title. There must be a sample.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let summary = Summary::of(profile);
    let mut options = flamegraph::Options::default();
    options.title = summary::title(profile);
    let (label, books) = summary::books(profile, &summary);
    options.subtitle = Some(format!("{label}: {books}. Stacks: {}.", summary.stacks()));
    options.deterministic = true;
    let (stacks, counts) = folded::fold_profile(profile);
    let rows = Vec::from_iter(counts.into_iter().map(|(stack, count)| (stack, [count])));
    draw_stacks(out, options, &stacks, &rows)
}

/// Draws `rows`, each a stack and its counts. The last count is the stack's width; a differential
/// graph has the baseline's before it. A frame too narrow to draw is merged into its caller.
pub(crate) fn draw_stacks<const N: usize>(
    out: &mut dyn Write,
    mut options: flamegraph::Options<'_>,
    stacks: &Stacks,
    rows: &[(Stack, [u64; N])],
) -> io::Result<()> {
    let widths = || rows.iter().map(|&(stack, counts)| (stack, counts[N - 1]));
    let total = widths().map(|(_, width)| width).sum::<u64>() as f64;
    // inferno omits these frames too, but only after holding the text of all of them.
    let visible_samples = (total * options.min_width / 100.0) as u64;
    let pruning = stacks.prune(widths(), visible_samples, MAX_FRAMES);
    if pruning.min_samples > visible_samples {
        let min_samples = pruning.min_samples;
        // Processes share paths, so a path that is kept can still be narrow in one of them.
        options.min_width = (min_samples as f64 - 0.5) * 100.0 / total;
        options.title += &format!(" (frames with fewer than {min_samples} samples are not drawn)");
    }

    let mut merged = BTreeMap::new();
    for &(stack, counts) in rows {
        let sums = merged.entry(pruning.truncate(stack)).or_insert([0u64; N]);
        for (sum, count) in sums.iter_mut().zip(counts) {
            *sum = sum.saturating_add(count);
        }
    }
    let lines = merged.into_iter().map(|(stack, counts)| {
        let counts = counts.map(|count| count.to_string()).join(" ");
        format!("{} {counts}", stacks.text(stack))
    });
    let lines = Vec::from_iter(lines);
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
}
