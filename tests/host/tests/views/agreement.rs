// SPDX-License-Identifier: MIT OR Apache-2.0

//! All views and exports of one recording agree on every total, and keep every name as text.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use rprof_tests::browser::Browser;
use rprof_tests::synthetic::{Synthetic, Tick};
use rprof_tests::{Board, checkout, run};
use rprof_wire::description::{Counter, Description};
use rprof_wire::sample::{Mode, Reading};
use serde_json::Value;

use crate::program::Program;
use crate::readers::{self, Totals};
use crate::{count, json, list, text};

/// Each name as a board sends it, and as it is shown.
const HOSTILE: [(&[u8], &str); 11] = [
    (b"# a;b", "# a;b"),
    (b"with spaces 12", "with spaces 12"),
    (b"</script>&\"'", "</script>&\"'"),
    (b"two\nlines", r"two\nlines"),
    (b"\x1b[2J", r"\u{1b}[2J"),
    (b"\xff\xfe", "\u{fffd}\u{fffd}"),
    (b"(1)", "(1)"),
    (
        b"(anonymous namespace)::f<int>(a, b)",
        "(anonymous namespace)::f<int>(a, b)",
    ),
    (b"fn=(2) x\ncalls=1 0", r"fn=(2) x\ncalls=1 0"),
    (b"back\\slash", "back\\slash"),
    (b" ", " "),
];

/// Two CPUs in every kernel mode, whose stacks recurse at random through the hostile names.
fn hostile() -> Vec<u8> {
    let name = |number: usize| HOSTILE[number % HOSTILE.len()].0;
    let mut synthetic = Synthetic::new(9, b"</script>\n\x1b\xff", 2, 1000, 0);
    let mut random = fastrand::Rng::with_seed(8);
    for tick in 0..600 {
        let (thread, time) = (random.usize(..HOSTILE.len()), tick * 500_000);
        let depth = 0..random.usize(1..9);
        let stack: Vec<_> = depth.map(|_| name(random.usize(..))).collect();
        let mode = [Mode::Idle, Mode::Softirq, Mode::Kernel][random.usize(..6).min(2)];
        synthetic.sample(Tick {
            cpu: tick as u16 % 2,
            time,
            tid: 10 * (1 + thread as u32),
            name: name(thread),
            mode,
            stack: if mode == Mode::Idle {
                &[b"nap"]
            } else {
                &stack
            },
        });
    }
    for (counter, (name, _)) in (1..).zip(HOSTILE) {
        synthetic.describe(Description::Counter(Counter { id: counter, name }));
        let (time, value) = (300_000_000, -5);
        synthetic.reading(Reading {
            time,
            counter,
            value,
        });
    }
    synthetic.packets(300_000_000, true)
}

/// What the report says, as an export has it.
fn expected(report: &Value) -> Totals {
    let rows = list(&report["functions"]).iter().map(|row| {
        let name = text(&row["name"]);
        let name = if name == " " { "[unnamed]" } else { name };
        (name.to_owned(), [&row["self"], &row["total"]].map(count))
    });
    let mut names: BTreeMap<_, _> = rows.collect();
    let truncated = count(&report["stacks"]["truncated"]);
    names.extend((truncated > 0).then(|| ("[truncated]".into(), [0, truncated])));
    let all = count(&report["samples"]["recorded"]);
    Totals { all, names }
}

#[track_caller]
fn is_text(output: &str) {
    let control = output.chars().find(|it| it.is_control() && *it != '\n');
    assert_eq!(control, None, "{output}");
}

fn check_exports(board: &Board, options: &[&str], expected: &Totals) {
    let export = |format| {
        run(board
            .rprof(&["export", "run.rprof", "-f", format, "-o", format])
            .args(options));
        board.path(format)
    };
    type Reader = fn(&Path) -> Totals;
    let readers: [(_, Reader); 4] = [
        ("pprof", readers::pprof),
        ("callgrind", readers::callgrind),
        ("firefox", readers::firefox),
        ("speedscope", readers::speedscope),
    ];
    for (format, read) in readers {
        assert_eq!(read(&export(format)), *expected, "{format} {options:?}");
    }

    // Folded stacks have to change some names.
    let figures = |totals: &Totals| {
        let mut figures: Vec<_> = totals.names.values().copied().collect();
        figures.sort();
        (totals.all, figures)
    };
    assert_eq!(
        figures(&readers::folded(&export("folded"))),
        figures(expected)
    );
    let svg = fs::read_to_string(export("svg")).unwrap();
    assert!(svg.contains(&format!("all ({} samples", expected.all)));
    assert_eq!(svg.matches("</script>").count(), 1);
    for format in ["callgrind", "firefox", "speedscope", "folded"] {
        is_text(&fs::read_to_string(board.path(format)).unwrap());
    }
    is_text(&readers::peer(&["pprof", "-raw"], &board.path("pprof")).replace('\t', " "));
}

fn check_views(board: &Board, options: &[&str], report: &Value) {
    let sum =
        |rows: &Value, field: &str| list(rows).iter().map(|it| count(&it[field])).sum::<u64>();
    let diff = ["diff", "run.rprof", "run.rprof"];
    let compared = json(board.rprof(&diff).args(options).arg("--json"));
    assert_eq!(compared["after"]["samples"], report["samples"]);
    let busy = count(&report["samples"]["recorded"]) - count(&report["modes"]["idle"]);
    assert_eq!(compared["busy"]["samples"][0], busy);
    is_text(&run(board.rprof(&diff).args(options)));
    let svg = run(board.rprof(&diff).args(options).arg("--svg"));
    assert!(svg.contains(&format!("all ({busy} samples")));
    assert_eq!(svg.matches("</script>").count(), 1);

    for row in list(&report["functions"]) {
        let name = text(&row["name"]);
        let mut changes = list(&compared["functions"]).iter();
        let change = changes.find(|it| it["name"] == name);
        for time in ["self", "total"] {
            let samples = change.map(|it| &it[time]["samples"][1]);
            assert_eq!(samples, (name != "nap").then_some(&row[time]), "{name}");
        }
        if name == " " || row["self"] == 0 && row["object"] != "split" {
            continue;
        }
        let annotate = ["annotate", "run.rprof", name];
        is_text(&run(board.rprof(&annotate).args(options)));
        let shown = &json(board.rprof(&annotate).args(options).arg("--json"))[0];
        for field in ["name", "object", "self", "total"] {
            assert_eq!(shown[field], row[field], "{name}");
        }
        for (listings, rows) in [("files", "lines"), ("code", "instructions")] {
            let own = list(&shown[listings])
                .iter()
                .map(|it| sum(&it[rows], "self"));
            assert_eq!(
                own.sum::<u64>(),
                count(&row["self"]) + count(&shown["inlined"])
            );
        }
    }
}

fn check_page(browser: &mut Browser, board: &Board, options: &[&str], report: &Value) {
    let page = ["report", "run.rprof", "--html", "-o", "page.html"];
    run(board.rprof(&page).args(options));
    browser.open(&board.path("page.html"));
    browser.evaluate("[...document.querySelectorAll('[role=tab]')].find(it => it.textContent.includes('Functions')).click()");
    browser.settle();
    let rows = browser.evaluate(
        "[...document.querySelectorAll('#function-list tbody tr')]
            .map(row => [4, 1, 3].map(cell => row.cells[cell].textContent).join('|'))",
    );
    let reported = list(&report["functions"]).iter();
    let reported =
        reported.map(|it| format!("{}|{}|{}", text(&it["name"]), it["self"], it["total"]));
    let shown: BTreeSet<_> = list(&rows).iter().map(|row| text(row).to_owned()).collect();
    assert_eq!(shown, reported.collect());
}

#[test]
fn all_views_and_exports_agree_and_hostile_names_stay_text() {
    let program = Program::new("arm64");
    let board = &program.board;
    program.record("run.rprof", "split", &program.samples());
    let recording = [fs::read(board.path("run.rprof")).unwrap(), hostile()].concat();
    fs::write(board.path("run.rprof"), recording).unwrap();

    let mut browser = Browser::start();
    for options in [&["--no-inline"][..], &["--cpu=0", "--time=0.005-0.2"]] {
        let options = [options, &["--symbols=bin"]].concat();
        let report = json(
            board
                .rprof(&["report", "run.rprof", "--json"])
                .args(&options),
        );
        let mut expected = expected(&report);
        for (_, name) in &HOSTILE[..HOSTILE.len() - 1] {
            assert!(expected.names[*name][1] > expected.names[*name][0]);
        }
        assert_eq!(expected.names["[truncated]"], [0, 7]);
        // An export's innermost frame has the self time, even if it is inlined.
        if options[0] != "--no-inline" {
            let spin = expected.names.get_mut("spin").unwrap();
            spin[0] = spin[1];
            let hosts = list(&report["functions"])
                .iter()
                .find(|it| it["name"] == "spin");
            for host in list(&hosts.unwrap()["callers"]) {
                expected.names.get_mut(text(&host["name"])).unwrap()[0] -= count(&host["count"]);
            }
        }
        check_exports(board, &options, &expected);
        check_views(board, &options, &report);
        check_page(&mut browser, board, &options, &report);
    }
}

#[test]
fn the_exports_of_real_recordings_agree() {
    for stacks in ["none", "full"] {
        let board = Board::new("arm64");
        let recording = checkout(format!("tests/host/recordings/v1-{stacks}.rprof"));
        fs::copy(recording, board.path("run.rprof")).unwrap();
        let report = json(&mut board.rprof(&["report", "run.rprof", "--json"]));
        check_exports(&board, &[], &expected(&report));
    }
}
