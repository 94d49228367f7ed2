// SPDX-License-Identifier: MIT OR Apache-2.0

//! The files that the reading commands take and write: their formats, replacement and size.

#[cfg(target_arch = "x86_64")]
mod dump_level;
mod dumps;
mod formats;
mod output;
mod size;

use std::fs;
use std::process::Command;

use rprof_tests::{Board, checkout};

/// Reads the recording `v1-{kind}.rprof`.
fn read_recording(kind: &str) -> Vec<u8> {
    fs::read(checkout(format!("tests/host/recordings/v1-{kind}.rprof"))).unwrap()
}

/// Returns a directory with the recordings `run.rprof`, `flight.rprof` and `maps.rprof`.
fn create_board() -> Board {
    let board = Board::new("arm64");
    for (name, kind) in [("run", "full"), ("flight", "flight"), ("maps", "maps")] {
        fs::write(board.path(format!("{name}.rprof")), read_recording(kind)).unwrap();
    }
    board
}

/// Returns `command` prefixed with `wrapper`, a program such as `prlimit` and its options.
fn wrap_command(wrapper: &[&str], command: &Command) -> Command {
    let mut wrapped = Command::new(wrapper[0]);
    wrapped.args(&wrapper[1..]).arg(command.get_program());
    wrapped.args(command.get_args());
    wrapped.current_dir(command.get_current_dir().unwrap());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapped.env(name, value),
            None => wrapped.env_remove(name),
        };
    }
    wrapped
}
