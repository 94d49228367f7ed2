// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprofd`, the one program that a board needs.

mod host;
mod record;
mod serve;
mod session;

use std::io::{self, Write};
use std::{fmt, process::ExitCode};

use clap::Parser;
use rprof_record::agent::Verb;

fn main() -> ExitCode {
    let outcome = match Verb::parse() {
        Verb::Serve(arguments) => serve::run(&arguments),
        Verb::Record(options) => record::run(&options),
    };
    outcome.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// Writes a line to standard error. The agent outlives the terminal that started it.
fn say(line: impl fmt::Display) {
    let _ = io::stderr().write_all(format!("rprofd: {line}\n").as_bytes());
}
