// SPDX-License-Identifier: MIT OR Apache-2.0

//! A program that spends 75% and 25% in two functions is reported so, by every route.

use rprof_tests::background::Background;
use rprof_tests::live::{LiveBoard, get_native_arch};
use rprof_tests::output::{assert_refused, text};
use rprof_tests::recording::{assert_drained, samples_in};
use rprof_tests::wait::wait_for_data;
use rprof_tests::{on_both_arches, run};
use rustix::process::Signal;

use crate::BOARD;

on_both_arches!(
    cat_gives_the_right_shares,
    rprofd_record_gives_the_right_shares,
    other_processes_are_recorded_only_on_request,
    the_c_client_gives_the_right_shares,
    the_agent_gives_the_right_shares,
    a_recording_ends_after_its_duration,
    a_recording_ends_on_sigint,
    plain_datagrams_give_the_right_shares,
);

#[track_caller]
fn assert_split(board: &LiveBoard, recording: &str) {
    let report = board.report(recording);
    let [most, rest] =
        ["three_quarters", "one_quarter"].map(|name| samples_in(&report, name) as f64);
    let samples = most + rest;
    assert!(samples >= 1500.0, "{recording}: {samples} samples in split");
    // Five standard deviations.
    let error = 5.0 * (0.75 * 0.25 / samples).sqrt();
    let share = most / samples;
    assert!(
        (share - 0.75).abs() < error,
        "{recording}: {share} of {samples}"
    );
    assert_eq!(report["samples"]["lost"], 0, "{recording}");
}

fn cat_gives_the_right_shares(arch: &'static str) {
    let board = &BOARD.lock(arch);
    // `split` would run unrecorded for as long as the host takes to create a shared file.
    board.sh("cat /proc/profile/data >/tmp/cat.rprof & split 2; kill $!; wait");
    board.sh("cp /tmp/cat.rprof .");
    assert_split(board, "cat.rprof");
}

fn rprofd_record_gives_the_right_shares(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let output = board.try_sh("rprofd record -o local.rprof -- sh -c 'split 2; echo out; exit 3'");
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(3), &b"out\n"[..]),
        "{output:?}"
    );
    assert_drained(&board.path("local.rprof"));
    assert_split(board, "local.rprof");
}

/// Only COMMAND and its children are recorded, unless `-a` is given.
fn other_processes_are_recorded_only_on_request(arch: &'static str) {
    let board = &BOARD.lock(arch);
    board.start("split 1000");
    board
        .sh("rprofd record -o alone.rprof -- sleep 1; rprofd record -a -o - -- sleep 1 >all.rprof");
    assert_eq!(
        samples_in(&board.report("alone.rprof"), "three_quarters"),
        0
    );
    assert!(samples_in(&board.report("all.rprof"), "three_quarters") > 0);
}

/// It finds the machine's files by itself, and embeds their symbols even in a pipe.
#[test]
fn rprof_on_the_board_gives_the_right_shares() {
    let board = &BOARD.lock(get_native_arch());
    board.sh("rprof record -o - -- split 2 | cat >own.rprof");
    assert_split(board, "own.rprof");
    let report = run(&mut board.rprof(&["report", "own.rprof"]));
    assert!(report.contains("three_quarters"), "{report}");
}

fn the_c_client_gives_the_right_shares(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let output = board.try_sh("split 1000 & client 1 'rate=2000 stacks=none' >c.rprof; kill $!");
    assert_drained(&board.path("c.rprof"));
    assert_split(board, "c.rprof");
    let recorded = &board.report("c.rprof")["samples"]["recorded"];
    assert!(
        text(&output.stderr).starts_with(&format!("{recorded} samples")),
        "{output:?}"
    );
    assert_refused(&board.try_sh("client 1 rate=0"), "rate must be");
}

/// The recording ends with the process that `-p` names.
fn the_agent_gives_the_right_shares(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let shell = board.start("sh -c 'until [ -s agent.rprof ]; do sleep 0.1; done; split 2; true'");
    run(&mut board.record(&format!("-o agent.rprof -p {shell}")));
    assert_drained(&board.path("agent.rprof"));
    assert_split(board, "agent.rprof");
}

fn a_recording_ends_after_its_duration(arch: &'static str) {
    let board = &BOARD.lock(arch);
    run(&mut board.record("-o timed.rprof -d 0.3 -F 100 --stacks FP -C 0"));
    assert_drained(&board.path("timed.rprof"));
}

fn a_recording_ends_on_sigint(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let recorder = Background::spawn(&mut board.record("-o stopped.rprof"));
    wait_for_data(&board.path("stopped.rprof"));
    let output = recorder.signal(Signal::INT);
    assert!(output.status.success(), "{output:?}");
    assert_drained(&board.path("stopped.rprof"));
}

fn plain_datagrams_give_the_right_shares(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let mut command = board.rprof_with_symbols(&["record", "--listen", "0", "-o", "udp.rprof"]);
    let (listener, port) = Background::listening(&mut command);
    let socat = format!("socat -u -b 1440 /proc/profile/data UDP:10.0.2.2:{port}");
    board.sh(&format!("{socat} & split 2; kill $!; wait"));
    let summary = text(&listener.signal(Signal::INT).stderr);
    assert!(
        summary.contains("packets, 0 lost, 0 duplicated, 0 reordered ("),
        "{summary}"
    );
    assert_split(board, "udp.rprof");
}
