// SPDX-License-Identifier: MIT OR Apache-2.0

//! What goes wrong on a board gets one line that names the cause, and costs no recording.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Output;

use rprof_tests::background::Background;
use rprof_tests::live::LiveBoard;
use rprof_tests::output::{assert_refused, text};
use rprof_tests::recording::assert_drained;
use rprof_tests::wait::wait_for_data;
use rprof_tests::{on_both_arches, run};
use rustix::process::Signal;

use crate::BOARD;

on_both_arches!(
    the_key_file_is_private,
    a_wrong_key_is_refused,
    a_missing_process_is_refused,
    a_busy_profiler_is_refused,
    an_unprivileged_user_is_refused,
    a_full_disk_keeps_both_recordings,
    a_killed_host_frees_the_profiler,
    a_missing_module_is_reported,
    a_stopped_agent_drains_its_session,
);

fn the_key_file_is_private(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let key_mode = board.path("key").metadata().unwrap().permissions().mode();
    assert_eq!(key_mode & 0o777, 0o600);
}

/// Checks that `record`, which writes to `earlier.rprof`, fails with `cause` and keeps that file.
#[track_caller]
fn assert_refused_without_loss(board: &LiveBoard, record: impl FnOnce() -> Output, cause: &str) {
    fs::write(board.path("earlier.rprof"), "earlier").unwrap();
    assert_refused(&record(), cause);
    assert_eq!(fs::read(board.path("earlier.rprof")).unwrap(), b"earlier");
    let entries = fs::read_dir(board.path(".")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names = Vec::from_iter(names.filter(|name| name.starts_with("earlier")));
    assert_eq!(names, ["earlier.rprof"]);
}

#[track_caller]
fn assert_both_refuse(board: &LiveBoard, options: &str, cause: &str) {
    let options = format!("-o earlier.rprof {options} -- touch ran");
    assert_refused_without_loss(board, || board.record(&options).output().unwrap(), cause);
    assert_refused_without_loss(
        board,
        || board.try_sh(&format!("rprofd record {options}")),
        cause,
    );
    assert!(!board.path("ran").exists(), "COMMAND ran without a session");
}

fn a_wrong_key_is_refused(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let mut command = board.record("-o earlier.rprof");
    command.env("RPROF_KEY", "0".repeat(64));
    assert_refused_without_loss(board, || command.output().unwrap(), "wrong key");
}

fn a_missing_process_is_refused(arch: &'static str) {
    let board = &BOARD.lock(arch);
    assert_both_refuse(board, "-p 99999", "there is no process 99999");
}

/// The session that holds the profiler is not disturbed, and Ctrl-C drains it.
fn a_busy_profiler_is_refused(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let owner = board.start("rprofd record -o owner.rprof");
    wait_for_data(&board.path("owner.rprof"));
    assert_both_refuse(
        board,
        "",
        &format!("the profiler is busy: process {owner} (rprofd)"),
    );
    board.sh(&format!(
        "kill -INT {owner}; while [ -e /proc/{owner} ]; do sleep 0.1; done"
    ));
    assert_drained(&board.path("owner.rprof"));
}

fn an_unprivileged_user_is_refused(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let output = board.try_sh("su -s /bin/sh nobody -c 'rprofd record -o /tmp/nobody.rprof'");
    assert_refused(&output, "run as root");
}

fn a_full_disk_keeps_both_recordings(arch: &'static str) {
    let board = &BOARD.lock(arch);
    board.sh("mkdir /tmp/small; mount -t tmpfs -o size=32k small /tmp/small; echo earlier >/tmp/small/run");
    let output = board.try_sh("rprofd record -F 5000 -o /tmp/small/run");
    assert_refused(&output, "No space left");
    assert_refused(&output, "what was recorded is in /tmp/small/run.");
    assert_eq!(
        board.sh("cp /tmp/small/run.*.part part.rprof; cat /tmp/small/run"),
        "earlier"
    );
    assert!(board.report("part.rprof")["samples"]["recorded"].as_u64() > Some(0));
}

fn a_killed_host_frees_the_profiler(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let recorder = Background::spawn(&mut board.record("-o killed.rprof"));
    wait_for_data(&board.path("killed.rprof"));
    recorder.signal(Signal::KILL);
    assert_both_refuse(board, "", "the profiler is busy: the host 10.0.2.2:");
    board.sh("sleep 15");
    run(&mut board.record("-o next.rprof -d 0.1"));
}

fn a_missing_module_is_reported(arch: &'static str) {
    let board = &BOARD.lock(arch);
    board.sh("rmmod rust_profiler");
    assert_both_refuse(board, "", "the module is not loaded");
    board.sh("insmod /rust_profiler.ko");
}

fn a_stopped_agent_drains_its_session(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let recorder = Background::spawn(&mut board.record("-o cut.rprof"));
    wait_for_data(&board.path("cut.rprof"));
    board.stop_agent();
    let output = recorder.finish();
    assert_refused(&output, "rprofd was stopped");
    assert!(text(&output.stderr).contains("what was recorded is in cut.rprof"));
    assert_drained(&board.path("cut.rprof"));
    board.start_agent();
}
