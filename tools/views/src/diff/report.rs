// SPDX-License-Identifier: MIT OR Apache-2.0

//! A comparison as text, and as JSON.

use std::io::{self, Write};

use serde_json::json;

use super::{Basis, Change, Comparison, SIDES, Time, Verdict};
use crate::abbreviation::{MAX_NAME_WIDTH, abbreviate};
use crate::columns;
use crate::summary::{self, Summary};
use crate::unit::Unit;
use crate::wording::number;

/// Returns one line with the change of the total and its basis.
fn format_headline(comparison: &Comparison<'_>) -> String {
    let Some(weights) = comparison.weights else {
        return "Comparing shares of samples, which do not show a change of the total".into();
    };
    let (busy, unit) = (&comparison.busy, Unit::of(comparison.profiles[0]));
    let amounts = [0, 1].map(|side| busy.samples[side] as f64 * weights[side]);
    let (quantity, [before, after]) = match unit.nanoseconds() {
        Some(_) => ("CPU time", amounts.map(|ns| format!("{:.3} s", ns / 1e9))),
        None => (
            &*unit.name,
            amounts.map(|count| number(count.round() as u64)),
        ),
    };
    let basis = match comparison.basis {
        Basis::PerSecond => "per second",
        Basis::PerRun => "per run",
        Basis::Absolute | Basis::Shares => "in total",
    };
    let verdict = match busy.verdict {
        Verdict::Noise => "No clear change",
        _ if busy.is_growth() => "Slower",
        _ => "Faster",
    };
    let (change, uncertainty) = (format_points(busy.change), busy.uncertainty);
    format!(
        "{verdict}: {change}% {quantity} {basis}, from {before} to {after} (± {uncertainty:.1}%)"
    )
}

fn format_points(points: f64) -> String {
    format!("{points:+.1}").replace("-0.0", "+0.0")
}

/// Writes the change of the total, the books of both profiles, and the `rows` largest changes.
pub fn write(out: &mut dyn Write, comparison: &Comparison<'_>, rows: usize) -> io::Result<()> {
    writeln!(out, "{}\n", format_headline(comparison))?;
    for (profile, mut label) in comparison.profiles.into_iter().zip(["Before", "After"]) {
        let summary = Summary::of(profile);
        let mut lines: Vec<_> = profile.sessions.iter().map(summary::headline).collect();
        lines.push(summary.ticks());
        lines.extend(Unit::of(profile).spell(summary.busy()));
        for line in lines {
            writeln!(out, "{:<8} {line}", std::mem::take(&mut label))?;
        }
    }

    let heading = match comparison.time {
        Time::Own => "Function (self)",
        Time::Total => "Function (total)",
    };
    let headings = ["Before", "After", "Change", "Verdict", heading, "File"];
    let mut table = vec![headings.map(String::from).to_vec()];
    table.push(row(&comparison.busy, "[all busy time]", ""));
    let functions = comparison.functions.iter();
    let mut functions = functions
        .map(|function| (function, function.change(comparison.time)))
        .filter(|(_, change)| change.samples != [0; 2]);
    let shown = functions.by_ref().take(rows);
    table.extend(shown.map(|(it, change)| row(change, it.name, it.object)));
    let (noise, real): (Vec<_>, Vec<_>) = functions.partition(|it| it.1.verdict == Verdict::Noise);
    for (rest, word) in [(real, "changed"), (noise, "noise")] {
        let more = format!("({} more)", number(rest.len() as u64));
        let cells = ["", "", "", word, &more, ""].map(String::from);
        table.extend((!rest.is_empty()).then(|| cells.into()));
    }
    writeln!(out)?;
    columns::write(out, 3, &table)?;

    let basis = match comparison.basis {
        Basis::Shares => "If one function's share grows, the others' shrink.",
        Basis::Absolute => "100% is all busy time of the first recording.",
        Basis::PerRun => "100% is the first recording's busy time per run.",
        Basis::PerSecond => "100% is the first recording's busy time per second.",
    };
    let resolution = comparison.resolution();
    writeln!(
        out,
        "\n{basis}\nSampling noise and unobserved ticks can hide a change of up to {resolution:.1} points."
    )
}

fn row(change: &Change, name: &str, object: &str) -> Vec<String> {
    let verdict = match change.verdict {
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::Larger => "larger",
        Verdict::Smaller => "smaller",
        Verdict::Noise => "noise",
    };
    let [before, after] = change.percent.map(|percent| format!("{percent:.1}%"));
    let words = [verdict, &abbreviate(name, MAX_NAME_WIDTH), object].map(String::from);
    [[before, after, format_points(change.change)], words].concat()
}

/// Writes the whole comparison as JSON.
pub fn write_json(out: &mut dyn Write, comparison: &Comparison<'_>) -> io::Result<()> {
    let mut report = json!({
        "event": Unit::of(comparison.profiles[0]).name,
        "basis": comparison.basis, "resolution": comparison.resolution(),
        "busy": comparison.busy, "functions": comparison.functions,
    });
    for (side, profile) in SIDES.into_iter().zip(comparison.profiles) {
        report[side] = json!({
            "samples": crate::json::books(&profile.books()),
            "duration_ns": profile.get_selected_duration(),
        });
    }
    crate::json::write_pretty(out, &report)
}
