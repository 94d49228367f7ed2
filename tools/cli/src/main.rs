// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof`, the host tool: reads the command line and hands it to one verb.

#![allow(
    linker_messages,
    reason = "a static C library warns of look-ups that are never made"
)]

mod allocator;
mod annotate;
mod collect;
mod diff;
mod doctor;
mod export;
mod manual;
mod maps;
mod output;
mod pack;
mod reading;
mod record;
mod recover;
mod remote;
mod report;
mod routes;
mod top;

use std::process::{ExitCode, Termination};

use clap::Parser;
use rustix::process::{Resource, getrlimit, setrlimit};

/// Records and reports where a Linux board's time goes
#[derive(Parser)]
#[command(name = "rprof", version)]
#[command(after_help = "Examples:
  rprof doctor --board board --key-file board.key
  rprof top --board board --key-file board.key
  rprof record --board board --key-file board.key -d 10 -o run.rprof
  rprof report run.rprof
  rprof export run.rprof --format svg -o flame.svg")]
enum Verb {
    /// Watch live where a board's time goes
    Top(top::Arguments),
    /// Record a board, or this machine, into a file
    Record(record::Arguments),
    /// Show where the time in a recording went
    Report(report::Arguments),
    /// Write a recording as a flame graph, or in another profiler's format
    Export(export::Arguments),
    /// Show a function's samples beside its source lines and instructions
    Annotate(annotate::Arguments),
    /// Show what got slower and faster between two recordings
    Diff(diff::Arguments),
    /// Show where physical memory went, and why a large block is not free
    Maps(maps::Arguments),
    /// Embed in a recording the symbols that it needs, so that it can be read anywhere
    Pack(pack::Arguments),
    /// Make a recording from the memory of a board that has hung or panicked
    Recover(recover::Arguments),
    /// Sample many boards without end, for Grafana Pyroscope or into a folder
    Collect(collect::Arguments),
    /// Check the link, the kernel, the module and symbols, and say how to mend them
    Doctor(doctor::Arguments),
    /// Print a script that completes command lines in a shell
    Completions(manual::Completions),
    /// Write the manual pages of rprof and rprofd
    Manual(manual::Manual),
}

fn main() -> ExitCode {
    let verb = Verb::parse();
    // A COMMAND would inherit the limit.
    if !matches!(verb, Verb::Record(_)) {
        allow_many_files();
    }
    // As with diff(1), 1 means that there is a difference.
    let failure = if matches!(verb, Verb::Diff(_)) { 2 } else { 1 };
    allocator::set_exit_code(failure);
    let outcome = match verb {
        Verb::Top(arguments) => top::run(&arguments).map(Termination::report),
        Verb::Record(arguments) => record::run(&arguments),
        Verb::Report(arguments) => report::run(&arguments).map(Termination::report),
        Verb::Export(arguments) => export::run(&arguments).map(Termination::report),
        Verb::Annotate(arguments) => annotate::run(&arguments).map(Termination::report),
        Verb::Diff(arguments) => diff::run(&arguments),
        Verb::Maps(arguments) => maps::run(&arguments).map(Termination::report),
        Verb::Recover(arguments) => recover::run(&arguments).map(Termination::report),
        Verb::Pack(arguments) => pack::run(&arguments).map(Termination::report),
        Verb::Collect(arguments) => collect::run(&arguments),
        Verb::Doctor(arguments) => doctor::run(&arguments),
        Verb::Completions(arguments) => manual::completions(&arguments).map(Termination::report),
        Verb::Manual(arguments) => manual::pages(&arguments).map(Termination::report),
    };
    outcome.unwrap_or_else(|error| {
        reading::warn(&format!("{error:#}"));
        ExitCode::from(failure)
    })
}

/// Recordings stay open while they are read, a board takes several descriptors, and the usual soft
/// limit is 1,024.
fn allow_many_files() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // If this fails, whatever cannot be opened says why.
    setrlimit(Resource::Nofile, limit).ok();
}
