// SPDX-License-Identifier: MIT OR Apache-2.0

//! An arm64 board counts the same arcs, also beside a recording of the system.

use std::fs;

use rprof_tests::fixture::SharedRecordings;
use rprof_tests::run;
use serde_json::Value;

use crate::arcs::{CASES, check_storm};
use crate::{Bench, COMPILERS, arcs, expected, function, isolation, list};

/// The shared directory is not cached, and the module asks no server for a build ID, so the
/// sampled program runs from `/tmp`.
const STEPS: [(&str, &str); 12] = [
    ("cases", "count ../gcc-* ../clang-*"),
    ("hardening", "count ../hardened"),
    ("signals", "count ../storm >turns"),
    ("seccomp", "isolate allow-list 0"),
    ("capabilities", "isolate capabilities 0"),
    ("setuid", "isolate setuid 143"),
    ("chroot", "isolate chroot 143"),
    ("user-namespace", "isolate user-namespace 0"),
    ("pid-namespace", "isolate pid-namespace 0"),
    ("mlockall", "isolate mlockall 0"),
    ("limited-mlockall", "isolate limited-mlockall 0"),
    (
        "system",
        "cp ../times ../counter.so .; cp times counter.so /tmp
        rprofd record -o system.rprof -- env RPROF_CALLS=times.rprof LD_PRELOAD=/tmp/counter.so /tmp/times",
    ),
];

/// In a step, `count PATH…` copies each program and runs it, counting into `NAME.rprof`.
/// `isolate MODE STATUS` runs `isolation.c`, checks its exit status, and waits for its collector.
const PRELUDE: &str = r#"count() {
    for path; do name=${path##*/}; cp $path .; RPROF_CALLS=$name.rprof ./$name; done
}
isolate() {
    cp ../isolation .
    status=0
    RPROF_CALLS=run.rprof ./isolation $1 || status=$?
    test $status = $2
    while grep -qs '(rprof-calls) [^Z]' /proc/[0-9]*/stat; do sleep 0.1; done
}"#;

static RECORDINGS: SharedRecordings = SharedRecordings::new(|arch| {
    let bench = Bench::new(arch);
    for compiler in COMPILERS {
        for (source, _) in CASES {
            bench.build(compiler, source, &format!("{compiler}-{source}"), &[]);
        }
    }
    let hardened = [
        "-fomit-frame-pointer",
        "-mbranch-protection=standard",
        "-static",
    ];
    bench.build("gcc", CASES[1].0, "hardened", &hardened);
    bench.build("gcc", "storm.c", "storm", &[]);
    bench.build("gcc", "isolation.c", "isolation", &[]);
    run(&mut bench.compiler("gcc", "times.c", "times"));
    fs::copy(bench.library("so"), bench.board.path("counter.so")).unwrap();
    bench.board.run_steps(&["--slowdown", "2"], PRELUDE, &STEPS);
    bench.board
});

/// A private copy of the files that the guest's step `name` wrote.
fn copy_step(name: &str) -> Bench {
    let arch = "arm64";
    Bench {
        board: RECORDINGS.get(arch).copy_step(name),
        arch,
    }
}

#[test]
fn each_program_has_its_arcs() {
    let bench = copy_step("cases");
    for compiler in COMPILERS {
        for (source, words) in CASES {
            let report = bench.report(&[&format!("{compiler}-{source}.rprof")]);
            assert_eq!(arcs(&report), expected(words), "{compiler} {source}");
        }
    }
}

#[test]
fn a_hardened_program_has_its_arcs() {
    let report = copy_step("hardening").report(&["hardened.rprof"]);
    assert_eq!(arcs(&report), expected(CASES[1].1));
}

#[test]
fn a_signal_may_interrupt_a_hook() {
    let bench = copy_step("signals");
    let turns = fs::read_to_string(bench.board.path("turns")).unwrap();
    check_storm(&turns, &bench.report(&["storm.rprof"]));
}

/// Checks the arcs that the step `name` recorded of `isolation.c`, and returns the report.
#[track_caller]
fn assert_isolation_arcs(name: &str) -> Value {
    let report = copy_step(name).report_all_recordings();
    assert_eq!(arcs(&report), expected(isolation::ARCS));
    report
}

#[test]
fn a_program_under_an_allow_list_is_counted() {
    assert_isolation_arcs("seccomp");
}

#[test]
fn setgid_succeeds_with_one_threads_capabilities() {
    assert_isolation_arcs("capabilities");
}

#[test]
fn counts_survive_setuid_and_sigterm() {
    assert_isolation_arcs("setuid");
}

#[test]
fn counts_survive_chroot_and_sigterm() {
    assert_isolation_arcs("chroot");
}

#[test]
fn the_program_can_unshare_its_user_namespace() {
    assert_isolation_arcs("user-namespace");
}

#[test]
fn mlockall_does_not_commit_the_reserved_memory() {
    assert_isolation_arcs("mlockall");
}

#[test]
fn mlockall_succeeds_under_the_default_limit() {
    assert_isolation_arcs("limited-mlockall");
}

#[test]
fn a_child_in_a_new_pid_namespace_is_sampled() {
    let report = assert_isolation_arcs("pid-namespace");
    assert!(function(&report, "main")["time_ns"].as_u64() > Some(100_000_000));
}

#[test]
fn counts_combine_with_a_recording_of_the_system() {
    let bench = copy_step("system");
    let [system, counts] = ["system.rprof", "times.rprof"].map(|name| bench.report(&[name]));
    let both = bench.report(&["system.rprof", "times.rprof"]);
    assert_eq!(
        (&both["samples"], arcs(&both)),
        (&system["samples"], arcs(&counts))
    );
    assert!(counts["samples"]["recorded"].as_u64() > Some(0));
    let direct = function(&both, "direct");
    let sampled = |name: &str, field: &str| {
        let function = list(&system["functions"])
            .iter()
            .find(|it| it["name"] == name);
        function.map_or(0, |function| function[field].as_u64().unwrap())
    };
    assert_eq!(direct["total"], sampled("direct", "total"));
    assert_eq!(
        direct["total_time_ns"],
        function(&counts, "direct")["total_time_ns"]
    );
    bench.text(&[
        "export",
        "system.rprof",
        "-f",
        "gmon",
        "--file",
        "times",
        "-o",
        "gmon.out",
    ]);
    let flat = run(&mut bench.command(&["aarch64-linux-gnu-gprof", "-b", "times"]));
    assert!(sampled("heavy", "self") > 0);
    assert!(flat.contains(" heavy\n"), "{flat}");
    let text = bench.text(&["report", "system.rprof", "times.rprof", "--sort", "calls"]);
    let mut table = text.lines().skip_while(|line| !line.contains("Per call"));
    let [headings, first] =
        [(); 2].map(|()| Vec::from_iter(table.next().unwrap().split_whitespace()));
    assert_eq!(headings[..5], ["Self", "Total", "Samples", "Time", "Calls"]);
    assert!(first.contains(&"51") && first.contains(&"direct"), "{text}");
}
