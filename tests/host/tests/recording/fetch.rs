// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof record --board` fetches what the host lacks, and the recording then needs nothing.

use std::fs;

use rprof_tests::live::LiveBoard;
use rprof_tests::recording::samples_in;
use rprof_tests::{on_both_arches, run};
use serde_json::Value;

use crate::BOARD;

on_both_arches!(
    a_file_is_fetched_once,
    a_deleted_file_is_fetched,
    a_file_in_a_container_is_fetched,
    only_trusted_jit_maps_are_fetched,
);

/// Empties the host's cache of fetched files.
fn clear_cache(board: &LiveBoard) {
    if board.path("cache").exists() {
        fs::remove_dir_all(board.path("cache")).unwrap();
    }
}

/// The report as a colleague sees it: no board, no cache, no `--symbols`.
fn report(board: &LiveBoard) -> Value {
    let mut command = board.rprof(&["report", "run.rprof", "--json"]);
    command.env("XDG_CACHE_HOME", board.path("another-cache"));
    serde_json::from_str(&run(&mut command)).unwrap()
}

fn a_file_is_fetched_once(arch: &'static str) {
    let board = &BOARD.lock(arch);
    clear_cache(board);
    let split = board.start("split 1000");
    let options = format!("--stacks none --user -p {split}");
    for fetches in [true, false] {
        let stderr = board.record_during(&mut board.record(&options), "run.rprof", "sleep 0.3");
        assert_eq!(
            stderr.contains("/split from the board"),
            fetches,
            "{stderr}"
        );
        assert!(samples_in(&report(board), "three_quarters") > 0);
    }
}

/// Checks that the functions of a copy of `split`, which `launch` runs, are named.
fn check_copy_is_fetched(board: &LiveBoard, launch: &str, after_exec: &str) {
    clear_cache(board);
    board.sh("mkdir -p /tmp/own");
    let pid = board.start(launch);
    board.sh(&format!(
        "until grep -q copy /proc/{pid}/comm; do sleep 0.1; done; {after_exec}"
    ));
    let stderr = board.record_during(&mut board.record(""), "run.rprof", "sleep 0.3");
    assert!(samples_in(&report(board), "three_quarters") > 0, "{stderr}");
}

const RUN_COPY: &str = "cp /opt/rprof/programs/split /tmp/own/copy; exec /tmp/own/copy 1000";

fn a_deleted_file_is_fetched(arch: &'static str) {
    let board = &BOARD.lock(arch);
    check_copy_is_fetched(board, &format!("sh -ec '{RUN_COPY}'"), "rm /tmp/own/copy");
}

fn a_file_in_a_container_is_fetched(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let launch = format!("unshare -m sh -ec 'mount -t tmpfs own /tmp/own; {RUN_COPY}'");
    check_copy_is_fetched(board, &launch, "");
}

/// The processes have ended when their maps are asked for.
fn only_trusted_jit_maps_are_fetched(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let map = |name| format!("echo 10000000 4 {name} >/tmp/perf-\\$\\$.map");
    let as_nobody = |script: String| {
        format!("su -s /bin/sh nobody -c \"{script}; exec /opt/rprof/programs/generated\"")
    };
    let as_root = |script: String| format!("sh -ec \"{script}; exec generated\"");
    let contained = format!("mount -t tmpfs own /tmp; {}", map("contained"));
    board.sh("echo 10000000 4 linked >/tmp/secret");
    for command in [
        as_nobody(map("owned")),
        format!("unshare -mpf {}", as_root(contained)),
        as_root(format!(
            "{}; chown nobody /tmp/perf-\\$\\$.map",
            map("foreign")
        )),
        as_root("ln -s secret /tmp/perf-\\$\\$.map".into()),
    ] {
        board.start(&command);
    }
    board.sh("until [ $(pidof generated | wc -w) = 4 ]; do sleep 0.1; done");

    let script =
        "sleep 1; kill -KILL $(pidof generated); while pidof generated; do sleep 0.1; done";
    let said = board.record_during(&mut board.record(""), "run.rprof", script);

    let report = report(board);
    let named =
        ["owned", "contained", "foreign", "linked"].map(|name| samples_in(&report, name) > 0);
    assert_eq!(named, [true, true, false, false], "{said}");
    assert!(
        said.contains("does not belong to the process's user"),
        "{said}"
    );
    assert!(said.contains("it is a link"), "{said}");
}
