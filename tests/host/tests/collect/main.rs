// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof collect`, with simulated boards, a stand-in for Pyroscope, and one virtual board.

mod boards;
mod downloads;
mod network;
mod pushing;
mod recordings;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rprof_tests::Board;
use rprof_tests::background::Background;
use rprof_tests::fleet::Fleet;
use rprof_tests::output::text;
use rustix::process::Signal;

/// A folder with the files `key` and `boards`, and the boards that those lead to.
fn fleet(boards: usize) -> (Board, Fleet) {
    let folder = Board::new("arm64");
    let fleet = Fleet::start(boards, &folder.path("key"));
    fs::write(folder.path("boards"), fleet.listing()).unwrap();
    (folder, fleet)
}

/// `rprof collect` on those files, in short sessions, with these space-separated options.
fn collect(folder: &Board, options: &str) -> Command {
    let mut command = folder.rprof(&["collect", "--boards", "boards", "--key-file", "key"]);
    command.args(["--interval", "0.2"]).args(options.split(' '));
    for name in ["USER", "PASSWORD", "TOKEN"] {
        command.env_remove(format!("RPROF_PUSH_{name}"));
    }
    command.env("XDG_STATE_HOME", folder.path("state"));
    command
}

/// Stops a collector as a service manager would. Returns whether it succeeded, and its log.
fn stop(collector: Background) -> (bool, String) {
    let output = collector.signal(Signal::TERM);
    (output.status.success(), text(&output.stderr))
}

/// The whole files in a board's folder, oldest first.
fn files(folder: &Board, path: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.path(path)).into_iter().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.file_stem().unwrap().as_encoded_bytes().ends_with(b"Z"));
    files.retain(|path| path.extension().is_some());
    files.sort();
    files
}

#[track_caller]
fn assert_says(log: &str, phrase: &str) {
    assert!(log.contains(phrase), "no {phrase:?} in:\n{log}");
}
