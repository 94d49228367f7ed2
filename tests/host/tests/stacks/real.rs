// SPDX-License-Identifier: MIT OR Apache-2.0

//! Stock, stripped programs, beside perf in the same guest.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;

use rprof_tests::fixture::SharedRecordings;
use rprof_tests::{Board, checkout, on_both_arches, run};
use serde_json::Value;

on_both_arches!(
    python3_is_unwound_as_well_as_by_perf,
    workers_are_unwound_as_well_as_by_perf,
    sqlite3_is_unwound_as_well_as_by_perf,
    sqlite3_has_the_top_functions_that_perf_finds,
);

/// In a step, `both COMMAND…` writes rprof's `run.rprof` and perf's `perf.stacks`.
const PRELUDE: &str = r#"
    output=$PWD; cp /share/shop.sql /share/busy.py /tmp; cd /tmp
    perf() { command perf record -q -B -N --no-bpf-event -e cpu-clock -o perf.data "$@" >/dev/null; }
    both() {
        rprofd record -o $output/run.rprof -F 4000 -- "$@" >/dev/null
        perf -F 500 --call-graph dwarf -- "$@"
        command perf script --no-inline --max-stack 1024 -F tid,ip,sym,dso >$output/perf.stacks
    }"#;

const STEPS: [(&str, &str); 3] = [
    ("python3", "python3 busy.py; both python3 busy.py"),
    ("workers", "both workers"),
    (
        "sqlite3",
        "both sh -c 'exec sqlite3 :memory: <shop.sql'
        perf -F 4000 -- sh -c 'exec sqlite3 :memory: <shop.sql'
        command perf script -F ip,sym >$output/perf.leaves",
    ),
];

static RECORDINGS: SharedRecordings = SharedRecordings::new(|arch| {
    let board = Board::new(arch);
    fs::copy(checkout("samples/shop.sql"), board.path("shop.sql")).unwrap();
    fs::copy(checkout("tests/programs/busy.py"), board.path("busy.py")).unwrap();
    board.run_steps(&["--icount", "--peers"], PRELUDE, &STEPS);
    board
});

/// The JSON report on the recording of `program`, and the text of the file `perf_file` beside it.
fn read_results(arch: &'static str, program: &str, perf_file: &str) -> (Value, String) {
    let board = RECORDINGS.get(arch).copy_step(program);
    let mut command = board.rprof_with_symbols(&["report", "run.rprof", "--json"]);
    command
        .arg("--symbols")
        .arg(checkout(format!("build/{arch}/rootfs-peers")));
    let report = serde_json::from_str(&run(&mut command)).unwrap();
    (report, fs::read_to_string(board.path(perf_file)).unwrap())
}

/// `max_learning_ratio` limits the stacks that the work limit truncates, relative to the complete ones.
fn check_complete_share(arch: &'static str, program: &str, max_learning_ratio: f64) {
    let (report, perf_stacks) = read_results(arch, program, "perf.stacks");
    let stacks = &report["stacks"];
    let (complete, truncated) = (
        stacks["complete"].as_f64().unwrap(),
        stacks["truncated"].as_f64().unwrap(),
    );
    // These runs are so short that learning the program takes a part of them that shows.
    let causes = stacks["causes"].as_array().unwrap().iter();
    let learning = causes.filter(|cause| cause["cause"] == "work_limit");
    let learning: f64 = learning.map(|it| it["count"].as_f64().unwrap()).sum();
    assert!(
        learning <= max_learning_ratio * complete,
        "{program}: {stacks:#}"
    );
    let ours = complete / (complete + truncated - learning);
    let (theirs, samples) = complete_in_perf(&perf_stacks);
    println!(
        "{arch} {program}: {ours:.4} of {} stacks complete, besides {learning} while learning; perf {theirs:.4} of {samples}",
        complete + truncated
    );
    assert!(complete > 500.0 && ours >= 0.99, "{program}: {stacks:#}");
    // perf's share is known only to within one of its samples.
    assert!(
        ours >= theirs - 1.0 / samples,
        "{program}: perf has {theirs}; {stacks:#}"
    );
}

fn python3_is_unwound_as_well_as_by_perf(arch: &'static str) {
    check_complete_share(arch, "python3", 0.08);
}

fn workers_are_unwound_as_well_as_by_perf(arch: &'static str) {
    // On x86-64 the work limit truncates about 80 stacks, for 1,100 complete ones.
    check_complete_share(arch, "workers", 0.13);
}

fn sqlite3_is_unwound_as_well_as_by_perf(arch: &'static str) {
    check_complete_share(arch, "sqlite3", 0.08);
}

/// The share of perf's stacks that may be complete, and their number.
///
/// Stripping takes the names of entry points, so perf gets the benefit of every doubt. Each sample
/// starts with its thread's id, which is all there is where perf could unwind nothing.
fn complete_in_perf(script: &str) -> (f64, f64) {
    let stacks: Vec<_> = script
        .split("\n\n")
        .map(str::trim)
        .filter(|stack| !stack.is_empty())
        .collect();
    let is_complete = |stack: &&&str| {
        let outermost = stack.lines().last().unwrap();
        let entries = ["[unknown] (/usr/lib/", "([kernel.kallsyms])"];
        stack.contains("__libc_start_main")
            || (entries.iter().any(|entry| outermost.contains(entry))
                && !outermost.contains("sqlite"))
    };
    let samples = stacks.len() as f64;
    assert!(samples > 50.0, "{script}");
    (
        stacks.iter().filter(is_complete).count() as f64 / samples,
        samples,
    )
}

fn sqlite3_has_the_top_functions_that_perf_finds(arch: &'static str) {
    let (report, leaves) = read_results(arch, "sqlite3", "perf.leaves");
    let mut theirs = HashMap::<_, u64>::new();
    for name in leaves
        .lines()
        .filter_map(|line| line.split_whitespace().nth(1))
    {
        *theirs.entry(name).or_default() += 1;
    }
    let mut ours = HashMap::<_, u64>::new();
    for function in report["functions"].as_array().unwrap() {
        let name = function["name"].as_str().unwrap();
        let name = if name.contains("+0x") {
            "[unknown]"
        } else {
            name
        };
        *ours.entry(name).or_default() += function["self"].as_u64().unwrap();
    }

    let samples = |counts: &HashMap<_, u64>| counts.values().sum::<u64>() as f64;
    for counts in [&ours, &theirs] {
        let mut top: Vec<_> = counts.iter().collect();
        top.sort_by_key(|&(_, &count)| Reverse(count));
        for (name, _) in &top[..8] {
            let [one, other] = [&ours, &theirs]
                .map(|counts| *counts.get(*name).unwrap_or(&0) as f64 / samples(counts));
            let deviation =
                ((one + other) / 2.0 * (1.0 / samples(&ours) + 1.0 / samples(&theirs))).sqrt();
            assert!(
                (one - other).abs() <= 4.5 * deviation,
                "{name}: {one}, but {other} in perf"
            );
        }
    }
}
