// SPDX-License-Identifier: MIT OR Apache-2.0

//! The ways to profile a load that are compared.

/// A way to profile `$LOAD` at `$RATE`, which leaves any recording in `/tmp/out`.
pub(crate) type Profiler = (&'static str, String);

pub(crate) const FLOOR: &str =
    "insmod /opt/rprof/modules/empty_timer.ko rate=$RATE; $LOAD; rmmod empty_timer";
const CAT: &str = "echo rate=$RATE stacks=none >/proc/profile/config
    cat /proc/profile/data >/tmp/out & $LOAD; stop; whole";
/// It says when it has started only once its output is closed, so this waits long enough.
const BPF: &str = "profile-libbpf -F $RATE >/dev/null & sleep $BPF_START; $LOAD; stop";
/// `stop` fails if the profiler in the background has gone already. `whole` sets `FIRED` to the share
/// of the ticks that became samples. It fails if 1% were missed or lost, or if more were throttled
/// than the profiler's own time explains, since a cheap profiler that drops them proves nothing.
pub(crate) const CHECKS: &str = "stop() {
    kill $! || { wait $! || echo the profiler ended with $? >&2; dmesg | tail -n 3 >&2; exit 1; }
    wait $! 2>/dev/null || true
}
whole() {
    FIRED=$(awk -F'[ =]' '/^total/ {
        if ($9 + $13 > 0.01 * $3 || $11 > 0.3 * $3) { print > \"/dev/stderr\"; exit 1 }
        print $5 / $3
    }' /proc/profile/stats)
}";

/// A nanosecond, which at full speed is also a cycle, is the unit.
const PERIOD: &str = "-c $((1000000000 / RATE))";
const FLIGHT: &str =
    "echo rate=$RATE >/proc/profile/flight; $LOAD; echo off >/proc/profile/flight; FIRED=0";

/// Its timer's samples. `options` start with the value of `--stacks`.
fn rprofd(options: &str) -> String {
    format!("rprofd record -a -F $RATE --stacks {options} -o /tmp/out -- $LOAD 2>/dev/null; whole")
}

fn perf(options: &str) -> String {
    perf_on("cpu-clock", options)
}

fn perf_on(event: &str, options: &str) -> String {
    format!(
        "perf record -q -a -B -N --no-bpf-event -e {event} {PERIOD} {options} -o /tmp/out -- $LOAD"
    )
}

pub(crate) fn without_stacks() -> Vec<Profiler> {
    vec![
        ("empty timer", FLOOR.into()),
        ("rprofd record --stacks none", rprofd("none")),
        ("cat, stacks=none", CAT.into()),
        ("perf record", perf("")),
    ]
}

/// A large buffer makes perf's copies of the stack a little cheaper.
pub(crate) fn with_stacks() -> Vec<Profiler> {
    vec![
        ("rprofd record --stacks fp", rprofd("fp")),
        ("perf record -g", perf("-g")),
        ("perf record -g -z", perf("-g -z")),
        ("profile-libbpf", BPF.into()),
        ("rprofd record --stacks full", rprofd("full")),
        (
            "perf record --call-graph dwarf",
            perf("-m 16M --call-graph dwarf"),
        ),
        (
            "perf record --call-graph dwarf -z",
            perf("-m 16M --call-graph dwarf -z"),
        ),
    ]
}

/// The guest is slowed for these, so the budget is raised.
pub(crate) fn in_tables() -> Vec<Profiler> {
    vec![
        ("rprofd record --stacks none", rprofd("none --budget 50")),
        ("  with --table", rprofd("none --budget 50 --table")),
        ("rprofd record --stacks fp", rprofd("fp --budget 50")),
        ("  with --table", rprofd("fp --budget 50 --table")),
        ("profile-libbpf", BPF.into()),
    ]
}

pub(crate) fn on_cycles() -> Vec<Profiler> {
    let ours = |stacks| rprofd(&format!("{stacks} -e cycles {PERIOD}"));
    vec![
        ("rprofd record --stacks none", ours("none")),
        ("  with --poll", ours("none --poll")),
        ("perf record", perf_on("cycles", "")),
        ("rprofd record --stacks fp", ours("fp")),
        ("perf record -g", perf_on("cycles", "-g")),
    ]
}

pub(crate) fn in_flight() -> Vec<Profiler> {
    vec![
        ("the flight recorder", FLIGHT.into()),
        ("rprofd record --stacks full", rprofd("full")),
    ]
}
