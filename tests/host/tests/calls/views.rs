// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the views make of counts. The recording is of `programs/times.c` on an arm64 board, packed,
//! and is never remade.

use std::fs;

use rprof_tests::checkout;

use crate::{Bench, NATIVE, arcs, expected, function};

fn bench() -> Bench {
    let bench = Bench::new(NATIVE);
    for (from, to) in [
        ("v1-calls.rprof", "run.rprof"),
        ("v1-full.rprof", "system.rprof"),
    ] {
        fs::copy(
            checkout("tests/host/recordings").join(from),
            bench.board.path(to),
        )
        .unwrap();
    }
    bench
}

/// The lines of some output, with one space between cells.
fn lines(text: &str) -> Vec<String> {
    let cells = text
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()));
    cells.map(|cells| cells.join(" ")).collect()
}

#[test]
fn version_1_keeps_its_counts_times_and_names() {
    let bench = bench();
    let report = bench.report(&["run.rprof"]);
    let all = ">main=1 main>direct=1 direct>direct=50 direct>heavy=1 main>nap=1 main>ping=1 \
               ping>pong=50 pong>ping=49";
    assert_eq!(arcs(&report), expected(all));
    let pong = function(&report, "pong");
    assert!(pong["self"] == 304 && pong["time_per_call_ns"] == 6_080_000.0);
    assert_eq!(function(&report, "main")["total"], 899);
    let folded = bench.text(&["export", "run.rprof", "--format", "folded"]);
    assert_eq!(folded, "times;pong 304\ntimes;heavy 595\n");
}

#[test]
fn rows_are_sorted_by_any_column() {
    let bench = bench();
    for (order, first) in [
        ("self", "66.2% 66.2% 595 ms 1 595 ms 595 ms heavy times"),
        ("total", "0.0% 100.0% 0 1 - 899 ms main times"),
        ("calls", "0.0% 66.2% 0 51 - 11.7 ms direct times"),
        ("per-call", "66.2% 66.2% 595 ms 1 595 ms 595 ms heavy times"),
        ("total-per-call", "0.0% 100.0% 0 1 - 899 ms main times"),
    ] {
        let text = lines(&bench.text(&["report", "run.rprof", "--sort", order, "-n", "1"]));
        assert_eq!(text[1], "Calls 154 along 8 arcs in 1 thread");
        assert_eq!(text[5..7], [first, "(5 more)"], "{order}");
    }
    let mut refused = bench
        .board
        .rprof(&["report", "system.rprof", "--sort", "calls"]);
    assert!(!refused.output().unwrap().status.success());
}

#[test]
fn callers_and_callees_have_their_calls() {
    let text = lines(&bench().text(&["report", "run.rprof", "--calls", "direct"]));
    let wanted = "direct in times: 51 calls, 0 self, 595 ms total

        Calls Total Called from File
        50 0 direct times
        1 595 ms main times

        Calls Total Called File
        50 0 direct times
        1 595 ms heavy times";
    assert_eq!(text[4..], lines(wanted));
}

#[test]
fn counts_add_nothing_to_the_samples_beside_them() {
    let bench = bench();
    let folded = |files: &[&str]| bench.text(&[&["export", "--format", "folded"], files].concat());
    assert_eq!(
        folded(&["run.rprof", "system.rprof"]),
        folded(&["system.rprof"])
    );
    let both = bench.report(&["run.rprof", "system.rprof"]);
    assert_eq!(arcs(&both), arcs(&bench.report(&["run.rprof"])));
    assert_eq!(function(&both, "heavy")["self"], 0);
}
