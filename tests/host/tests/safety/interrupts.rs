// SPDX-License-Identifier: MIT OR Apache-2.0

//! One interrupt adds at most 50,000 instructions. They are counted, not timed.

use rprof_tests::on_both_arches;

use crate::{FAST_BOARD, read_numbers, read_total};

const MAX_ADDED_INSTRUCTIONS: u64 = 50_000;

/// Each step prints the longest interruption without the profiler, and then one for each `measure`.
const PRELUDE: &str = r#"measure() {
    load=$1; shift; record out -a "$@" -- worst_cases $load 25 gaps >>gaps
}
sleep 1; worst_cases shallow 25 gaps >gaps"#;

const STEPS: [(&str, &str); 7] = [
    (
        "full_stacks",
        "for load in coroutines recursion distinct_frames doubles return_addresses; do
            measure $load
        done",
    ),
    (
        "large_frames",
        "measure large_frame -F 4000; measure huge_frame -F 4000 --stack-kb 1024",
    ),
    ("mappings", "measure data_pointers; measure code_pointers"),
    (
        "frame_pointers",
        "for load in recursion distinct_frames; do
            measure $load --stacks fp --depth 8192; measure $load --stacks fp --table
        done",
    ),
    (
        "flight_recorder",
        "echo rate=4000 >/proc/profile/flight
        measure distinct_frames -F 4000
        echo off >/proc/profile/flight",
    ),
    (
        "module_symbols",
        "echo rate=4000 >/proc/profile/flight; insmod /opt/rprof/modules/many_symbols.ko
        cat /sys/module/many_symbols/parameters/longest_gap >>gaps
        echo off >/proc/profile/flight",
    ),
    (
        "events",
        "measure distinct_frames -e cpu-clock,cpu-clock:u,page-faults $PMU_EVENTS --poll
        measure distinct_frames -e cpu-clock $PMU_EVENTS",
    ),
];

pub(crate) const INVALID_POINTERS_STEP: (&str, &str) = (
    "invalid_pointers",
    "record out -F 20000 --budget 50 -- sh -c 'for seed in 1 2 3 4; do wild $seed; done'",
);

pub(crate) fn make_steps(arch: &str) -> Vec<(&'static str, String)> {
    let events = match arch {
        "arm64" => "-e cycles,instructions,r0011 -c 500000",
        _ => "",
    };
    let make_step = |(name, script)| (name, format!("PMU_EVENTS='{events}'\n{PRELUDE}\n{script}"));
    STEPS.map(make_step).into()
}

#[track_caller]
fn assert_bounded(arch: &'static str, step: &str) {
    let gaps = read_numbers(&FAST_BOARD.get(arch).copy_step(step), "gaps");
    let (unprofiled, profiled) = gaps.split_first().unwrap();
    let longest = profiled.iter().max().unwrap();
    println!("{step}: {gaps:?}");
    assert!(longest - unprofiled <= MAX_ADDED_INSTRUCTIONS, "{gaps:?}");
    assert!(
        *longest > unprofiled + 8000,
        "nothing was expensive: {gaps:?}"
    );
}

on_both_arches!(
    whatever_the_stack,
    whatever_the_frame_size,
    whatever_the_mappings,
    whatever_the_frame_pointer_chain,
    beside_the_flight_recorder,
    while_the_flight_recorder_names_a_large_module,
    with_several_events,
    any_stack_pointer_is_sampled,
);

fn whatever_the_stack(arch: &'static str) {
    assert_bounded(arch, "full_stacks");
}

fn whatever_the_frame_size(arch: &'static str) {
    assert_bounded(arch, "large_frames");
}

fn whatever_the_mappings(arch: &'static str) {
    assert_bounded(arch, "mappings");
}

fn whatever_the_frame_pointer_chain(arch: &'static str) {
    assert_bounded(arch, "frame_pointers");
}

fn beside_the_flight_recorder(arch: &'static str) {
    assert_bounded(arch, "flight_recorder");
}

fn while_the_flight_recorder_names_a_large_module(arch: &'static str) {
    assert_bounded(arch, "module_symbols");
}

fn with_several_events(arch: &'static str) {
    assert_bounded(arch, "events");
}

/// An interrupt that never ended would fail the boot.
fn any_stack_pointer_is_sampled(arch: &'static str) {
    let board = FAST_BOARD.get(arch).copy_step("invalid_pointers");
    assert!(read_total(&board, "out", "recorded") > 400.0);
}
