// SPDX-License-Identifier: MIT OR Apache-2.0

//! What profiling takes from a board besides instructions: space, memory, and time to start.

use std::fmt::Write;

use rprof_tests::{ARCHES, run};

use crate::{Benchmark, guest};

/// Prints the KiB that are free, counting the pages that wait on the CPUs' own lists.
const FREE: &str = "free() {
    cat /proc/sys/vm/stat_refresh 2>/dev/null || true
    awk '$1 == \"nr_free_pages\" || $1 == \"count:\" { pages += $2 } END { print pages * 4 }' /proc/zoneinfo
}";

/// Prints the most KiB that a command had resident, three seconds after it started.
const RESIDENT: &str = "resident() {
    \"$@\" >/dev/null 2>&1 & sleep 3
    awk '/^VmHWM/ { print $2 }' /proc/$!/status; kill -INT $!; wait $! || true
}";

/// Runs scripts that each print one number, and lists the numbers by name.
fn measure(arch: &'static str, options: &[&str], unit: &str, rows: &[(String, String)]) -> String {
    let scripts: Vec<_> = rows.iter().map(|(_, script)| script.as_str()).collect();
    let script = format!("{FREE}\n{RESIDENT}\n{}", scripts.join("\n"));
    let numbers = guest::numbers(&run(&mut guest::boot(
        &guest::board(arch),
        0,
        options,
        &script,
    )));
    assert_eq!(numbers.len(), rows.len());
    rows.iter()
        .zip(numbers)
        .fold(String::new(), |mut table, ((name, _), number)| {
            _ = writeln!(table, "{name:<48}{number:>10} {unit}");
            table
        })
}

fn programs(arch: &'static str) -> String {
    let size = |name: &str| {
        (
            format!("{name}, size"),
            format!("echo $(($(wc -c <$(which {name})) / 1024))"),
        )
    };
    let resident =
        |name: &str, command: &str| (format!("{name}, resident"), format!("resident {command}"));
    let rows = [
        size("rprofd"),
        size("perf"),
        resident("rprofd record", "rprofd record -o /tmp/a"),
        resident("rprofd serve", "rprofd serve --key-file /tmp/key"),
        resident(
            "perf record",
            "perf record -a -B -N --no-bpf-event -e cpu-clock -o /tmp/b",
        ),
        resident("profile-libbpf", "profile-libbpf"),
    ];
    measure(arch, &[], "KiB", &rows)
}

fn kernel_memory(arch: &'static str, cpus: u32) -> String {
    let taken = |name: String, action: &str| {
        (
            name,
            format!(
                "exec 3<&-; sleep 1; before=$(free); {action}; sleep 1; echo $((before - $(free)))"
            ),
        )
    };
    let (name, script) = taken("the module, loaded".into(), "insmod /rust_profiler.ko");
    let sessions = ["none", "fp", "full"].map(|stacks| {
        let start =
            format!("echo stacks={stacks} >/proc/profile/config; exec 3</proc/profile/data");
        taken(format!("and a session with stacks={stacks}"), &start)
    });
    let rows: Vec<_> = [(name, format!("rmmod rust_profiler; {script}"))]
        .into_iter()
        .chain(sessions)
        .collect();
    measure(arch, &["--cpus", &cpus.to_string()], "KiB", &rows)
}

/// A profiler starts its command once it is sampling. The clock counts the instructions of all CPUs, and waits.
fn start_up(arch: &'static str, cpus: u32, processes: u32) -> String {
    const PERF: &str = "perf record -q -a -B -N --no-bpf-event -e cpu-clock -F 1000";
    let profilers = [
        ("no profiler", "env".into()),
        (
            "rprofd record --stacks none",
            "rprofd record -a --stacks none -o /tmp/out --".into(),
        ),
        ("perf record", format!("{PERF} -o /tmp/out --")),
        (
            "rprofd record --stacks full",
            "rprofd record -a -o /tmp/out --".into(),
        ),
        (
            "perf record --call-graph dwarf",
            format!("{PERF} --call-graph dwarf -o /tmp/out --"),
        ),
    ];
    let rows = profilers
        .into_iter()
        .flat_map(|(name, command): (_, String)| {
            let first = format!(
                "{command} true 2>/dev/null; rm -f /tmp/out*; sleep 1; start=$(load since 0)
            {command} load since $start >/tmp/first 2>/dev/null; whole=$(load since $start)
            echo $(($(cat /tmp/first) / 1000))"
            );
            [
                (format!("{name}, until it samples"), first),
                (
                    "  until it has ended".into(),
                    "echo $((whole / 1000))".into(),
                ),
            ]
        });
    let mut rows: Vec<_> = rows.collect();
    rows[0]
        .1
        .insert_str(0, &format!("crowd asleep {processes}\n"));
    measure(arch, &["--cpus", &cpus.to_string()], "us", &rows)
}

/// Every benchmark of what else profiling takes.
pub(crate) fn benchmarks() -> impl Iterator<Item = Benchmark> {
    ARCHES.into_iter().flat_map(|arch| {
        [
            Benchmark::new(format!("Programs on the board: {arch}"), move || {
                programs(arch)
            }),
            Benchmark::new(format!("Kernel memory: {arch}, 1 CPU"), move || {
                kernel_memory(arch, 1)
            }),
            Benchmark::new(format!("Kernel memory: {arch}, 4 CPUs"), move || {
                kernel_memory(arch, 4)
            }),
            Benchmark::new(format!("Start-up: {arch}, 1 CPU"), move || {
                start_up(arch, 1, 1)
            }),
            Benchmark::new(
                format!("Start-up: {arch}, 8 CPUs and 1,000 processes"),
                move || start_up(arch, 8, 1000),
            ),
        ]
    })
}
