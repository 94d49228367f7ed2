// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof record`: chooses where packets come from, records them, and embeds their symbols.

mod embed;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use rprof_record::{Error, Options, Output, SAMPLING_OPTIONS, record};
use rprof_symbols::{Library, Sources};

use crate::reading::warn;
use crate::remote::Remote;
use crate::routes::{Agent, Datagrams, Route, ThisMachine};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  rprof record --board board --key-file board.key -d 10 -o run.rprof
  rprof record --board board --key-file board.key -p 412 --maps 5
  rprof record --listen 0.0.0.0:51081 --symbols rootfs
  rprof record -F 4000 -- ./server --selftest")]
pub(crate) struct Arguments {
    #[command(flatten)]
    remote: Remote,

    /// Take the datagrams of `socat -u -b 1440 /proc/profile/data UDP:ADDR:PORT` [default ADDR: 127.0.0.1]
    #[arg(long, value_name = "[ADDR:]PORT", conflicts_with_all = ["board", SAMPLING_OPTIONS])]
    listen: Option<String>,

    /// A tree of the board's binaries or debug files (repeatable)
    #[arg(long, value_name = "DIR")]
    symbols: Vec<PathBuf>,

    #[command(flatten)]
    options: Options,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let library = Library::for_packing(Sources::from_env(arguments.symbols.clone())?);
    let mut route: Box<dyn Route> = match (arguments.remote.board()?, &arguments.listen) {
        (Some(board), _) => Box::new(Agent::new(&board)?),
        (_, Some(address)) => Box::new(Datagrams::bind(address)?),
        _ => Box::new(ThisMachine::default()),
    };
    let mut output = Output::create(&arguments.options.output)?;
    output.keep_readable();
    let recorded = match record(&arguments.options, &mut *route, &mut output, warn) {
        Ok(recorded) => recorded,
        Err(error) => {
            let hint = match error {
                Error::Command(..) if !route.is_local() => {
                    "; COMMAND runs on this host, not on the board"
                }
                _ => "",
            };
            warn(&format!("{error}{hint}"));
            return Ok(error.get_exit_status().into());
        }
    };
    let missing_symbols = "the recording is complete, but has no symbols: `rprof pack` adds them";
    recorded.allow_interrupt(move || warn(&format!("interrupted; {missing_symbols}")));
    warn(&recorded.summary);
    if recorded.is_memory_low {
        warn(missing_symbols);
        return Ok(recorded.status.into());
    }
    embed::embed(route, &library, &mut output)
        .context("the recording is whole, but its symbols could not be added")?;
    Ok(recorded.status.into())
}
