// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof top` when its output is not a terminal.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Stdio;

use rprof_tests::background::Background;
use rprof_tests::live::{LiveBoard, get_native_arch};
use rprof_tests::output::{assert_refused, text};
use rprof_tests::recording::assert_drained;
use rprof_tests::run;
use rprof_tests::wait::{wait_for_data, wait_until};
use rprof_wire::books::Books;
use rustix::process::Signal;

use crate::{BOARD, GENTLE, figure, start_load};

rprof_tests::on_both_arches!(
    x86_64: #[ignore = "slow"];
    intervals_add_up_to_the_report,
    intervals_of_events_add_up_to_the_report,
    top_exits_when_its_pipe_closes,
    top_exits_with_its_process,
    a_missing_process_is_refused,
    top_exits_after_its_duration,
);

/// The ticks of each fate, and the samples of each function and process, in all these reports.
fn sums(reports: &str) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    let mut column = None;
    for line in reports.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        match (&words[..], column) {
            ([], _) => column = None,
            (_, None) if line.starts_with(' ') => {
                let place = |names: &[&str]| words.iter().position(|word| names.contains(word));
                column = place(&["Samples"]).zip(place(&["Function", "Process"]));
            }
            (["Ticks", ..], _) => {
                for at in (1..words.len()).step_by(3) {
                    *sums.entry(words[at + 1].into()).or_default() += figure(line, at).unwrap();
                }
            }
            (_, Some((at, name))) => {
                *sums.entry(words[name].into()).or_default() += figure(line, at).unwrap();
            }
            _ => {}
        }
    }
    sums
}

fn intervals_add_up_to_the_report(arch: &'static str) {
    let board = &BOARD.lock(arch);
    check_interval_sums(board, "");
}

fn intervals_of_events_add_up_to_the_report(arch: &'static str) {
    let board = &BOARD.lock(arch);
    check_interval_sums(board, "-e cpu-clock -e page-faults -c 1");
}

fn check_interval_sums(board: &LiveBoard, event_options: &str) {
    start_load(board);
    let mut command = board.remote(
        "top",
        &format!("{GENTLE} -n 0 -o all.rprof {event_options}"),
    );
    let top = Background::spawn(command.stdout(File::create(board.path("top.log")).unwrap()));
    let log = || fs::read_to_string(board.path("top.log")).unwrap_or_default();
    wait_until("intervals", || log().matches("one_quarter").count() >= 4);
    let output = top.signal(Signal::INT);
    assert!(output.status.success(), "{output:?}");
    assert!(!log().contains('\x1b'));

    assert_drained(&board.path("all.rprof"));
    let report = ["report", "all.rprof", "-n0", "--by", "function,process"];
    let (shown, reported) = (sums(&log()), sums(&run(&mut board.rprof(&report))));
    assert!(shown["three_quarters"] > 0);
    let names = ["three_quarters", "one_quarter", "split"];
    for name in Books::NAMES.into_iter().chain(names) {
        assert_eq!(shown[name], reported[name], "{name}");
    }
}

fn top_exits_when_its_pipe_closes(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let mut command = board.remote("top", GENTLE);
    let mut top = (command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn())
    .unwrap();
    drop(top.stdout.take());
    let output = top.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(!text(&output.stderr).contains("pipe"), "{output:?}");
    board.wait_until_free();
}

fn top_exits_with_its_process(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let process = board.start("sleep 1000");
    let mut command = board.remote("top", &format!("{GENTLE} -p {process}"));
    let top = Background::spawn(command.stdout(File::create(board.path("own.log")).unwrap()));
    wait_for_data(&board.path("own.log"));
    board.sh(&format!("kill {process}"));
    assert!(top.finish().status.success());
}

fn a_missing_process_is_refused(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let output = board.remote("top", "-p 99999").output().unwrap();
    assert_refused(&output, "there is no process 99999");
}

fn top_exits_after_its_duration(arch: &'static str) {
    let board = &BOARD.lock(arch);
    run(&mut board.remote("top", "-d 0.2 -F 100 --stacks none"));
    board.wait_until_free();
}

#[test]
#[cfg_attr(target_arch = "x86_64", ignore = "slow")]
fn top_runs_on_the_board_itself() {
    let board = &BOARD.lock(get_native_arch());
    start_load(board);
    let output = board.sh("rprof top -F 200 -d 3");
    assert!(output.contains("three_quarters"), "{output}");
}
