// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof export`: a profile in a format that other tools read.

use anyhow::{Result, anyhow, ensure};
use rprof_analysis::{Addresses, Options, Profile};
use rprof_views::gmon::{Gmon, Refusal};
use rprof_views::summary::{self, Summary};
use rprof_views::totals::Totals;
use rprof_views::{callgrind, firefox, flame, folded, notes, pprof, speedscope};

use crate::reading::{Reading, warn};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof export run.rprof --format svg -o run.svg
  rprof export run.rprof --format pprof -o run.pb.gz && go tool pprof -http : run.pb.gz
  rprof export run.rprof --format firefox -o run.json
  rprof export calls.rprof --format gmon -o gmon.out && gprof app gmon.out
  rprof export run.rprof --format folded --mode user,kernel | grep malloc")]
pub(crate) struct Arguments {
    /// What to write
    #[arg(short, long, ignore_case = true)]
    format: Format,
    /// The program or library that gmon describes [default: the one with main]
    #[arg(long, value_name = "NAME")]
    file: Option<String>,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each stack: process;outermost;...;leaf COUNT
    Folded,
    /// A flame graph for a browser
    Svg,
    /// For pprof and continuous profilers, with source lines
    Pprof,
    /// For profiler.firefox.com: threads and counters on a timeline
    Firefox,
    /// For speedscope: each thread's stacks, in time order
    Speedscope,
    /// For KCachegrind and callgrind_annotate, with source lines
    Callgrind,
    /// For gprof: the calls and time of one program or library
    Gmon,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let format = arguments.format;
    ensure!(
        !matches!(format, Format::Pprof | Format::Gmon) || !arguments.reading.writes_to_terminal(),
        "this format is not text: name a file with -o, or use a pipe"
    );
    ensure!(
        format == Format::Gmon || arguments.file.is_none(),
        "--file is only for --format gmon"
    );
    let profile = arguments.reading.profile(Options {
        lines: matches!(format, Format::Pprof | Format::Callgrind),
        timeline: matches!(format, Format::Firefox | Format::Speedscope),
        addresses: match format {
            Format::Gmon => Addresses::All,
            _ => Addresses::None,
        },
        ..Options::default()
    })?;
    ensure!(
        !matches!(format, Format::Svg | Format::Firefox | Format::Speedscope)
            || !profile.samples.is_empty(),
        "there are no samples to draw: `rprof report` shows what became of the ticks"
    );

    // Not every format has a place for what is missing.
    let summary = Summary::of(&profile);
    if [
        summary.books.missed,
        summary.books.throttled,
        summary.books.lost,
    ] != [0; 3]
    {
        let (label, books) = summary::books(&profile, &summary);
        warn(&format!("{}: {books}", label.to_lowercase()));
    }
    if format != Format::Gmon {
        warn_of_omissions(&profile);
    }
    for note in notes::notes(&profile, &summary, &Totals::new(&profile)) {
        warn(&note);
    }
    if format == Format::Speedscope && !speedscope::keeps_order(&profile) {
        warn(&format!(
            "speedscope cannot hold more than {} samples in time order, so equal stacks are \
             counted together: choose fewer with --time, or use --format firefox",
            speedscope::MOST_IN_ORDER
        ));
    }

    let gmon = (format == Format::Gmon).then(|| gmon(&profile, arguments.file.as_deref()));
    let gmon = gmon.transpose()?;
    arguments.reading.write(|out| match format {
        Format::Folded => folded::write(out, &profile),
        Format::Svg => flame::write(out, &profile),
        Format::Pprof => pprof::write(out, &profile),
        Format::Firefox => firefox::write(out, &profile),
        Format::Speedscope => speedscope::write(out, &profile),
        Format::Callgrind => callgrind::write(out, &profile),
        Format::Gmon => gmon.iter().try_for_each(|gmon| gmon.write(out)),
    })
}

fn warn_of_omissions(profile: &Profile) {
    if profile.samples.is_empty() {
        warn("there are no samples: `rprof report` shows what became of the ticks");
    }
    if profile.events.len() > 1 {
        let names = Vec::from_iter(profile.events.iter().map(|it| it.event.to_string()));
        let (shown, all) = (&names[profile.shown_event], names.join(", "));
        warn(&format!("only {shown} is exported: -e chooses among {all}"));
    }
    if !profile.calls.runs.is_empty() && !profile.calls.are_the_samples {
        warn("the call counts are left out: export their recording by itself");
    }
}

fn gmon(profile: &Profile, file: Option<&str>) -> Result<Gmon> {
    let gmon = Gmon::of(profile, file.map(str::trim)).map_err(|refusal| match refusal {
        Refusal::NoFile => anyhow!(
            "no such file was both used and found: `rprof report --by file` lists those that were \
             used, and --symbols DIR says where to look"
        ),
        Refusal::NoRate => anyhow!("gprof needs samples of CPU time, all at one rate"),
        Refusal::TooLarge => anyhow!("the counts are too large for gprof"),
    })?;
    if let Some(note) = gmon.note(profile) {
        warn(&format!("gprof will see {note}"));
    }
    Ok(gmon)
}
