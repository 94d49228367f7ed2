// SPDX-License-Identifier: MIT OR Apache-2.0

//! The real gprof reads the export, and uftrace counts a real program as rprof does.

use std::fs;
use std::path::Path;
use std::process::Command;

use rprof_tests::{checkout, run};
use rprof_wire::bytes::Writer;
use rprof_wire::calls::{Arc, Clock, Record};
use rprof_wire::packet::{self, HEADER_SIZE, MAX_SIZE, flag, stream};
use rprof_wire::scan::Scanner;

use crate::{Arcs, Bench, COMPILERS, NATIVE, arcs};

/// The self seconds and the calls of `name`, and the call graph, as gprof prints them.
fn gprof(bench: &Bench, recording: &str, name: &str) -> (f64, u64, String) {
    bench.text(&["export", recording, "--format", "gmon", "-o", "gmon.out"]);
    let [flat, graph] =
        ["-p", "-q"].map(|view| run(&mut bench.command(&["gprof", "-b", view, "program"])));
    let row = flat
        .lines()
        .find(|line| line.ends_with(&format!(" {name}")));
    let cells: Vec<_> = row.expect(&flat).split_whitespace().collect();
    (cells[2].parse().unwrap(), cells[3].parse().unwrap(), graph)
}

#[test]
fn gprof_reads_the_calls_and_the_time() {
    for compiler in COMPILERS {
        let bench = Bench::with(compiler, "threads.c");
        let report = bench.count(&[]).1;
        let (seconds, calls, graph) = gprof(&bench, "run.rprof", "leaf");
        let ours = crate::function(&report, "leaf")["time_ns"]
            .as_f64()
            .unwrap()
            / 1e9;
        assert!((seconds - ours).abs() < 0.006, "{seconds} and {ours}");
        assert_eq!(calls, 20_000_000);
        let is_arc = |line: &str| line.contains("20000000/20000000") && line.contains("work");
        assert!(graph.lines().any(is_arc), "{graph}");
    }
}

/// A recording in which each arc has these calls and ticks, as that of a far longer run would.
fn with_counts(recording: &[u8], calls: u64, ticks: u64) -> Vec<u8> {
    let rewrite = |packet: packet::Packet<'_>| {
        if packet.header.stream != stream::CALLS {
            return packet.bytes.to_vec();
        }
        let (mut bytes, mut records) = (vec![0; MAX_SIZE], packet.records());
        packet.header.open(&mut bytes);
        let mut out = Writer::at(&mut bytes, HEADER_SIZE);
        while let Some(record) = Record::read(&mut records).unwrap() {
            let (own, total, due) = (ticks, ticks, 0);
            match record {
                Record::Arc(arc) => Record::Arc(Arc {
                    calls,
                    own,
                    total,
                    ..arc
                }),
                Record::Clock(clock) => Record::Clock(Clock { due, ..clock }),
                other => other,
            }
            .write(&mut out);
        }
        let length = out.position();
        bytes.truncate(length);
        packet::set_length(&mut bytes, length);
        packet::seal(&mut bytes, flag::LAST);
        bytes
    };
    Scanner::new(recording)
        .map(Result::unwrap)
        .flat_map(rewrite)
        .collect()
}

#[test]
fn counts_past_the_fields_of_gmon_do_not_wrap() {
    for compiler in COMPILERS {
        let bench = Bench::with(compiler, "handlers.c");
        bench.count(&[]);
        let recording = fs::read(bench.board.path("run.rprof")).unwrap();
        let write = |name, calls, ticks| {
            fs::write(
                bench.board.path(name),
                with_counts(&recording, calls, ticks),
            )
        };
        write("long.rprof", 10_000_000_000, 200_000).unwrap();
        let (seconds, calls, _) = gprof(&bench, "long.rprof", "outer");
        assert_eq!((seconds, calls), (200.0, 10_000_000_000));

        write("absurd.rprof", u64::MAX, u64::MAX).unwrap();
        assert!(
            bench
                .text(&["report", "absurd.rprof"])
                .contains("packets that are missing")
        );
    }
}

/// Runs one binary of Duktape under each counter.
fn equals_uftrace(compiler: &str, level: &str) {
    let bench = Bench::new(NATIVE);
    let folder = run(Command::new(checkout("scripts/setup/peers")).arg("duktape"));
    let sources = Path::new(folder.trim()).join("root/usr/share/duktape");
    let mut build = bench.compiler(compiler, "engine.c", "program");
    build.arg("-I").arg(&sources).arg(sources.join("duktape.c"));
    run(build.args([level, "-g0", "-no-pie", "-lm"]));

    let preload = format!("LD_PRELOAD={}", bench.library("so").display());
    run(&mut bench.command(&["env", &preload, "./program", "1"]));
    let ours = arcs(&bench.report(&["run.rprof"]));

    let peer = checkout("scripts/peer");
    let uftrace = |script| {
        run(bench
            .command(&[peer.to_str().unwrap(), "uftrace"])
            .args(script))
    };
    let folder = run(Command::new(checkout("scripts/setup/peers")).arg("uftrace"));
    let libraries = format!(
        "{}/root/usr/lib/{}-linux-gnu/uftrace",
        folder.trim(),
        std::env::consts::ARCH
    );
    uftrace(vec![
        "record",
        "--libmcount-path",
        &libraries,
        "--no-libcall",
        "--no-event",
        "./program",
        "1",
    ]);
    let trace = uftrace(vec![
        "replay",
        "--no-pager",
        "--color=no",
        "--no-comment",
        "-f",
        "none",
    ]);

    // Its lines are `name() {`, `name();` and `}`.
    let (mut theirs, mut stack) = (Arcs::new(), vec![""]);
    for line in trace.lines().map(str::trim) {
        let Some((name, rest)) = line.split_once("()") else {
            assert_eq!(line, "}");
            stack.pop();
            continue;
        };
        *theirs
            .entry(format!("{}>{name}", stack[stack.len() - 1]))
            .or_default() += 1;
        stack.extend((rest != ";").then_some(name));
    }
    assert!(theirs.len() > 2000, "{} arcs", theirs.len());
    let differs = |arc: &&String| ours.get(*arc) != theirs.get(*arc);
    let wrong = ours.keys().chain(theirs.keys()).filter(differs);
    let wrong: Vec<_> = wrong
        .map(|arc| (arc, ours.get(arc), theirs.get(arc)))
        .collect();
    assert_eq!(wrong, []);
}

#[test]
fn a_real_program_has_the_arcs_that_uftrace_sees() {
    equals_uftrace("clang", "-O0");
}

#[test]
#[ignore = "slow"]
fn so_it_has_when_it_is_optimised() {
    for compiler in COMPILERS {
        equals_uftrace(compiler, "-O2");
    }
}
