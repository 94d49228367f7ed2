// SPDX-License-Identifier: MIT OR Apache-2.0

//! Every sample gets its right name, in real guests, whatever processes and modules do meanwhile.

mod code;
mod packing;
mod processes;

use rprof_tests::Board;
use rprof_tests::fixture::SharedRecordings;
use serde_json::Value;

use rprof_tests::folded::{Stack, count};

/// The fewest samples that show that a function was seen.
const ENOUGH: u64 = 50;

/// In a step, `record NAME COMMAND…` records a command into `NAME`.
const PRELUDE: &str = r#"record() { name=$1; shift; rprofd record -o "$name" -- "$@"; }
    programs=/opt/rprof/programs"#;

static RECORDINGS: SharedRecordings = SharedRecordings::new(|arch| {
    let board = Board::new(arch);
    packing::write_hostile_program(&board, arch);
    let steps = [processes::STEPS, packing::STEPS, code::STEPS].concat();
    board.run_steps(&["--cpus", "2", "--slowdown", "2"], PRELUDE, &steps);
    board
});

/// A private copy of the files that the guest's step `name` wrote.
fn copy_step(arch: &'static str, name: &str) -> Board {
    RECORDINGS.get(arch).copy_step(name)
}

/// The samples that a process took in a function or below it.
fn samples(stacks: &[Stack], process: &str, function: &str) -> u64 {
    count(stacks, |stack| {
        stack.process == process && stack.has(function)
    })
}

/// Checks that each function was seen, and only in its own process.
#[track_caller]
fn assert_owners(stacks: &[Stack], owners: &[(&str, &str)]) {
    for &(process, function) in owners {
        let all = count(stacks, |stack| stack.has(function));
        let own = samples(stacks, process, function);
        assert!(
            own >= ENOUGH && own == all,
            "{function}: {own} of {all} in {process}\n{stacks:#?}"
        );
    }
}

/// The rows of one of a report's tables.
fn rows<'a>(report: &'a Value, table: &str) -> impl Iterator<Item = &'a Value> {
    report[table].as_array().unwrap().iter()
}
