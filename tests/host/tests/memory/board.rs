// SPDX-License-Identifier: MIT OR Apache-2.0

//! Snapshots and counters from a real kernel, by every route, on one small board.

use std::process::Command;

use rprof_tests::background::Background;
use rprof_tests::fixture::SharedBoard;
use rprof_tests::live::{LiveBoard, get_native_arch};
use rprof_tests::output::{assert_refused, text};
use rprof_tests::recording::assert_drained;
use rprof_tests::wait::wait_for_data;
use rprof_tests::{on_both_arches, run};
use rustix::process::Signal;
use serde_json::Value;

use crate::built::assert_says;

const MEGABYTES: u64 = 256;

static BOARD: SharedBoard = SharedBoard::new(|arch| {
    let memory = MEGABYTES.to_string();
    // Otherwise the CPUs' own lists hold up to 24 MiB of free pages, which no counter includes.
    let short_lists = "sysctl.vm.percpu_pagelist_high_fraction=1000";
    let options = ["--mem", &memory, "--slowdown", "2", "--append", short_lists];
    LiveBoard::boot_with(arch, &options)
});

on_both_arches!(
    cat_takes_a_snapshot,
    a_missing_module_is_reported,
    a_coarse_snapshot_is_reported,
    a_recording_has_counters_and_shows_what_grew,
    the_agent_takes_snapshots_while_it_records,
    the_culprit_is_named,
);

fn cat_takes_a_snapshot(arch: &'static str) {
    let board = &BOARD.lock(arch);
    board.sh("cat /proc/profile/maps >cat.rprof");
    maps(&mut board.rprof(&["maps", "cat.rprof"]));
}

#[test]
fn rprof_on_the_board_takes_a_snapshot() {
    assert_says(
        &BOARD.lock(get_native_arch()).sh("rprof maps"),
        "Slab cache",
    );
}

fn a_missing_module_is_reported(arch: &'static str) {
    let board = &BOARD.lock(arch);
    board.sh("rmmod rust_profiler");
    assert_refused(&board.remote("maps", "").output().unwrap(), "not loaded");
    board.sh("insmod /rust_profiler.ko");
}

fn a_coarse_snapshot_is_reported(arch: &'static str) {
    let board = &BOARD.lock(arch);
    board.sh("rmmod rust_profiler; insmod /rust_profiler.ko map_regions=256");
    let coarse = maps(&mut board.remote("maps", ""));
    assert_says(coarse["notes"][0].as_str().unwrap(), "coarse");
    board.sh("rmmod rust_profiler; insmod /rust_profiler.ko");
}

/// The JSON of a snapshot, which must be whole and account for the board's memory.
#[track_caller]
fn maps(command: &mut Command) -> Value {
    let report: Value = serde_json::from_str(&run(command.arg("--json"))).unwrap();
    assert_eq!(report["complete"], true);
    let pages = report["pages"].as_object().unwrap().values();
    let pages: u64 = pages.map(|pages| pages.as_u64().unwrap()).sum();
    let megabytes = (pages * report["page_size"].as_u64().unwrap()) >> 20;
    assert!(megabytes.abs_diff(MEGABYTES) <= 2, "{megabytes} MiB");
    report
}

fn a_recording_has_counters_and_shows_what_grew(arch: &'static str) {
    let board = &BOARD.lock(arch);
    board.sh("insmod /opt/rprof/modules/counter_sample.ko
        rprofd record -a -F 100 --maps 0.5 -o local.rprof -- sh -c \
            'sleep 1; dd if=/dev/zero of=/tmp/grown bs=1M count=16; sleep 1'
        rm /tmp/grown; rmmod counter_sample");
    assert_drained(&board.path("local.rprof"));
    let memory = maps(&mut board.rprof(&["maps", "local.rprof"]));
    assert!(memory["snapshots"].as_u64().unwrap() >= 4, "{memory}");
    let grown = memory["growth"]["kinds"]["shared"].as_i64().unwrap();
    assert!(grown.abs_diff(4096) < 100, "{grown} pages");

    let report = board.report("local.rprof");
    assert_eq!(report["sessions"].as_array().unwrap().len(), 1);
    let figure = |name: &str, key: &str| {
        let mut counters = report["counters"].as_array().unwrap().iter();
        counters
            .find(|counter| counter["name"] == name)
            .expect(name)[key]
            .as_f64()
            .unwrap()
    };
    let rate = figure("sample_ticks", "rate");
    assert!((80.0..120.0).contains(&rate), "{rate}");
    assert!(figure("free_memory_bytes", "max") - figure("free_memory_bytes", "min") > 8e6);
    assert!(figure("largest_free_block_bytes", "min") >= 4096.0);
}

fn the_agent_takes_snapshots_while_it_records(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let recorder = Background::spawn(&mut board.record("-F 100 --maps 1000 -o agent.rprof"));
    wait_for_data(&board.path("agent.rprof"));
    maps(&mut board.remote("maps", ""));
    let output = recorder.signal(Signal::INT);
    assert_says(&text(&output.stderr), "with 2 snapshots of memory");
    assert_drained(&board.path("agent.rprof"));
    assert_eq!(
        maps(&mut board.rprof(&["maps", "agent.rprof"]))["snapshots"],
        2
    );
}

fn the_culprit_is_named(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let outside_cma = |want: &Value| want["blocks"] != want["blocks_in_cma"];
    assert!(outside_cma(
        &maps(&mut board.remote("maps", "--want 4M"))["want"]
    ));
    board.sh("insmod /opt/rprof/modules/fragmenter.ko");
    let report = maps(&mut board.remote("maps", "--want 4M"));
    let want = &report["want"];
    assert!(!outside_cma(want), "{report}");
    assert!(
        report["pages"]["free"].as_u64().unwrap() > 30 << 8,
        "{report}"
    );
    assert_eq!(want["culprits"][0]["cache"], "fragmenter", "{want}");
    board.sh("rmmod fragmenter");
}
