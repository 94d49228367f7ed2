// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof diff`: its verdicts, its gate and its flame graph.

use std::process::Command;

use rprof_tests::{Board, checkout, run};
use rprof_wire::outcome::Outcome;

use crate::program::Program;
use crate::{Load, append_packets, get_session_id, json, list, outcome, record, text};

const BASE: [Load<'_>; 3] = [("main;parse", 1500), ("main;draw", 480), ("main;log", 20)];

fn pair(before: &[Load<'_>], rate: u32, after: &[Load<'_>]) -> Board {
    let board = Board::new("arm64");
    record(&board, "before", 1000, before);
    record(&board, "after", rate, after);
    board
}

/// Writes a recording of a command from its start to its exit.
fn record_command(board: &Board, file: &str, loads: &[Load<'_>]) {
    record(board, file, 1000, loads);
    append_packets(
        board,
        file,
        &Outcome::CompleteRun.encode(get_session_id(file)),
    );
}

fn record_commands(before: &[Load<'_>], after: &[Load<'_>]) -> Board {
    let board = Board::new("arm64");
    record_command(&board, "before", before);
    record_command(&board, "after", after);
    board
}

fn get_headline(board: &Board, options: &[&str]) -> String {
    run(&mut diff(board, options))
        .lines()
        .next()
        .unwrap()
        .into()
}

fn diff(board: &Board, options: &[&str]) -> Command {
    board.rprof(&[&["diff", "before", "after"], options].concat())
}

/// The functions whose self time changed by more than noise.
fn changes(board: &Board, options: &[&str]) -> Vec<String> {
    let report = json(diff(board, options).arg("--json"));
    let real = list(&report["functions"])
        .iter()
        .filter(|it| it["self"]["verdict"] != "noise");
    let words = real.map(|it| {
        let (name, own) = (text(&it["name"]), &it["self"]);
        let points = own["change"].as_f64().unwrap();
        format!("{name} {} {points:+.1}", text(&own["verdict"]))
    });
    words.collect()
}

fn gate(board: &Board, limit: &str, options: &[&str]) -> (i32, String) {
    outcome(diff(board, options).args(["--fail-above", limit]))
}

#[test]
fn the_report_tells_changes_from_noise() {
    let after = [("main;parse", 1928), ("main;draw", 2040), ("main;log", 32)];
    let expected = "\
No clear change: +0.0% CPU time per second, from 1.000 s to 1.000 s (± 5.6%)

Before   2.0 s on 1 CPU of board (arm64, Linux 7.3) at 1000 Hz
         2,000 due = 2,000 recorded + 0 filtered + 0 missed + 0 throttled + 0 lost
         2.000s of CPU time
After    2.0 s on 1 CPU of board (arm64, Linux 7.3) at 2000 Hz
         4,000 due = 4,000 recorded + 0 filtered + 0 missed + 0 throttled + 0 lost
         2.000s of CPU time

  Before   After  Change  Verdict  Function (self)  File
  100.0%  100.0%    +0.0  noise    [all busy time]
   24.0%   51.0%   +27.0  slower   draw             [kernel]
   75.0%   48.2%   -26.8  faster   parse            [kernel]
    1.0%    0.8%    -0.2  noise    log              [kernel]

100% is the first recording's busy time per second.
Sampling noise and unobserved ticks can hide a change of up to 9.1 points.
";
    assert_eq!(run(&mut diff(&pair(&BASE, 2000, &after), &[])), expected);
}

/// Only `copy` takes longer than in [`GOOD`], but the share of `detect` falls.
const REGRESSED: [Load<'_>; 3] = [("detect", 520), ("encode", 790), ("copy", 455)];
const GOOD: [Load<'_>; 3] = [("detect", 520), ("encode", 790), ("copy", 25)];

#[test]
fn a_slower_command_fails_the_gate() {
    let board = record_commands(&GOOD, &REGRESSED);
    let expected = "Slower: +32.2% CPU time in total, from 1.335 s to 1.765 s (± 8.5%)";
    assert_eq!(get_headline(&board, &[]), expected);
    assert_eq!(changes(&board, &[]), ["copy slower +32.2"]);
    assert_eq!(gate(&board, "10", &[]).0, 1);
}

#[test]
fn a_faster_command_passes_the_gate() {
    let board = record_commands(&REGRESSED, &GOOD);
    assert!(get_headline(&board, &[]).starts_with("Faster: -24.4% CPU time"));
    assert_eq!(changes(&board, &[]), ["copy faster -24.4"]);
    assert_eq!(gate(&board, "5", &[]).0, 0);
}

#[test]
fn a_change_of_share_is_neither_slower_nor_faster() {
    let board = record_commands(&GOOD, &REGRESSED);
    let expected = [
        "copy larger +23.9",
        "encode smaller -14.4",
        "detect smaller -9.5",
    ];
    assert_eq!(changes(&board, &["--shares"]), expected);
    for options in [&["--shares"][..], &["--shares", "--svg"]] {
        let output = run(&mut diff(&board, options)).to_lowercase();
        assert!(
            !output.contains("slower") && !output.contains("faster"),
            "{output}"
        );
    }
}

#[test]
fn a_running_system_is_compared_per_second_of_the_time_range() {
    let before = [("work", 1000), ("idle", 1000), ("work", 2000)];
    let board = pair(&before, 1000, &[("work", 2000)]);
    for (options, expected) in [
        (
            &[][..],
            "Slower: +33.3% CPU time per second, from 0.750 s to 1.000 s",
        ),
        (
            &["--time=-2.0001"],
            "Slower: +100.0% CPU time per second, from 0.500 s to 1.000 s",
        ),
    ] {
        let headline = get_headline(&board, options);
        assert!(headline.starts_with(expected), "{headline}");
    }
}

#[test]
fn an_unfinished_run_is_compared_per_second_with_a_warning() {
    let board = record_commands(&GOOD, &GOOD);
    append_packets(
        &board,
        "after",
        &Outcome::Interval.encode(get_session_id("after")),
    );
    assert!(get_headline(&board, &[]).contains("per second"));
    let (_, warning) = outcome(&mut diff(&board, &[]));
    assert!(
        warning.contains("only `before` is of a command"),
        "{warning}"
    );
}

#[test]
fn unequal_numbers_of_runs_are_compared_per_run() {
    let board = record_commands(&GOOD, &GOOD);
    record_command(&board, "again", &GOOD);
    append_packets(
        &board,
        "after",
        &std::fs::read(board.path("again")).unwrap(),
    );
    let headline = get_headline(&board, &[]);
    assert!(
        headline.starts_with("No clear change: +0.0% CPU time per run"),
        "{headline}"
    );
}

#[test]
fn a_recording_of_a_command_by_the_first_release_is_compared_in_total() {
    let recording = checkout("tests/host/recordings/v1-full.rprof");
    let board = Board::new("arm64");
    let report = json(
        board
            .rprof(&["diff", "--json"])
            .args([&recording, &recording]),
    );
    assert_eq!(report["basis"], "absolute");
}

#[test]
fn missed_ticks_widen_the_uncertainty() {
    let get_busy = |after: &[Load<'_>]| {
        json(&mut diff(
            &record_commands(&[("work", 9000)], after),
            &["--json"],
        ))["busy"]
            .clone()
    };
    let observed = get_busy(&[("work", 7200)]);
    let partly_missed = get_busy(&[("work", 7200), ("missed", 1800)]);
    assert_eq!(
        [&observed["verdict"], &partly_missed["verdict"]],
        ["faster", "noise"]
    );
    let [narrow, wide] = [observed, partly_missed].map(|it| it["uncertainty"].as_f64().unwrap());
    assert_eq!((wide - narrow).round(), 20.0);
    assert_eq!(
        get_busy(&[("work", 12_000), ("missed", 3000)])["verdict"],
        "slower"
    );
}

#[test]
fn lost_samples_are_no_improvement() {
    let board = record_commands(&BASE, &BASE);
    let mut recording = std::fs::read(board.path("after")).unwrap();
    recording.drain(2000..8000);
    std::fs::write(board.path("after"), recording).unwrap();
    let report = json(&mut diff(&board, &["--json"]));
    assert!(
        report["after"]["samples"]["lost"].as_u64().unwrap() > 400,
        "{report}"
    );
    assert!(
        report["busy"]["change"].as_f64().unwrap().abs() < 0.01,
        "{report}"
    );
}

#[test]
fn length_and_rate_make_no_difference() {
    let board = pair(
        &BASE,
        3000,
        &BASE.map(|(stack, count)| (stack, 3 * count + 2)),
    );
    for options in [&[][..], &["--absolute"], &["--shares"], &["--sort=total"]] {
        assert_eq!(changes(&board, options), [""; 0]);
        assert_eq!(gate(&board, "0", options).0, 0);
    }
}

#[test]
fn the_gate_fails_above_its_limit_and_beyond_noise() {
    let board = pair(
        &BASE,
        1000,
        &[("main;parse", 1100), ("main;draw", 480), ("main;new", 420)],
    );
    for limit in ["5", " 20.9 %"] {
        let (code, message) = gate(&board, limit, &[]);
        assert!(
            code == 1 && message.contains("new grew from 0.0% to 21.0%"),
            "{message}"
        );
    }
    assert_eq!(gate(&board, "5", &["--svg"]).0, 1);
    assert_eq!(gate(&board, "21.1", &[]), (0, String::new()));
    assert_eq!(outcome(&mut diff(&board, &[])).0, 0);
    for limit in ["nan", "five", ""] {
        assert_eq!(gate(&board, limit, &[]).0, 2);
    }

    let few = pair(&[("a", 12), ("b", 8)], 1000, &[("a", 8), ("b", 12)]);
    let (code, message) = gate(&few, "5", &[]);
    assert!(
        code == 0 && message.contains("record for longer"),
        "{message}"
    );
}

#[test]
fn more_idle_time_is_no_regression_and_less_is() {
    let board = pair(
        &[("work", 900), ("idle", 100)],
        1000,
        &[("work", 300), ("idle", 700)],
    );
    assert_eq!(changes(&board, &[]), ["work faster -66.7"]);
    assert_eq!(gate(&board, "1", &[]).0, 0);

    let names: Vec<_> = (0..50).map(|it| format!("main;f{it}")).collect();
    let spread = |each| -> Vec<_> {
        let work = names.iter().map(|name| (name.as_str(), each));
        work.chain([("idle", 2000 - 50 * each)]).collect()
    };
    let (code, message) = gate(&pair(&spread(10), 1000, &spread(20)), "10", &[]);
    assert!(
        code == 1 && message.contains("all busy time grew"),
        "{message}"
    );
}

#[test]
fn amounts_show_what_shares_cannot() {
    let board = pair(&BASE, 500, &BASE);
    assert_eq!(changes(&board, &[]), [""; 0]);
    let expected = ["parse slower +75.0", "draw slower +24.0"];
    assert_eq!(changes(&board, &["--absolute"]), expected);
    assert_eq!(gate(&board, "90", &["--absolute"]).0, 1);
}

#[test]
fn total_time_shows_a_change_of_caller() {
    let before = [("main;load;copy", 1000), ("main;save;copy", 200)];
    let board = pair(
        &before,
        1000,
        &[("main;load;copy", 200), ("main;save;copy", 1000)],
    );
    assert_eq!(gate(&board, "5", &[]).0, 0);
    assert!(gate(&board, "5", &["--sort=total"]).1.contains("save grew"));
}

#[test]
fn the_flame_graph_colours_only_what_changed() {
    let after = [("main;parse", 1000), ("main;draw", 2950), ("main;log", 50)];
    let svg = run(&mut diff(&pair(&BASE, 2000, &after), &["--svg"]));
    let frame = |name: &str| {
        let frame = svg.split_once(&format!("<title>{name} (")).unwrap().1;
        let colour = frame.split_once("rgb(").unwrap().1.split([',', ')']);
        let colour: Vec<u8> = colour.take(3).map(|it| it.parse().unwrap()).collect();
        (
            frame.split(' ').next().unwrap(),
            colour[0].cmp(&colour[2]) as i8,
        )
    };
    let expected = [("2,950", 1), ("1,000", -1), ("50", 0)];
    assert_eq!(["draw", "parse", "log"].map(frame), expected);
}

#[test]
fn a_rebuild_alone_changes_nothing() {
    let clones = pair(
        &[("main;sum.constprop.0", 900)],
        1000,
        &[("main;sum.isra.0", 900)],
    );
    assert_eq!(changes(&clones, &[]), [""; 0]);

    // The second build has another name, and its code is elsewhere.
    let mut program = Program::new("x86_64");
    for strip in ["-g", "-s"] {
        for (side, padding) in [("before", 0), ("after", 300)] {
            let padding = format!("-fpatchable-function-entry={padding},{padding}");
            program.rebuild("split", &[&padding]);
            let start = program.instructions("one_quarter")[0].0;
            program.rebuild(side, &[&padding, strip]);
            program.record(side, side, &vec![(start, 0, vec![], 90); 3]);
        }
        let report = json(&mut diff(&program.board, &["--symbols=bin", "--json"]));
        for function in list(&report["functions"]) {
            assert_eq!(
                function["total"]["samples"],
                serde_json::json!([270, 270]),
                "{report}"
            );
        }
        let svg = run(&mut diff(&program.board, &["--symbols=bin", "--svg"]));
        assert!(
            svg.contains("(270 samples") && !svg.contains("; +100"),
            "{svg}"
        );
    }
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let board = pair(&BASE, 1000, &[("idle", 9)]);
    record(&board, "other", 50, &BASE);
    let both = ["before", "other"].map(|file| std::fs::read(board.path(file)).unwrap());
    std::fs::write(board.path("both"), both.concat()).unwrap();
    let flat = checkout("tests/host/recordings/v1-none.rprof");
    std::fs::copy(flat, board.path("flat")).unwrap();
    for (arguments, part) in [
        (
            &["before", "after", "-p", "app", "--fail-above=1"][..],
            "`after` recording has no samples",
        ),
        (&["before", "after", "--svg"], "all idle"),
        (&["both", "after", "--absolute"], "needs one rate"),
        (&["before", "after", "-o", "after"], "is a recording"),
        (&["before", "flat", "--sort=total"], "need stacks"),
        (&["absent", "after"], "absent"),
        (&["-", "-"], "only one"),
    ] {
        let (code, message) = outcome(board.rprof(&["diff"]).args(arguments));
        assert!(code == 2 && message.contains(part), "{message}");
    }
}
