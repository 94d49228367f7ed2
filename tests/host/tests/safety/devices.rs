// SPDX-License-Identifier: MIT OR Apache-2.0

//! Device memory is never read. The device is an address that nothing on arm64's board decodes, so
//! reading it panics the kernel.

use rprof_tests::Board;
use rprof_tests::fixture::SharedRecordings;
use rprof_tests::folded::{count, stacks};

use crate::PRELUDE;

const SCENARIOS: [&str; 4] = ["above_coroutine", "within_stack", "as_code", "racing"];

/// On the host's clock, since an instruction clock runs one CPU at a time.
static BOARD: SharedRecordings = SharedRecordings::new(|arch| {
    let make_step = |name| {
        let script = format!(
            "for stacks in full fp; do
                record $stacks -F 4000 --stacks $stacks -- devices 0x0b000000 {name}
            done"
        );
        (name, script)
    };
    let board = Board::new(arch);
    board.run_steps(&["--cpus=2"], PRELUDE, &SCENARIOS.map(make_step));
    board
});

#[track_caller]
fn assert_survives(scenario: &str) {
    let board = BOARD.get("arm64").copy_step(scenario);
    for recording in ["full", "fp"] {
        let stacks = stacks(&board, recording, &[]);
        assert!(count(&stacks, |it| it.has("spin")) > 0, "{stacks:?}");
    }
}

#[test]
fn mapped_above_a_coroutine_s_stack() {
    assert_survives("above_coroutine");
}

#[test]
fn mapped_within_a_thread_s_stack() {
    assert_survives("within_stack");
}

#[test]
fn mapped_as_code() {
    assert_survives("as_code");
}

#[test]
fn mapped_by_another_cpu() {
    assert_survives("racing");
}
