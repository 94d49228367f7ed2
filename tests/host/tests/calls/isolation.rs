// SPDX-License-Identifier: MIT OR Apache-2.0

//! A program that isolates itself is neither killed nor changed, and keeps its counts. The modes of
//! `programs/isolation.c` that need root run on the board.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use rprof_tests::run;
use rprof_tests::wait::wait_until;
use serde_json::Value;

use crate::{Bench, arcs, expected, list};

/// The arcs of most modes, summed over all processes.
pub(crate) const ARCS: &str = ">main=1 main>setup=1000 main>serve=2000";

impl Bench {
    pub(crate) fn report_all_recordings(&self) -> Value {
        let names = self.recordings();
        self.report(&Vec::from_iter(names.iter().map(String::as_str)))
    }
}

fn run_mode(mode: &str) -> (Bench, ExitStatus) {
    let bench = Bench::with("gcc", "isolation.c");
    let mut command = Command::new(bench.board.path("program"));
    command.arg(mode).current_dir(bench.board.path("."));
    let output = command.env("RPROF_CALLS", "run.rprof").output().unwrap();
    assert!(output.stderr.is_empty(), "{output:?}");
    (bench, output.status)
}

/// Checks that `mode` exits with 0, and that its recordings are complete by then.
#[track_caller]
fn assert_exits_with_arcs(mode: &str, expected_arcs: &str) {
    let (bench, status) = run_mode(mode);
    assert!(status.success(), "{status}");
    let report = bench.report_all_recordings();
    assert_eq!(arcs(&report), expected(expected_arcs));
    let processes = list(&report["counted"]["processes"]);
    assert!(processes.iter().all(|process| process["exited"] == true));
}

/// Waits for the recordings of a process that ran no exit handler, or that is not a child.
fn wait_for_all_arcs(bench: &Bench) {
    wait_until("every call is recorded", || {
        let mut command = bench.board.rprof(&["report", "--json", "--symbols", "."]);
        // A new recording is empty at first.
        let output = command.args(bench.recordings()).output().unwrap();
        serde_json::from_slice(&output.stdout).is_ok_and(|report| arcs(&report) == expected(ARCS))
    });
}

#[test]
fn hooks_and_the_api_work_when_only_exit_group_is_allowed() {
    assert_exits_with_arcs("allow-list", ARCS);
}

#[test]
fn no_call_is_lost_when_every_system_call_fails() {
    assert_exits_with_arcs("errno-filter", ARCS);
}

#[test]
fn a_new_thread_grows_its_stack_under_a_synchronized_filter() {
    let expected_arcs = format!("{ARCS} >recurse=1 recurse>recurse=150000");
    assert_exits_with_arcs("tsync", &expected_arcs);
}

#[test]
fn a_child_that_inherits_a_filter_is_counted() {
    assert_exits_with_arcs("filtered-fork", ARCS);
}

#[test]
fn a_program_in_strict_seccomp_mode_is_counted() {
    let (bench, status) = run_mode("strict");
    assert!(status.success(), "{status}");
    wait_for_all_arcs(&bench);
}

#[test]
fn a_program_that_can_open_no_descriptor_is_counted() {
    assert_exits_with_arcs("no-descriptors", ARCS);
}

#[test]
fn the_child_of_a_raw_clone_leaves_its_parents_counts_alone() {
    assert_exits_with_arcs("raw-clone", ARCS);
}

#[test]
fn the_program_gains_no_thread_child_or_signal() {
    assert_exits_with_arcs("side-effects", ARCS);
}

#[test]
fn a_subreaper_gains_no_child() {
    let bench = Bench::with("gcc", "isolation.c");
    run(&mut bench.compiler("gcc", "subreaper.c", "subreaper"));
    run(&mut bench.command(&["./subreaper", "./program", "side-effects"]));
    assert_eq!(arcs(&bench.report_all_recordings()), expected(ARCS));
}

#[test]
fn the_program_outlives_its_collector() {
    let bench = Bench::with("gcc", "isolation.c");
    run(&mut bench.compiler("gcc", "subreaper.c", "subreaper"));
    run(&mut bench.command(&["./subreaper", "./program", "killed-collector"]));
}

#[test]
fn the_child_of_a_stopped_thread_starts_stopped() {
    assert_exits_with_arcs("stopped-fork", ARCS);
}

#[test]
fn both_processes_of_a_daemon_keep_their_counts() {
    let (bench, status) = run_mode("daemon");
    assert!(status.success(), "{status}");
    let parent = bench.report(&["run.rprof"]);
    assert_eq!(arcs(&parent), expected(">main=1 main>setup=1000"));
    assert_eq!(parent["counted"]["processes"][0]["exited"], true);
    wait_for_all_arcs(&bench);
}

#[test]
fn sigkill_loses_no_call() {
    let (bench, status) = run_mode("sigkill");
    assert_eq!(status.signal(), Some(9));
    wait_for_all_arcs(&bench);
}

#[test]
fn an_invalid_memory_limit_is_reported() {
    let bench = Bench::with("gcc", "isolation.c");
    let mut command = bench.command(&["./program", "raw-clone"]);
    let output = command.env("RPROF_CALLS_MEMORY_MB", "1G").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("RPROF_CALLS_MEMORY_MB"), "{message}");
    assert_eq!(arcs(&bench.report_all_recordings()), expected(ARCS));
}
