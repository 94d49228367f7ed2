// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof report`: where the time went, as text, JSON or a page.

use anyhow::{Result, bail, ensure};
use rprof_analysis::Options;
use rprof_views::counts::Order;
use rprof_views::report::{self, Group, Layout};
use rprof_views::{html, json};

use crate::reading::Reading;

/// The tables of a plain report, and their rows.
const OVERVIEW: [(Group, usize); 3] =
    [(Group::Function, 20), (Group::Program, 5), (Group::File, 5)];
/// The rows of a table that was asked for.
const ROWS: usize = 30;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof report run.rprof --symbols rootfs
  rprof report run.rprof -o run.html
  rprof report run.rprof -p sqlite3 --by line
  rprof report run.rprof --calls malloc
  rprof report rprof-calls.1234.rprof --sort calls
  rprof report run.rprof --time 2-3.5 --sort total")]
pub(crate) struct Arguments {
    /// Print the whole report as JSON, as -o NAME.json does
    #[arg(long, conflicts_with_all = ["calls", "top", "sort"])]
    json: bool,
    /// Write a page for a browser: flame graph, functions, timeline and memory in one file, as
    /// -o NAME.html does
    #[arg(long, conflicts_with_all = ["json", "by", "calls", "top", "sort"])]
    html: bool,
    /// Show a table of each of these [default: function,process,file]
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    by: Vec<By>,
    /// Show this function's callers and callees
    #[arg(long, aliases = ["callers", "callees"], value_name = "FUNCTION")]
    calls: Option<String>,
    /// Order rows by this; the last three need exact counts [default: self]
    #[arg(long, value_name = "KEY", ignore_case = true)]
    sort: Option<Sort>,
    /// Show this many rows of each table; 0 for all
    #[arg(short = 'n', long, value_name = "ROWS")]
    top: Option<usize>,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Function,
    Line,
    File,
    Process,
    Thread,
    Cpu,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Sort {
    #[value(name = "self", alias = "time")]
    Own,
    Total,
    Calls,
    #[value(alias = "time-per-call")]
    PerCall,
    TotalPerCall,
}

impl From<By> for Group {
    fn from(by: By) -> Self {
        match by {
            By::Function => Self::Function,
            By::Line => Self::Line,
            By::File => Self::File,
            By::Process => Self::Process,
            By::Thread => Self::Thread,
            By::Cpu => Self::Cpu,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
    Html,
}

/// Returns the format that a flag names, or else the one that the output file's extension implies.
fn select_format(arguments: &Arguments) -> Result<Format> {
    if arguments.html {
        return Ok(Format::Html);
    }
    if arguments.json {
        return Ok(Format::Json);
    }
    let extension = arguments.reading.get_output_extension();
    let format = match extension.as_str() {
        "html" | "htm" => Format::Html,
        "json" => Format::Json,
        "svg" => bail!("a report is not SVG: `rprof export --format svg` draws a flame graph"),
        _ => return Ok(Format::Text),
    };
    let text_options = [
        ("--by", format == Format::Html && !arguments.by.is_empty()),
        ("--calls", arguments.calls.is_some()),
        ("--sort", arguments.sort.is_some()),
        ("--top", arguments.top.is_some()),
    ];
    if let Some((option, _)) = text_options.into_iter().find(|&(_, is_set)| is_set) {
        bail!("{option} does not apply to a .{extension} report: omit it, or use -o NAME.txt");
    }
    Ok(format)
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let format = select_format(arguments)?;
    if format == Format::Html {
        return page(&arguments.reading);
    }
    let (reading, lines) = (&arguments.reading, arguments.by.contains(&By::Line));
    let profile = reading.profile(Options {
        lines,
        all_events: true,
        ..Options::default()
    })?;
    if format == Format::Json {
        return reading.write(|out| json::write(out, &profile, lines));
    }

    let top = arguments
        .top
        .map(|rows| if rows == 0 { usize::MAX } else { rows });
    let by_count = match arguments.sort {
        Some(Sort::Calls) => Some(Order::Calls),
        Some(Sort::PerCall) => Some(Order::PerCall),
        Some(Sort::TotalPerCall) => Some(Order::TotalPerCall),
        _ => None,
    };
    ensure!(
        by_count.is_none() || !profile.calls.runs.is_empty(),
        "samples do not count calls: add a recording that librprof_calls has made"
    );
    let mut layout = Layout {
        tables: arguments
            .by
            .iter()
            .map(|&by| (by.into(), top.unwrap_or(ROWS)))
            .collect(),
        by_total: arguments.sort == Some(Sort::Total),
        by_count,
        calls: Vec::new(),
        counters: false,
        limit: top.unwrap_or(10),
    };
    if let Some(name) = &arguments.calls {
        layout.calls = report::find_functions(&profile, name.trim());
        ensure!(
            !layout.calls.is_empty(),
            "no sample has a function like {name:?}: `rprof report --top 0` lists them all"
        );
        layout.calls.truncate(layout.limit);
    } else if layout.tables.is_empty() {
        layout.counters = true;
        layout
            .tables
            .extend(OVERVIEW.map(|(group, rows)| (group, top.unwrap_or(rows))));
    }
    reading.write(|out| report::write(out, &profile, &layout))
}

fn page(reading: &Reading) -> Result<()> {
    ensure!(
        !reading.writes_to_terminal(),
        "a page is for a browser: give it a file with -o PAGE.html"
    );
    let (profile, inputs) = reading.profile_and_inputs(Options {
        timeline: true,
        all_events: true,
        ..Options::default()
    })?;
    let memory = match profile.has_snapshots {
        true => html::Film::read(&inputs, &profile)?,
        false => html::Film::default(),
    };
    reading.write(|out| html::write(out, &profile, &memory))
}
