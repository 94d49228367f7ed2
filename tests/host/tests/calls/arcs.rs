// SPDX-License-Identifier: MIT OR Apache-2.0

//! Every arc is counted exactly, whatever the program does to its stack.

use rprof_tests::run;
use serde_json::Value;

use crate::{Bench, COMPILERS, NATIVE, arcs, expected, function, list};

/// Programs, and all their arcs.
pub(crate) const CASES: [(&str, &str); 4] = [
    (
        "shapes.c",
        ">before=1 before>leaf=1 >after=1 after>leaf=1 >main=1 main>mid=5 mid>many=5 mid>inl=10 \
         mid>leaf=5 main>elastic=3 elastic>inl=3 inl>innermost=13 inl>many=13 inl>leaf=13 \
         innermost>leaf=13 main>compare=1 main>fibonacci=1 fibonacci>fibonacci=176 main>even=1 \
         even>odd=10000 odd>even=10000",
    ),
    (
        "jumps.c",
        ">main=1 main>by_name=100 main>by_table=100 main>nested=100 main>small=100 \
         by_name>doomed=300 by_name>small=100 by_name>equal=100 by_name>large=100 \
         by_name>dive=100 dive>dive=300 dive>jump=100 doomed>jump=600 roomy>jump=200 \
         by_table>doomed=300 by_table>roomy=200 by_table>equal=100 by_table>large=100 \
         by_table>small=100 nested>nested=300",
    ),
    (
        "throws.cc",
        ">main=1 main>catcher=100 main>small=1 catcher>passer=200 catcher>small=200 \
         catcher>large=100 catcher>survivor=100 catcher>melted=200 survivor>passer=100 \
         survivor>small=100 passer>thrower=300 melted>thrower=200",
    ),
    (
        "handlers.c",
        ">main=1 main>outer=10 outer>interrupted=20 outer>leaf=10 interrupted>returning=10 \
         interrupted>jumping=10 interrupted>leaf=10 returning>leaf=10",
    ),
];

/// A handler is called by whatever it interrupts, so only the other arcs are known.
pub(crate) fn check_storm(turns: &str, report: &Value) {
    let turns: u64 = turns.trim().parse().unwrap();
    let mut arcs = arcs(report);
    arcs.retain(|arc, _| !arc.ends_with(">handler"));
    let leaves = 2 * (turns + 2000);
    let words = format!(">main=1 main>shared={turns} handler>shared=2000 shared>leaf={leaves}");
    assert_eq!(arcs, expected(&words));
    assert_eq!(function(report, "handler")["calls"], 2000);
}

/// Checks the arcs of one of [`CASES`] with each compiler, unoptimised and optimised.
fn check_native_arcs((source, words): (&str, &str)) {
    let bench = Bench::new(NATIVE);
    for compiler in COMPILERS {
        for level in ["-O0", "-O2"] {
            bench.build(compiler, source, "program", &[level]);
            let found = arcs(&bench.count(&[]).1);
            assert_eq!(found, expected(words), "{compiler} {level} {source}");
        }
    }
}

#[test]
fn inlining_and_recursion_keep_their_arcs() {
    check_native_arcs(CASES[0]);
}

#[test]
fn jumps_keep_their_arcs() {
    check_native_arcs(CASES[1]);
}

#[test]
fn throws_keep_their_arcs() {
    check_native_arcs(CASES[2]);
}

#[test]
fn signal_handlers_keep_their_arcs() {
    check_native_arcs(CASES[3]);
}

#[test]
fn the_way_of_linking_makes_no_difference() {
    let (bench, (source, words)) = (Bench::new(NATIVE), CASES[1]);
    for (compiler, flags) in [
        ("gcc", &["-static"][..]),
        ("gcc", &["-no-pie", "-fno-pie", "-Wl,--gc-sections"]),
        (
            "gcc",
            &[
                "-fno-plt",
                "-fstack-clash-protection",
                "-Wl,--build-id=none",
            ],
        ),
        (
            "clang",
            &["-fuse-ld=lld", "-static-pie", "-fstack-clash-protection"],
        ),
    ] {
        bench.build(compiler, source, "program", flags);
        assert_eq!(arcs(&bench.count(&[]).1), expected(words), "{flags:?}");
    }
}

#[test]
fn two_threads_lose_no_call() {
    for compiler in COMPILERS {
        let bench = Bench::with(compiler, "threads.c");
        let all = expected(">main=1 >work=2 work>leaf=20000000");
        assert_eq!(arcs(&bench.count(&[]).1), all);
        let one = bench.report(&["run.rprof", "-t", "other"]);
        assert_eq!(arcs(&one), expected(">work=1 work>leaf=10000000"));
        assert!(bench.board.path("run.rprof").metadata().unwrap().len() < 1000);
    }
}

#[test]
fn a_signal_may_interrupt_a_hook() {
    for compiler in COMPILERS {
        let (turns, report) = Bench::with(compiler, "storm.c").count(&[]);
        check_storm(&turns, &report);
    }
}

#[test]
fn tables_grow_and_ended_threads_are_added_together() {
    for compiler in COMPILERS {
        let report = Bench::with(compiler, "growth.c").count(&[]).1;
        let mut all = expected(">main=1 >brief=1000 brief>leaf=1000");
        for caller in 0..100 {
            all.insert(format!("main>node{caller:02}"), 200);
            all.extend((0..100).map(|callee| (format!("node{caller:02}>node{callee:02}"), 2)));
        }
        assert_eq!(arcs(&report), all);
        let threads = list(&report["counted"]["threads"]);
        let ended = threads.iter().find(|it| it["name"] == "[ended threads]");
        assert_eq!(ended.unwrap()["calls"], 2 * (1002 - threads.len()));
    }
}

#[test]
fn a_signal_may_interrupt_the_growth_of_a_table() {
    let (output, report) = Bench::with("gcc", "growth.c").count(&["signals"]);
    let signal_count: u64 = output.trim().parse().unwrap();
    assert!(signal_count > 0);
    let call_count: u64 = arcs(&report).values().sum();
    assert_eq!(call_count, 42_001 + 2 * signal_count);
}

#[test]
fn calls_that_find_no_memory_are_stated() {
    let bench = Bench::with("gcc", "growth.c");
    run(bench
        .command(&["./program"])
        .env("RPROF_CALLS_MEMORY_MB", "1"));
    let report = bench.report(&["run.rprof"]);
    let uncounted = report["counted"]["processes"][0]["uncounted"]
        .as_u64()
        .unwrap();
    assert!(uncounted > 0);
    assert_eq!(arcs(&report).values().sum::<u64>() + uncounted, 42_001);
    assert!(report["notes"].to_string().contains("ran out of memory"));
}

#[test]
fn time_goes_to_the_function_that_is_running() {
    for compiler in COMPILERS {
        let report = Bench::with(compiler, "times.c").count(&[]).1;
        let ms = |name, field: &str| function(&report, name)[field].as_u64().unwrap() / 1_000_000;
        let [heavy, pong] = ["heavy", "pong"].map(|name| ms(name, "time_ns"));
        let rest = ["main", "direct", "ping", "nap"].map(|name| ms(name, "time_ns"));
        let rest: u64 = rest.iter().sum();
        assert!(heavy > pong && pong > rest, "{report:#}");
        // However deep the recursion, a tick counts once. If the collector is preempted, the one
        // sample between the two recursions may get the callers of the other.
        let max_sample_ms = 50;
        for (caller, leaf_ms) in [("direct", heavy), ("ping", pong)] {
            let difference = ms(caller, "total_time_ns").abs_diff(leaf_ms);
            assert!(difference <= rest + max_sample_ms, "{caller}: {report:#}");
        }
        assert_eq!(ms("main", "total_time_ns"), heavy + pong + rest);
        assert_eq!(report["samples"]["recorded"], heavy + pong + rest);
        assert!(report["samples"]["due"].as_u64().unwrap() >= 850);
    }
}
