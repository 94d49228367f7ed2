// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a sample costs the board: how much longer a fixed load takes while it is profiled.

use std::fmt::Write;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rprof_tests::{ARCHES, run};
use rustix::process::{Pid, Signal, kill_process};

use crate::loads::{self, Load};
use crate::profilers::{self, CHECKS, FLOOR, Profiler};
use crate::{Benchmark, guest};

/// A load, and how it is sampled.
#[derive(Clone, Copy)]
struct Case {
    arch: &'static str,
    load: Load,
    rate: u32,
    slowdown: u32,
}

/// What one run printed: the load's nanoseconds, the recording's bytes, and the share of the ticks
/// that were due which fired. That is zero if only the load's time tells it.
type Run = [f64; 3];

impl Case {
    /// At low rates the guest is slowed, so that a load lasts for enough samples.
    fn new(arch: &'static str, load: Load, rate: u32) -> Self {
        let slowdown = match rate {
            10_000.. => 0,
            1000.. => 3,
            _ => 5,
        };
        Self {
            arch,
            load,
            rate,
            slowdown,
        }
    }

    fn title(&self, what: &str) -> String {
        format!(
            "{what}: {}, {} at {} Hz",
            self.arch, self.load.name, self.rate
        )
    }

    /// Warms the load up, and then runs each script, printing a [`Run`] for it.
    fn script<'a>(&self, scripts: impl Iterator<Item = &'a str>) -> String {
        let (
            Load {
                prepare, command, ..
            },
            rate,
        ) = (self.load, self.rate);
        let bpf_start = 3 << self.slowdown;
        let mut all = format!(
            "{CHECKS}\n{prepare}\necho \"exec {command}\" >/tmp/load
            LOAD='sh /tmp/load' RATE={rate} BPF_START={bpf_start}\n$LOAD >/dev/null\n"
        );
        for script in scripts {
            _ = writeln!(
                all,
                ": >/tmp/out; FIRED=1\n{script}\nwc -c </tmp/out; echo $FIRED; rm /tmp/out*"
            );
        }
        all
    }

    /// Instructions and bytes for each tick that fired during the load.
    fn row(&self, name: &str, alone: f64, [elapsed, bytes, fired]: Run) -> String {
        let sampled_ns = if fired > 0.0 { elapsed * fired } else { alone };
        let ticks = sampled_ns * f64::from(self.rate) / 1e9;
        let instructions = (elapsed - alone) / f64::from(1 << self.slowdown) / ticks;
        let (each, a_second) = (bytes / ticks, bytes * 1e9 / elapsed);
        format!("{name:<36}{instructions:>12.0}{each:>10.1}{a_second:>16.0}\n")
    }

    fn table(&self, names: impl Iterator<Item = &'static str>, numbers: &[f64]) -> String {
        let mut runs = numbers
            .chunks(3)
            .map(|run| Run::try_from(run).expect("three numbers a run"));
        let [alone, ..] = runs.next().expect("a run with no profiler");
        let rows = names
            .zip(runs)
            .map(|(name, run)| self.row(name, alone, run));
        format!(
            "{:<36}{:>12}{:>10}{:>16}\n",
            "a sample costs", "instructions", "bytes", "bytes a second"
        ) + &rows.collect::<String>()
    }

    fn benchmark(self, what: &str, profilers: fn() -> Vec<Profiler>) -> Benchmark {
        Benchmark::new(self.title(what), move || self.on_the_board(profilers()))
    }

    fn on_the_board(self, mut profilers: Vec<Profiler>) -> String {
        profilers.push(("nothing (the noise)", "$LOAD".into()));
        let scripts = profilers.iter().map(|(_, script)| script.as_str());
        let script = self.script(["$LOAD"].into_iter().chain(scripts));
        let output = run(&mut guest::boot(
            &guest::board(self.arch),
            self.slowdown,
            &[],
            &script,
        ));
        self.table(
            profilers.iter().map(|(name, _)| *name),
            &guest::numbers(&output),
        )
    }

    fn over_udp(self) -> String {
        // The guest prints its key when it is ready for the host, and leaves once the host has.
        // It stays busy meanwhile, since on a network an idle guest's clock is late for its timers.
        const STREAM: &str = "rprofd serve --key-file /tmp/key 2>/dev/null & sleep 1; cat /tmp/key
            until grep -q '^cpu' /proc/profile/stats; do :; done
            load user 20000 >/dev/null; $LOAD; whole";
        let script = self.script(["$LOAD", FLOOR, STREAM].into_iter())
            + "echo end; until [ -e done ]; do sleep 0.1; done";
        let board = guest::board(self.arch);
        let mut vm = guest::boot(
            &board,
            self.slowdown,
            &[&board.format_udp_option()],
            &script,
        );
        let mut vm = vm.stdout(Stdio::piped()).spawn().expect("the guest starts");
        let mut lines = BufReader::new(vm.stdout.take().expect("a pipe"))
            .lines()
            .map_while(Result::ok);

        let mut output: Vec<_> = lines.by_ref().take(6).collect();
        let (address, rate) = (board.read_udp_address().to_string(), self.rate.to_string());
        let mut host = board.rprof(&[
            "record", "--board", &address, "-F", &rate, "--stacks", "none",
        ]);
        host.env("RPROF_KEY", lines.next().expect("the key"));
        let mut host = host.spawn().expect("rprof starts");
        output.extend(lines.by_ref().take_while(|line| line != "end"));
        kill_process(Pid::from_child(&host), Signal::INT).expect("rprof is still recording");
        assert!(host.wait().expect("rprof ends").success());
        std::fs::write(board.path("done"), "").expect("the folder is writable");
        assert!(vm.wait().expect("the guest ends").success());
        let names = ["empty timer", "rprof record --board --stacks none"];
        self.table(names.into_iter(), &guest::numbers(&output.join("\n")))
    }
}

/// Every benchmark of a sample's cost.
pub(crate) fn benchmarks() -> impl Iterator<Item = Benchmark> {
    use loads::{DEEP, KERNEL, LONG_USER, PROCESSES, PYTHON, SERVER, SQLITE, STORM, THREADS, USER};
    let fast = |load| (load, 10_000);
    let plain = [
        fast(USER),
        fast(KERNEL),
        fast(SQLITE),
        (USER, 1000),
        (USER, 100),
        (STORM, 1000),
        (THREADS, 1000),
        (PROCESSES, 1000),
    ];
    let stacks = [USER, KERNEL, SQLITE, PYTHON, SERVER, DEEP]
        .map(fast)
        .into_iter()
        .chain([SQLITE, THREADS, PROCESSES].map(|load| (load, 1000)));
    ARCHES.into_iter().flat_map(move |arch| {
        let case = move |(load, rate)| Case::new(arch, load, rate);
        let plain = plain.map(case);
        let plain = plain.map(|case| case.benchmark("PC only", profilers::without_stacks));
        // Its clock keeps about the pace of the host's, or one end would give up on the link.
        let streamed = [fast(USER), (LONG_USER, 1000), (LONG_USER, 100)]
            .map(case)
            .map(|case| Case {
                slowdown: 2,
                ..case
            })
            .map(|case| Benchmark::new(case.title("Over UDP"), move || case.over_udp()));
        let stacks = stacks.clone().map(case);
        let stacks = stacks.map(|case| case.benchmark("Stacks", profilers::with_stacks));
        // A table counts for ten seconds, so the load must last as long.
        let tables = [fast(USER), fast(KERNEL), fast(SQLITE), (SQLITE, 1000)].map(case);
        let tables = tables.map(|case| {
            let slowdown = 3;
            Case { slowdown, ..case }.benchmark("Tables", profilers::in_tables)
        });
        // Only this guest has a PMU.
        let events = [USER, KERNEL].map(fast).map(case).into_iter();
        let events = events.filter(|case| case.arch == "arm64");
        let events = events.map(|case| case.benchmark("Events", profilers::on_cycles));
        let flight = case((SQLITE, 1000)).benchmark("Flight", profilers::in_flight);
        let all = plain.into_iter().chain(streamed).chain(stacks);
        all.chain(tables).chain(events).chain([flight])
    })
}
