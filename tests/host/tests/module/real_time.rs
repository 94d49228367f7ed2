// SPDX-License-Identifier: MIT OR Apache-2.0

//! Starting and stopping while a real-time task starves every thread on an isolated CPU, and while
//! a CPU goes offline and online.

use std::fs;
use std::sync::LazyLock;

use rprof_tests::{Board, run};

static BOARD: LazyLock<Board> = LazyLock::new(|| {
    let board = Board::new("x86_64");
    let options = ["--cpus", "3", "--slowdown", "3", "--append", "isolcpus=1"];
    run(&mut board.boot(&options, include_str!("real_time.sh")));
    board
});

fn read_output(name: &str) -> String {
    fs::read_to_string(BOARD.path(name)).unwrap_or_default()
}

#[track_caller]
fn assert_passed(scenario: &str) {
    let log = read_output(&format!("{scenario}.log"));
    if let Ok(stack) = fs::read_to_string(BOARD.path(format!("{scenario}.timeout"))) {
        panic!("{scenario} timed out in:\n{stack}{log}");
    }
    let has_passed = BOARD.path(format!("{scenario}.passed")).exists();
    assert!(has_passed, "{scenario} failed: {log}");
}

/// Without this, the other tests would prove nothing.
#[test]
fn the_real_time_task_starves_its_cpu() {
    assert_passed("starvation");
}

#[test]
fn a_session_opens_and_closes() {
    assert_passed("open_and_close");
}

#[test]
fn the_rate_changes() {
    assert_passed("change_rate");
}

#[test]
fn the_flight_recorder_starts_and_stops() {
    assert_passed("flight_recorder");
}

#[test]
fn counters_are_created_and_released() {
    assert_passed("counters");
}

#[test]
fn the_real_time_task_is_recorded_by_its_pid() {
    assert_passed("pid_filter");
    let report = BOARD.report("hog.rprof");
    assert_eq!(report["processes"][0]["name"], "fifo_hog", "{report}");
}

#[test]
fn the_module_unloads_and_loads() {
    assert_passed("reload");
}

/// A session and the flight recorder each have one timer on each online CPU.
#[test]
fn hotplug_during_restarts_neither_migrates_nor_loses_a_timer() {
    assert_passed("hotplug");
    assert_eq!(read_output("timers_offline"), "cpu0=2 cpu1=2 ");
    assert_eq!(read_output("timers_online"), "cpu0=2 cpu1=2 cpu2=2 ");
    assert_eq!(read_output("timers_stopped"), "cpu0=0 cpu1=0 cpu2=0 ");
}
