// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof diff`: what got slower and faster from one recording to another.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{panic, slice, thread};

use anyhow::{Result, anyhow, ensure};
use rprof_analysis::{Options, Profile};
use rprof_views::diff::{Basis, Comparison, SIDES, Time, flame, report};
use rprof_views::notes::notes;
use rprof_views::summary::Summary;
use rprof_views::totals::Totals;

use crate::reading::{Choices, warn};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof diff old.rprof new.rprof
  rprof diff old.rprof new.rprof --svg -o change.svg
  rprof diff old.rprof new.rprof --fail-above 5")]
pub(crate) struct Arguments {
    /// The recording to compare with
    before: PathBuf,
    /// The recording of the change
    after: PathBuf,
    /// Compare all CPU time: the default for runs of a command
    #[arg(long, group = "basis")]
    absolute: bool,
    /// Compare CPU time per second: the default for a running system
    #[arg(long, group = "basis")]
    per_second: bool,
    /// Compare each function's share of the samples, whatever the total
    #[arg(long, group = "basis")]
    shares: bool,
    /// Exit with 1 if a function, or all busy time, grew by more than noise and by more than this
    /// percentage of the first recording's CPU time
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// Compare this time of each function
    #[arg(long, value_name = "TIME", ignore_case = true, default_value = "self")]
    sort: Sort,
    /// Show this many functions; 0 for all
    #[arg(short = 'n', long, value_name = "ROWS", default_value_t = 20)]
    top: usize,
    /// Print every function as JSON
    #[arg(long, conflicts_with = "top")]
    json: bool,
    /// Draw a differential flame graph
    #[arg(long, conflicts_with_all = ["json", "top"])]
    svg: bool,
    #[command(flatten)]
    choices: Choices,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sort {
    #[value(name = "self")]
    Own,
    Total,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let profiles = profiles(arguments)?;
    let basis = match arguments {
        Arguments { absolute: true, .. } => Basis::Absolute,
        Arguments {
            per_second: true, ..
        } => Basis::PerSecond,
        Arguments { shares: true, .. } => Basis::Shares,
        _ => {
            let (basis, warning) = Basis::choose(profiles.each_ref());
            warning.as_deref().inspect(|warning| warn(warning));
            basis
        }
    };
    let time = match arguments.sort {
        Sort::Own => Time::Own,
        Sort::Total => Time::Total,
    };
    let comparison =
        Comparison::of(profiles.each_ref(), basis, time).map_err(|problem| anyhow!(problem))?;
    let summaries = profiles.each_ref().map(Summary::of);
    ensure!(
        !arguments.svg || summaries[1].busy() > 0,
        "the `after` recording is all idle, so there is nothing to draw"
    );
    for ((side, profile), summary) in SIDES.iter().zip(&profiles).zip(&summaries) {
        for note in notes(profile, summary, &Totals::new(profile)) {
            warn(&format!("{side}: {note}"));
        }
    }

    arguments.choices.write(|out| match arguments {
        Arguments { json: true, .. } => report::write_json(out, &comparison),
        Arguments { svg: true, .. } => flame::write(out, &comparison),
        Arguments { top: 0, .. } => report::write(out, &comparison, usize::MAX),
        Arguments { top, .. } => report::write(out, &comparison, *top),
    })?;
    let limit = arguments.fail_above;
    Ok(limit.map_or(ExitCode::SUCCESS, |limit| gate(&comparison, limit)))
}

/// Reads both recordings at once.
fn profiles(arguments: &Arguments) -> Result<[Profile; 2]> {
    let (before, after) = (&arguments.before, &arguments.after);
    ensure!(
        before != after || before != Path::new("-"),
        "only one of the recordings can be standard input"
    );
    let read = |file| (arguments.choices).profile(slice::from_ref(file), Options::default());
    thread::scope(|scope| {
        let first = scope.spawn(|| read(before));
        let second = read(after);
        let first = first.join().unwrap_or_else(|it| panic::resume_unwind(it));
        Ok([first?, second?])
    })
}

fn gate(comparison: &Comparison<'_>, limit: f64) -> ExitCode {
    let regressions = comparison.regressions(limit);
    for (name, change) in &regressions {
        let ([before, after], points) = (change.percent, change.change);
        warn(&format!(
            "{name} grew from {before:.1}% to {after:.1}%: by {points:.1} points, more than {limit}"
        ));
    }
    if !regressions.is_empty() {
        return ExitCode::FAILURE;
    }
    let resolution = comparison.resolution();
    if resolution > limit {
        warn(&format!(
            "passed, but noise could hide a growth of {resolution:.1} points: record for longer"
        ));
    }
    ExitCode::SUCCESS
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a percentage, such as 5 or 0.5%")
}
