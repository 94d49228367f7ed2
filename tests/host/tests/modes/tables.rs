// SPDX-License-Identifier: MIT OR Apache-2.0

//! `--table`. The guest's clock counts instructions, so a busy host changes nothing.

use std::fs;

use rprof_tests::fixture::SharedRecordings;
use rprof_tests::folded::{count, stacks};
use rprof_tests::{Board, on_both_arches};

use crate::{books, split};

on_both_arches!(
    a_table_excludes_full_stacks,
    a_table_gives_the_right_shares,
    a_table_counts_callchains,
    processes_with_one_pid_get_their_own_keys,
    overflow_is_counted,
    a_full_table_admits_new_hot_keys,
);

const PRELUDE: &str = r#"record() { out=$1; shift; rprofd record -F 20000 -o /tmp/out "$@" >/dev/null; mv /tmp/out $out; }"#;

const STEPS: [(&str, &str); 6] = [
    ("plain", "record plain --table -- split 0.2"),
    (
        "chains",
        "record chains --table --stacks fp -- sh -c 'load user 50000; load kernel 10000'",
    ),
    ("one", "record one --table=1 -- split 0.05"),
    (
        "late",
        "record late --table=63 -- sh -c 'load run 20 true; load kernel 10000; split 0.05'",
    ),
    (
        "twins",
        r#"as_pid='echo 4999 >/proc/sys/kernel/ns_last_pid;'
        record twins --table -- sh -ec "$as_pid twin_a 20 twin_b 20; $as_pid twin_b 20 twin_a 20; true""#,
    ),
    (
        "settings",
        "! rprofd record --table --stacks full -- true 2>refusal
        echo table=on >/proc/profile/config
        cat /proc/profile/config >config",
    ),
];

static RECORDINGS: SharedRecordings = SharedRecordings::new(|arch| {
    let board = Board::new(arch);
    board.run_steps(&["--icount"], PRELUDE, &STEPS);
    board
});

fn a_table_excludes_full_stacks(arch: &'static str) {
    let board = RECORDINGS.get(arch).copy_step("settings");
    let text = |name| fs::read_to_string(board.path(name)).unwrap();
    assert!(text("refusal").contains("a table cannot count full stacks"));
    assert!(text("config").contains("stacks=none"));
}

fn a_table_gives_the_right_shares(arch: &'static str) {
    let board = RECORDINGS.get(arch).copy_step("plain");
    let (samples, share) = split(&stacks(&board, "plain", &[]));
    assert!(
        samples > 3000 && (share - 0.75).abs() < 0.04,
        "{samples}, {share}"
    );
    let [.., lost] = books(&board.report("plain"));
    assert_eq!(lost, 0);
}

fn a_table_counts_callchains(arch: &'static str) {
    let board = RECORDINGS.get(arch).copy_step("chains");
    let chains = stacks(&board, "chains", &[]);
    let leaf = count(&chains, |it| it.has("leaf"));
    let whole = count(&chains, |it| {
        it.has("leaf") && it.has("descend") && it.has("outer")
    });
    assert!(leaf > 300 && whole * 100 >= leaf * 98, "{whole} of {leaf}");
    let calls = count(&chains, |it| it.has("do_faccessat") && it.has("access"));
    assert!(calls > 50, "{calls}");
    assert_eq!(count(&chains, |_| true), books(&board.report("chains"))[1]);
}

/// Both have their code at one address, and both have had one pid.
fn processes_with_one_pid_get_their_own_keys(arch: &'static str) {
    let board = RECORDINGS.get(arch).copy_step("twins");
    let twins = stacks(&board, "twins", &[]);
    for (process, function) in [("twin_a", "spin_a"), ("twin_b", "spin_b")] {
        let own = count(&twins, |it| it.has(function) && it.process == process);
        assert!(
            own > 100 && own == count(&twins, |it| it.has(function)),
            "{twins:?}"
        );
    }
}

/// Each sample is counted for its own key, or as overflow.
fn overflow_is_counted(arch: &'static str) {
    let board = RECORDINGS.get(arch).copy_step("one");
    let report = board.report("one");
    let [_, recorded, .., lost] = books(&report);
    assert!(lost > 100 && recorded > 0, "{recorded}, {lost}");
    assert_eq!(count(&stacks(&board, "one", &[]), |_| true), recorded);
    assert!(report["notes"].to_string().contains("tables overflowed"));
}

/// The table is full long before `split` starts.
fn a_full_table_admits_new_hot_keys(arch: &'static str) {
    let board = RECORDINGS.get(arch).copy_step("late");
    let [.., lost] = books(&board.report("late"));
    let (samples, share) = split(&stacks(&board, "late", &[]));
    assert!(lost > 100 && samples > 800, "{lost}, {samples}");
    assert!((share - 0.75).abs() < 0.08, "{share}");
}
