// SPDX-License-Identifier: MIT OR Apache-2.0

//! How long profiling holds a board up, beside the programs that cost a profiler the most.

use std::fmt::Write;

use rprof_tests::{ARCHES, run};

use crate::{Benchmark, guest};

/// A name, and the start of a command line that profiles the rest.
type Profiler = (&'static str, &'static str);

/// Takes an architecture, and returns a table.
type Measurement = fn(&'static str) -> String;

const NO_PROFILER: Profiler = ("no profiler", "env");
const FULL: Profiler = ("full", "rprofd record -a -o /tmp/out --");
const FRAME_POINTERS: Profiler = ("fp", "rprofd record -a --stacks fp -o /tmp/out --");
const PERF_DWARF: Profiler = (
    "perf dwarf",
    "perf record -q -a -B -N --no-bpf-event -e cpu-clock -F 1000 --call-graph dwarf -o /tmp/out --",
);

/// Runs each command, which prints one number, `run_count` times under each profiler, and tabulates
/// the medians.
fn measure(
    arch: &'static str,
    commands: &[(&str, String)],
    profilers: &[Profiler],
    run_count: usize,
) -> String {
    let (mut script, mut table) = (String::new(), format!("{:<20}", "instructions"));
    for (_, command) in commands {
        for (_, profiler) in profilers {
            let line = format!("{profiler} {command} 2>/dev/null; rm -f /tmp/out*; sleep 1\n");
            script += &line.repeat(run_count);
        }
    }
    // RCU callbacks, which changing mappings cause, would otherwise hide the profilers' interrupts.
    let (board, options) = (guest::board(arch), ["--append", "rcu_nocbs=0"]);
    let mut runs = guest::numbers(&run(&mut guest::boot(&board, 0, &options, &script)));
    let find_median =
        |runs: &mut [f64]| *runs.select_nth_unstable_by(run_count / 2, f64::total_cmp).1;
    let numbers: Vec<_> = runs.chunks_exact_mut(run_count).map(find_median).collect();
    assert_eq!(numbers.len(), commands.len() * profilers.len());
    for (name, _) in profilers {
        _ = write!(table, "{name:>14}");
    }
    for ((name, _), row) in commands.iter().zip(numbers.chunks(profilers.len())) {
        _ = write!(table, "\n{name:<20}");
        row.iter()
            .for_each(|number| _ = write!(table, "{number:>14}"));
    }
    table + "\n"
}

/// The longest wake-up of a real-time process that sleeps for about 200 us at a time. The kernel
/// alone sometimes delays it by a hundred times the usual, so there are several runs.
fn measure_wakeups(arch: &'static str) -> String {
    let commands = ["shallow", "coroutines", "recursion", "mappings"]
        .map(|load| (load, format!("worst_cases {load} 150 wakeups")));
    measure(
        arch,
        &commands,
        &[NO_PROFILER, FULL, FRAME_POINTERS, PERF_DWARF],
        5,
    )
}

/// The longest interrupt that the load itself sees.
fn measure_interruptions(arch: &'static str) -> String {
    let loads = [
        "shallow",
        "recursion",
        "distinct_frames",
        "small_frames",
        "doubles",
        "return_addresses",
        "data_pointers",
        "code_pointers",
    ];
    let commands = loads.map(|load| (load, format!("worst_cases {load} 200 gaps")));
    measure(arch, &commands, &[NO_PROFILER, FULL, FRAME_POINTERS], 1)
}

/// The duration of programs whose stacks lie in the heap.
fn measure_heap_stacks(arch: &'static str) -> String {
    let commands = [
        ("64 goroutines", "load run 5 go_accounts".into()),
        ("2 coroutines", "load run 1 heap_stacks shares 500".into()),
    ];
    measure(
        arch,
        &commands,
        &[NO_PROFILER, FULL, FRAME_POINTERS, PERF_DWARF],
        1,
    )
}

/// Every benchmark of latency.
pub(crate) fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let kinds: [(&str, Measurement); 3] = [
        ("Wake-up latency", measure_wakeups),
        ("Longest interruption", measure_interruptions),
        ("Stacks in the heap", measure_heap_stacks),
    ];
    ARCHES.into_iter().flat_map(move |arch| {
        kinds.map(|(title, measure)| {
            Benchmark::new(format!("{title}: {arch}"), move || measure(arch))
        })
    })
}
