// SPDX-License-Identifier: MIT OR Apache-2.0

//! The options of `record`, and the `Config` that they stand for.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use rprof_wire::config::Config;

use crate::{Error, seconds};

/// The id of the group of options that configure the module.
pub const SAMPLING_OPTIONS: &str = "sampling";

/// What to record, for how long, and where to.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Write the recording to FILE; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "profile.rprof")]
    pub output: PathBuf,

    /// Stop after this long [default: at Ctrl-C, or when COMMAND ends]
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub duration: Option<Duration>,

    /// Record the whole system even though there is a COMMAND
    #[arg(short, long, conflicts_with = "pid")]
    pub all: bool,

    /// Run this on this machine, and record until it ends
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,

    #[command(flatten)]
    pub(crate) sampling: Sampling,
}

/// What to sample.
// Values stay text here, because only `Config::set` knows what is valid.
#[derive(Debug, clap::Args)]
#[group(id = SAMPLING_OPTIONS)]
#[command(next_help_heading = "Sampling")]
pub struct Sampling {
    /// Samples a second on each CPU [default: 1000]
    #[arg(short = 'F', long, value_name = "HZ", allow_negative_numbers = true)]
    rate: Option<String>,

    /// How much of the call stack to take [default: full, or none with --table]
    #[arg(long, value_name = "none|fp|full")]
    stacks: Option<String>,

    /// Record only this process and its descendants, until it ends
    #[arg(short, long)]
    pid: Option<String>,

    /// Record only these CPUs, such as 0,2-3
    #[arg(short = 'C', long)]
    cpus: Option<String>,

    /// Record only user code
    #[arg(long)]
    user: bool,

    /// Record only the kernel
    #[arg(long)]
    kernel: bool,

    /// Sample on this event, such as cycles, page-faults:u or r01c4, not by the timer (repeatable)
    #[arg(short, long, value_name = "EVENT[:u|:k]")]
    event: Vec<String>,

    /// How many events make a sample: one COUNT for all, or one for each -e [default: to suit it]
    #[arg(short, long, allow_negative_numbers = true)]
    count: Vec<String>,

    /// Read the events' counters from the timer, even if they can interrupt
    #[arg(long, requires = "event")]
    poll: bool,

    /// Count samples on the board and send the counts every 10 s [default: to suit the rate]
    #[arg(long, value_name = "ENTRIES", num_args = 0..=1, require_equals = true, default_missing_value = "on")]
    table: Option<String>,

    /// The most user frames that --stacks fp follows [default: 1024]
    #[arg(long, value_name = "FRAMES")]
    depth: Option<String>,

    /// The most user stack that --stacks full reads [default: 256]
    #[arg(long, value_name = "KIB")]
    stack_kb: Option<String>,

    /// The share of each CPU that sampling may take [default: 25]
    #[arg(long, value_name = "PERCENT")]
    budget: Option<String>,

    /// The size of each CPU's ring [default: to suit --stacks]
    #[arg(long, value_name = "KIB")]
    buffer_kb: Option<String>,

    /// Add a snapshot of physical memory at the start, this often, and at the end
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    maps: Option<Duration>,
}

impl Sampling {
    /// The time between snapshots of memory, if any are wanted.
    pub fn maps(&self) -> Option<Duration> {
        self.maps
    }

    /// The session's settings, for a route that loses nothing.
    pub fn config(&self) -> Result<Config, Error> {
        let mode = match (self.user, self.kernel) {
            (true, false) => "user",
            (false, true) => "kernel",
            _ => "all",
        };
        let words = [
            ("rate", self.rate.as_deref()),
            ("stacks", self.stacks.as_deref()),
            ("pid", self.pid.as_deref()),
            ("cpus", self.cpus.as_deref()),
            ("mode", Some(mode)),
            ("depth", self.depth.as_deref()),
            ("stack_kb", self.stack_kb.as_deref()),
            ("budget", self.budget.as_deref()),
            ("buffer_kb", self.buffer_kb.as_deref()),
            ("table", self.table.as_deref()),
            ("poll", self.poll.then_some("1")),
            ("repeat", Some("0")),
            // Each wake-up of the reader costs the board.
            ("latency_ms", Some("1000")),
        ];
        let words = words.into_iter().filter_map(|(key, it)| Some((key, it?)));
        let events = self.event.iter().map(|it| ("event", it.as_str()));
        let counts = self.count.iter().map(|it| ("count", it.as_str()));
        let mut config = Config::default();
        let changed = config.change(words.chain(events).chain(counts).map(Ok));
        let checked = changed.and_then(|()| config.check());
        checked.map_err(|error| Error::Setting(error.to_string()))?;
        // To the module, zero is the whole system.
        if self.pid.is_some() && config.pid == 0 {
            return Err(rprof_board::Error::NoProcess(0).into());
        }
        Ok(config)
    }
}

pub(crate) fn set(config: &mut Config, key: &str, value: &str) -> Result<(), Error> {
    config
        .set(key, value)
        .map_err(|error| Error::Setting(error.to_string()))
}
