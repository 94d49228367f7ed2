// SPDX-License-Identifier: MIT OR Apache-2.0

//! `-e`: on arm64's emulated PMU, on page faults, and on a made-up PMU that sends real NMIs.

use std::fs;

use rprof_tests::fixture::SharedRecordings;
use rprof_tests::folded::{count, stacks};
use rprof_tests::{Board, on_both_arches, run};
use serde_json::Value;

use crate::{books, split};

on_both_arches!(all_page_faults_are_counted);

const PRELUDE: &str =
    r#"record() { out=$1; shift; rprofd record -o /tmp/out "$@" >/dev/null; mv /tmp/out $out; }"#;

const FAULTS_STEP: (&str, &str) = (
    "faults",
    "record faults -e page-faults:u -e cpu-clock -- faults 500",
);

/// The emulator notices that `instructions` has overflowed only at an exception, such as the one
/// that `cycles` raises.
const ARM64_STEPS: [(&str, &str); 4] = [
    FAULTS_STEP,
    (
        "interrupted",
        "record interrupted -e instructions:u -e cycles -c 10007 -c 20011 -- split 0.1
        cat /proc/profile/events >events",
    ),
    (
        "polled",
        "record polled -e instructions:u -c 1009 --poll -F 40000 -- split 0.1",
    ),
    (
        "totals",
        "record raw -e r0008:u -e cycles -c 10007 -c 50021 -- load user 50000
        record total -e instructions:u -c 1009 --poll -F 20000 -- load user 50000
        perf stat -x, -o counted -e instructions:u load user 50000 >/dev/null
        record storm -e cycles -c 1 -- load user 50000",
    ),
];

const X86_64_STEPS: [(&str, &str); 5] = [
    FAULTS_STEP,
    (
        "refusal",
        "if rprofd record -e cycles -- true 2>refusal; then exit 1; fi",
    ),
    (
        "crowded",
        "insmod /opt/rprof/modules/fake_pmu.ko; trap 'rmmod fake_pmu' EXIT
        if rprofd record -e cycles,instructions,cycles:u -- true 2>crowded; then exit 1; fi",
    ),
    (
        "nmis",
        "insmod /opt/rprof/modules/fake_pmu.ko; trap 'rmmod fake_pmu' EXIT
        record nmis -a -e cycles,page-faults,cpu-clock -- taskset 2 sh -c \
            'insmod /opt/rprof/modules/irqs_off.ko; faults 3000; split 0.5'",
    ),
    (
        "silent",
        "insmod /opt/rprof/modules/fake_pmu.ko interrupts=0
        cat /proc/profile/events >events
        record silent -e cycles -c 1000 -- split 0.3",
    ),
];

static RECORDINGS: SharedRecordings = SharedRecordings::new(|arch| {
    let board = Board::new(arch);
    match arch {
        "arm64" => board.run_steps(&["--icount", "--peers"], PRELUDE, &ARM64_STEPS),
        _ => board.run_steps(&["--cpus", "2", "--slowdown", "4"], PRELUDE, &X86_64_STEPS),
    }
    board
});

fn read_text(board: &Board, name: &str) -> String {
    fs::read_to_string(board.path(name)).unwrap()
}

fn event<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut events = report["events"].as_array().unwrap().iter();
    events.find(|event| event["name"] == name).unwrap()
}

fn all_page_faults_are_counted(arch: &'static str) {
    let board = &RECORDINGS.get(arch).copy_step("faults");
    let faults = stacks(board, "faults", &[]);
    let [many, few] =
        ["many_faults", "few_faults"].map(|function| count(&faults, |it| it.has(function)));
    // The dynamic linker may take a few more on their behalf.
    assert!(
        (1500..1510).contains(&many) && (500..510).contains(&few),
        "{many}, {few}"
    );
    // A slow CPU's budget omits the stacks that follow the costly first ones of a process.
    let complete_count = count(&faults, |it| it.has("main") && it.has("few_faults"));
    assert!(complete_count >= 450, "{complete_count} of {few}");

    let text = run(&mut board.rprof_with_symbols(&["report", "faults"]));
    let headings = text.lines().find(|line| line.contains("Function")).unwrap();
    assert!(headings.contains("page-faults:u") && headings.contains("cpu-clock"));
    let ticks = stacks(board, "faults", &["-e", "cpu-clock"]);
    let recorded = books(event(&board.report("faults"), "cpu-clock"))[1];
    assert_eq!(count(&ticks, |_| true), recorded);
}

/// Checks the shares of `split` in a recording of `instructions:u`.
fn check_instruction_shares(board: &Board, recording: &str, is_polled: bool) {
    let (samples, share) = split(&stacks(board, recording, &[]));
    assert!(
        samples > 3000 && (share - 0.75).abs() < 0.04,
        "{samples}, {share}"
    );
    let report = board.report(recording);
    assert_eq!(event(&report, "instructions:u")["polled"], is_polled);
    assert_eq!(report["modes"]["kernel"], 0);
}

#[test]
fn pmu_interrupts_give_the_right_shares() {
    let board = RECORDINGS.get("arm64").copy_step("interrupted");
    assert!(read_text(&board, "events").contains("instructions interrupts\n"));
    check_instruction_shares(&board, "interrupted", false);
    assert_eq!(
        event(&board.report("interrupted"), "cycles")["count"],
        20_011
    );
}

#[test]
fn polling_gives_the_right_shares() {
    let board = RECORDINGS.get("arm64").copy_step("polled");
    check_instruction_shares(&board, "polled", true);
}

/// The instructions that `perf stat` counted in the step `totals`.
fn read_perf_count(board: &Board) -> f64 {
    let counted = read_text(board, "counted");
    let line = counted.lines().find(|line| line.contains("instructions"));
    line.unwrap().split(',').next().unwrap().parse().unwrap()
}

#[test]
fn totals_agree_with_perf() {
    let board = RECORDINGS.get("arm64").copy_step("totals");
    let expected = read_perf_count(&board);
    for recording in ["raw", "total"] {
        let total = board.report(recording)["events"][0]["total"]
            .as_f64()
            .unwrap();
        assert!(
            (total / expected - 1.0).abs() < 0.02,
            "{recording}: {total}, not {expected}"
        );
    }
}

#[test]
fn an_event_count_of_one_is_throttled() {
    let board = RECORDINGS.get("arm64").copy_step("totals");
    // The interrupts add instructions of their own, but within the budget.
    let storm = books(&board.report("storm"))[1] as f64 / read_perf_count(&board);
    assert!((0.85..1.4).contains(&storm), "{storm}");
}

#[test]
fn an_absent_pmu_is_reported() {
    let board = RECORDINGS.get("x86_64").copy_step("refusal");
    let refusal = read_text(&board, "refusal");
    assert!(refusal.contains("cannot count cycles: the board has no PMU"));
    assert!(refusal.contains("sample by the timer"));
}

#[test]
fn too_many_counters_are_refused() {
    let board = RECORDINGS.get("x86_64").copy_step("crowded");
    assert!(read_text(&board, "crowded").contains("counters are in use"));
}

#[test]
fn nmis_see_into_code_that_has_interrupts_off() {
    let board = RECORDINGS.get("x86_64").copy_step("nmis");
    let report = board.report("nmis");
    for name in ["cycles", "page-faults", "cpu-clock"] {
        assert!(books(event(&report, name))[1] > 0, "{name}");
    }
    let nmis = stacks(&board, "nmis", &[]);
    // No timer can stop a function that this one calls.
    let hidden = count(&nmis, |it| {
        it.has("hold_interrupts_off") && it.has("ktime_get") && it.has("do_one_initcall")
    });
    assert!(hidden > 0 && split(&nmis).0 > 0, "{nmis:?}");
}

#[test]
fn pmu_without_interrupts_is_polled() {
    let board = RECORDINGS.get("x86_64").copy_step("silent");
    assert!(read_text(&board, "events").contains("cycles counts\n"));
    assert_eq!(event(&board.report("silent"), "cycles")["polled"], true);
    assert!(split(&stacks(&board, "silent", &[])).0 > 0);
    let said = run(&mut board.rprof_with_symbols(&["report", "silent"]));
    assert!(said.contains("read from the timer"), "{said}");
}
