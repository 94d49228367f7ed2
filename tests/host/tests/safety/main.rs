// SPDX-License-Identifier: MIT OR Apache-2.0

//! Default settings never harm the board, and keep a program's data on it.

mod devices;
mod interrupts;
mod large_stacks;
mod pmus;
mod privacy;
mod statistics;

use std::fs;

use rprof_tests::fixture::SharedRecordings;
use rprof_tests::{Board, QUIET_KERNEL};

/// Records into the step's directory, but not over the guest's slow share.
const PRELUDE: &str = r#"record() {
    name=$1; shift; rprofd record -o /tmp/out "$@" 2>/tmp/errors || { cat /tmp/errors >&2; exit 1; }
    mv /tmp/out $name
}"#;

/// One CPU that runs an instruction each nanosecond.
static FAST_BOARD: SharedRecordings = SharedRecordings::new(|arch| {
    let mut steps = [interrupts::make_steps(arch), pmus::make_fast_steps(arch)].concat();
    steps.extend(large_stacks::STEPS.map(|(name, script)| (name, script.into())));
    steps.extend(privacy::STEPS.map(|(name, script)| (name, script.into())));
    let last_steps = [
        interrupts::INVALID_POINTERS_STEP,
        statistics::CALIBRATION_STEP,
    ];
    steps.extend(last_steps.map(|(name, script)| (name, script.into())));
    let board = Board::new(arch);
    // RCU callbacks would be taken for interrupts of the profiler's.
    let options = [
        "--icount",
        "--append",
        QUIET_KERNEL,
        "--append",
        "rcu_nocbs=0",
    ];
    board.run_steps(&options, PRELUDE, &steps);
    board
});

/// Two CPUs that run an instruction every 8 ns between them.
static SLOW_BOARD: SharedRecordings = SharedRecordings::new(|arch| {
    let mut steps = statistics::STEPS.to_vec();
    steps.extend((arch == "x86_64").then_some(pmus::HYBRID_STEP));
    let board = Board::new(arch);
    let options = ["--slowdown=3", "--cpus=2", "--append", QUIET_KERNEL];
    board.run_steps(&options, PRELUDE, &steps);
    board
});

/// The numbers in a file of `board`.
fn read_numbers(board: &Board, name: &str) -> Vec<u64> {
    let text = fs::read_to_string(board.path(name)).unwrap();
    let parse = |word: &str| word.parse().unwrap_or_else(|_| panic!("{name}: {text}"));
    text.split_whitespace().map(parse).collect()
}

/// One of the totals of a recording's sample statistics.
fn read_total(board: &Board, recording: &str, total: &str) -> f64 {
    board.report(recording)["samples"][total].as_f64().unwrap()
}
