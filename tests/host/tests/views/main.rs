// SPDX-License-Identifier: MIT OR Apache-2.0

//! Exports, annotations and comparisons of recordings made here, whose every count is known.

mod agreement;
mod annotate;
mod attribution;
mod diff;
mod exports;
mod mixtures;
mod program;
mod readers;

use std::fs;
use std::process::{Command, Output};

use rprof_tests::synthetic::{Synthetic, Tick};
use rprof_tests::{Board, run};
use rprof_wire::sample::Mode;
use serde_json::Value;

/// Samples of one thread: its functions, outermost first and with `;` between, and how many.
type Load<'a> = (&'a str, u64);

/// Writes a recording of one CPU that ran each load in turn. The loads `idle` and `missed` are
/// such ticks.
fn record(board: &Board, file: &str, rate: u32, loads: &[Load<'_>]) {
    let session = get_session_id(file);
    let (mut synthetic, mut time) = (Synthetic::new(session, b"board", 1, rate, 0), 0);
    for &(stack, count) in loads {
        let (is_idle, is_missed) = (stack == "idle", stack == "missed");
        let stack: Vec<_> = stack.split(';').map(str::as_bytes).collect();
        for _ in 0..count {
            time += 1_000_000_000 / u64::from(rate);
            if is_missed {
                synthetic.miss_tick(0);
                continue;
            }
            synthetic.sample(Tick {
                cpu: 0,
                time,
                tid: 10,
                name: b"app",
                mode: if is_idle { Mode::Idle } else { Mode::Kernel },
                stack: &stack,
            });
        }
    }
    fs::write(board.path(file), synthetic.packets(time, true)).unwrap();
}

fn get_session_id(file: &str) -> u32 {
    file.bytes().map(u32::from).sum()
}

fn append_packets(board: &Board, file: &str, packets: &[u8]) {
    let path = board.path(file);
    fs::write(&path, [&fs::read(&path).unwrap(), packets].concat()).unwrap();
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    serde_json::from_str(&run(command)).unwrap()
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

#[track_caller]
fn count(value: &Value) -> u64 {
    value.as_u64().expect("a count")
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().expect("text")
}

/// The exit code of a command, and its standard error.
fn outcome(command: &mut Command) -> (i32, String) {
    let Output { status, stderr, .. } = command.output().unwrap();
    (status.code().unwrap(), String::from_utf8(stderr).unwrap())
}
