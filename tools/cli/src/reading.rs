// SPDX-License-Identifier: MIT OR Apache-2.0

//! What every verb that reads recordings shares: its inputs, its filters and its output.

use std::io::{self, IsTerminal, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rprof_analysis::{Filter, Input, Options, Profile};
use rprof_symbols::{Library, Sources};
use rprof_views::summary::MODES;
use rprof_wire::cpus::Cpus;
use rprof_wire::events::Event;
use rprof_wire::sample::Mode;

use crate::output;

/// Which recordings to read, and which of their samples.
#[derive(clap::Args)]
pub(crate) struct Reading {
    /// Recordings, which are merged; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    choices: Choices,
}

/// Where to find symbols, which samples to read, and where to write.
#[derive(clap::Args)]
pub(crate) struct Choices {
    /// A tree of the board's binaries or debug files (repeatable)
    #[arg(long, value_name = "DIR")]
    symbols: Vec<PathBuf>,
    /// Leave inlined functions out of stacks
    #[arg(long)]
    no_inline: bool,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// Show the samples of this event [default: the recording's first]
    #[arg(short, long, value_parser = event, help_heading = "Filters")]
    event: Option<Event>,
    /// Only these processes, by id or name
    #[arg(
        short,
        long,
        visible_alias = "pid",
        value_name = "PID|NAME",
        value_delimiter = ',',
        help_heading = "Filters"
    )]
    process: Vec<String>,
    /// Only these threads, by id or name
    #[arg(
        short,
        long,
        visible_alias = "tid",
        value_name = "TID|NAME",
        value_delimiter = ',',
        help_heading = "Filters"
    )]
    thread: Vec<String>,
    /// Only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, alias = "cpus", value_name = "CPUS", value_parser = cpus, help_heading = "Filters")]
    cpu: Option<Cpus>,
    /// Only these modes
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = mode(), help_heading = "Filters")]
    mode: Vec<Mode>,
    /// Only these seconds of each recording, such as 1.5-4, 10- or -2
    #[arg(long, value_name = "FROM-TO", allow_hyphen_values = true, value_parser = parse_time_range, help_heading = "Filters")]
    time: Option<Range<u64>>,
}

impl Reading {
    /// See [`Choices::profile`].
    pub(crate) fn profile(&self, options: Options) -> Result<Profile> {
        self.choices.profile(&self.files, options)
    }

    /// The profile, and the recordings that it was made of.
    pub(crate) fn profile_and_inputs(&self, options: Options) -> Result<(Profile, Vec<Input<'_>>)> {
        self.choices.profile_and_inputs(&self.files, options)
    }

    /// See [`Choices::get_output_extension`].
    pub(crate) fn get_output_extension(&self) -> String {
        self.choices.get_output_extension()
    }

    /// Whether the output would land on a screen.
    pub(crate) fn writes_to_terminal(&self) -> bool {
        let output = self.choices.output.as_deref();
        output.is_none_or(|path| path == Path::new("-")) && io::stdout().is_terminal()
    }

    /// Lets `view` write the output.
    pub(crate) fn write(&self, view: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.choices.write(view)
    }
}

impl Choices {
    /// Makes the profile of `files`, and warns of the files that could not be used. The command
    /// line replaces the filter in `options`.
    pub(crate) fn profile(&self, files: &[PathBuf], options: Options) -> Result<Profile> {
        Ok(self.profile_and_inputs(files, options)?.0)
    }

    fn profile_and_inputs(
        &self,
        files: &[PathBuf],
        options: Options,
    ) -> Result<(Profile, Vec<Input<'static>>)> {
        output::check_not_recording(self.output.as_deref(), files)?;
        let library = Library::new(Sources::from_env(self.symbols.clone())?);
        let inputs = files.iter().map(|path| Input::open(path));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let options = Options {
            filter: Filter {
                processes: self.process.clone(),
                threads: self.thread.clone(),
                cpus: self.cpu.unwrap_or_default(),
                modes: self.mode.clone(),
                time: self.time.clone(),
            },
            no_inlined: self.no_inline,
            event: self.event,
            ..options
        };
        let profile = rprof_analysis::analyse(&inputs, &library, &options)?;
        if profile.sessions.is_empty() && profile.has_snapshots {
            bail!("there are no samples, only snapshots of memory: use `rprof maps FILE`");
        }
        profile.warnings.iter().for_each(|warning| warn(warning));
        Ok((profile, inputs))
    }

    /// Lets `view` write the output.
    pub(crate) fn write(&self, view: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        output::write_view(self.output.as_deref(), view)
    }

    /// Returns the extension of the output file in lower case, or an empty string.
    pub(crate) fn get_output_extension(&self) -> String {
        let extension = self.output.as_deref().and_then(Path::extension);
        extension
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    }
}

/// Writes to standard error, which may be a closed pipe too.
pub(crate) fn warn(message: &str) {
    writeln!(io::stderr(), "rprof: {message}").ok();
}

fn cpus(text: &str) -> Result<Cpus, &'static str> {
    text.parse()
        .map_err(|_| "expected a list of CPUs, such as 0,2-3")
}

fn event(text: &str) -> Result<Event, &'static str> {
    let event = text.trim().parse();
    event.map_err(|()| "expected an event, such as cycles, page-faults:u or r01c4")
}

fn mode() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(MODES).map(|word| {
        let number = MODES
            .iter()
            .position(|mode| mode.eq_ignore_ascii_case(&word));
        Mode::from_bits(number.unwrap_or_default() as u8)
    })
}

/// Parses `FROM-TO` in seconds into nanoseconds.
pub(crate) fn parse_time_range(text: &str) -> Result<Range<u64>, &'static str> {
    let bound = |text: &str, open: u64| match text.trim() {
        "" => Some(open),
        seconds => {
            let time = rprof_record::parse_duration(seconds)?;
            time.as_nanos().try_into().ok()
        }
    };
    let bounds = text
        .split_once("..")
        .or_else(|| text.split_once(['-', ',']));
    let range = bounds.and_then(|(from, to)| Some(bound(from, 0)?..bound(to, u64::MAX)?));
    range
        .filter(|range| !range.is_empty())
        .ok_or("expected rising seconds, such as 1.5-4, 10- or -2")
}
