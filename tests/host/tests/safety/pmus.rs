// SPDX-License-Identifier: MIT OR Apache-2.0

//! `-e` beside perf's own limit on the rate of samples, and on a board with two kinds of core.

use std::fs;

use crate::{FAST_BOARD, SLOW_BOARD, read_numbers, read_total};

/// Only arm64's guest has a PMU that perf times.
pub(crate) fn make_fast_steps(arch: &str) -> Vec<(&'static str, String)> {
    const LIMIT: &str = "limit=/proc/sys/kernel/perf_event_max_sample_rate";
    let steps = [
        (
            "sample_rate",
            "cat $limit >limits
            for stacks in full fp; do
                record out -e cycles -c 200000 --stacks $stacks -- worst_cases recursion 50 gaps
                record out -e cycles -c 100000 --stacks $stacks -- load kernel 10000
            done
            cat $limit >>limits",
        ),
        (
            "low_sample_rate",
            "usual=$(cat $limit); echo 100 >$limit
            record out -e cycles:u -c 100000 --stacks none -- load user 50000 >elapsed
            echo $usual >$limit",
        ),
    ];
    let steps = steps.map(|(name, script)| (name, format!("{LIMIT}\n{script}")));
    steps.into_iter().filter(|_| arch == "arm64").collect()
}

pub(crate) const HYBRID_STEP: (&str, &str) = (
    "hybrid",
    "insmod /opt/rprof/modules/fake_pmu.ko interrupts=0 hybrid=1
    cat /proc/profile/events >events
    record raw -a -e r3c -c 1000 -d 0.1
    if rprofd record -e instructions -- true 2>error; then exit 1; fi
    record first -a -C 0 -e instructions -c 1000 -d 0.1",
);

#[test]
fn perf_s_limit_is_not_lowered() {
    let limits = read_numbers(&FAST_BOARD.get("arm64").copy_step("sample_rate"), "limits");
    assert_eq!(limits, [100_000, 100_000]);
}

#[test]
fn a_low_limit_loses_no_events() {
    let board = FAST_BOARD.get("arm64").copy_step("low_sample_rate");
    let expected = read_numbers(&board, "elapsed")[0] as f64 / 100_000.0;
    let recorded = read_total(&board, "out", "recorded");
    assert!(
        (recorded / expected - 1.0).abs() < 0.05,
        "{recorded}, not {expected}"
    );
}

#[test]
fn events_are_listed_for_each_kind_of_core() {
    let board = SLOW_BOARD.get("x86_64").copy_step("hybrid");
    let listing = fs::read_to_string(board.path("events")).unwrap();
    let expected = "cycles counts\ninstructions counts cpus=0\ninstructions absent cpus=1\n";
    assert!(listing.contains(expected), "{listing}");
}

#[test]
fn a_raw_event_is_opened_on_each_kind_of_core() {
    let report = SLOW_BOARD.get("x86_64").copy_step("hybrid").report("raw");
    let cpus = report["cpus"].as_array().unwrap().iter();
    let sampled = cpus.filter(|cpu| cpu["samples"]["recorded"].as_u64() > Some(0));
    assert_eq!(sampled.count(), 2, "{}", report["cpus"]);
}

#[test]
fn an_event_that_one_kind_of_core_lacks_names_its_cpu() {
    let board = SLOW_BOARD.get("x86_64").copy_step("hybrid");
    let error = fs::read_to_string(board.path("error")).unwrap();
    assert!(
        error.contains("cannot count instructions on CPU 1"),
        "{error}"
    );
    assert!(read_total(&board, "first", "recorded") > 0.0);
}
