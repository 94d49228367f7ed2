// SPDX-License-Identifier: MIT OR Apache-2.0

//! What each export has besides its totals: units, labels, lines, times and counters.

use std::fs;
use std::path::PathBuf;

use rprof_tests::synthetic::{Synthetic, Tick};
use rprof_tests::{Board, run};
use rprof_wire::description::{Counter, Description};
use rprof_wire::sample::{Mode, Reading};
use serde_json::{Value, json};

use crate::program::{Program, SOURCE};
use crate::readers::{self, firefox_stacks, load, peer, speedscope_stacks};
use crate::{list, outcome, record};

fn export(board: &Board, format: &str, arguments: &[&str]) -> PathBuf {
    run(board
        .rprof(&["export", "-f", format, "-o", "out"])
        .args(arguments));
    board.path("out")
}

/// A thread that moves between two CPUs, another of its process, idle time, and a counter.
fn wanderer() -> Board {
    let mut synthetic = Synthetic::new(1, b"board", 2, 500, 1_700_000_000_000_000_000);
    for (cpu, millisecond, tid, mode, function) in [
        (0, 2, 10, Mode::Kernel, "first"),
        (1, 4, 10, Mode::Kernel, "second"),
        (0, 4, 11, Mode::Kernel, "aside"),
        (1, 6, 10, Mode::Kernel, "second"),
        (0, 8, 10, Mode::Kernel, "first"),
        (0, 10, 10, Mode::Idle, "nap"),
        (1, 10, 10, Mode::Idle, "nap"),
    ] {
        synthetic.sample(Tick {
            cpu,
            time: millisecond * 1_000_000,
            tid,
            name: b"app",
            mode,
            stack: &[function.as_bytes()],
        });
    }
    let (counter, name) = (1, b"queue");
    synthetic.describe(Description::Counter(Counter { id: counter, name }));
    for (time, value) in [(10_000_000, 70), (11_000_000, -5)] {
        synthetic.reading(Reading {
            time,
            counter,
            value,
        });
    }
    let board = Board::new("arm64");
    fs::write(board.path("run.rprof"), synthetic.packets(12_000_000, true)).unwrap();
    board
}

#[test]
fn pprof_has_time_labels_and_the_books() {
    let board = wanderer();
    let file = export(&board, "pprof", &["run.rprof"]);
    for (option, part) in [
        ("-focus=.", "Duration: 12ms, Total samples = 14ms"),
        ("-focus=.", "Ticks: 7 due = 7 recorded"),
        ("-tagfocus=cpu=0", "accounting for 8ms,"),
        ("-tagfocus=tid=11", "accounting for 2ms,"),
        ("-tagfocus=process=app", "accounting for 10ms,"),
        ("-tagfocus=mode=idle", "accounting for 4ms,"),
    ] {
        let shown = peer(&["pprof", "-top", option], &file);
        assert!(shown.contains(part), "{part:?} in {shown}");
    }
}

#[test]
fn samples_at_two_rates_are_given_no_time() {
    let board = Board::new("arm64");
    record(&board, "slow", 100, &[("work", 3)]);
    record(&board, "fast", 1000, &[("work", 4)]);
    let shown = peer(
        &["pprof", "-top"],
        &export(&board, "pprof", &["slow", "fast"]),
    );
    let parts = ["Type: samples", "of 7 total", "several rates"];
    assert!(parts.iter().all(|part| shown.contains(part)), "{shown}");
}

#[test]
fn pprof_and_callgrind_have_source_lines() {
    let program = Program::new("x86_64");
    let arguments = ["run.rprof", "--symbols=bin"];
    program.record("run.rprof", "split", &program.samples());
    let report = crate::json(
        program
            .board
            .rprof(&["report", "--json", "--by=line"])
            .args(arguments),
    );
    let hottest = &report["lines"][0];
    let (line, own) = (&hottest["line"], &hottest["self"]);

    let file = export(&program.board, "pprof", &arguments);
    let shown = peer(&["pprof", "-top", "-lines", "-sample_index=0"], &file);
    let row = shown
        .split_once("cum%\n")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    assert!(row.trim().starts_with(&format!("{own} ")), "{shown}");
    assert!(
        row.ends_with(&format!("src/split.c:{line} (inline)")),
        "{shown}"
    );

    let file = fs::read_to_string(export(&program.board, "callgrind", &arguments)).unwrap();
    assert!(
        file.contains(SOURCE) && file.contains(&format!("\n{line} {own}\n")),
        "{file}"
    );
}

#[test]
fn firefox_has_each_thread_in_time_order_and_the_counters() {
    let file = load(&export(&wanderer(), "firefox", &["run.rprof"]));
    let threads = list(&file["threads"]);
    let about = |it: &Value| json!([it["name"], it["pid"], it["tid"], it["isMainThread"]]);
    let expected = json!([
        ["app", "10", "10", true],
        ["app", "10", "11", false],
        ["[idle] CPU 0", "0", "0", true],
        ["[idle] CPU 1", "0", "0.1", false],
    ]);
    assert_eq!(threads.iter().map(about).collect::<Value>(), expected);
    let stacks = firefox_stacks(&file, &threads[0]).concat();
    assert_eq!(stacks, ["first", "second", "second", "first"]);
    assert_eq!(
        threads[0]["samples"]["timeDeltas"],
        json!([2.0, 2.0, 2.0, 2.0])
    );
    assert_eq!(threads[1]["samples"]["threadCPUDelta"], json!([2000]));
    assert_eq!(threads[2]["samples"]["threadCPUDelta"], json!([0]));
    let samples = json!({"length": 3, "time": [10.0, 10.0, 11.0], "count": [0.0, 70.0, -75.0]});
    assert_eq!(file["counters"][0]["samples"], samples);
    assert_eq!(file["meta"]["startTime"], 1.7e12);
}

#[test]
fn speedscope_keeps_time_order_while_a_browser_can() {
    let board = wanderer();
    let file = load(&export(&board, "speedscope", &["run.rprof"]));
    let expected = [(vec!["first"], 1), (vec!["second"], 2), (vec!["first"], 1)];
    assert_eq!(speedscope_stacks(&file, &file["profiles"][0]), expected);

    record(
        &board,
        "long",
        1000,
        &[("one", 100_000), ("two", 1), ("one", 100_000)],
    );
    let export = ["export", "long", "-f", "speedscope", "-o", "out"];
    let (code, warning) = outcome(&mut board.rprof(&export));
    assert!(code == 0 && warning.contains("time order"), "{warning}");
    let file = load(&board.path("out"));
    let expected = [(vec!["one"], 200_000), (vec!["two"], 1)];
    assert_eq!(speedscope_stacks(&file, &file["profiles"][0]), expected);
}

#[test]
fn an_empty_profile_is_written_only_in_formats_that_can_be_empty() {
    let (board, nothing) = (wanderer(), ["run.rprof", "--mode=user"]);
    assert_eq!(readers::pprof(&export(&board, "pprof", &nothing)).all, 0);
    for format in ["firefox", "speedscope"] {
        let (code, message) = outcome(board.rprof(&["export", "-f", format]).args(nothing));
        assert!(code == 1 && message.contains("no samples"), "{message}");
    }
}
