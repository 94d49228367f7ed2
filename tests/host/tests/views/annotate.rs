// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof annotate`, beside what objdump and addr2line say of the same program.

use std::fs;
use std::process::Command;

use rprof_tests::{checkout, on_both_arches, run};
use serde_json::{Value, json};

use crate::program::{Program, SOURCE};
use crate::{count, json, list, outcome, text};

fn recorded(arch: &'static str) -> Program {
    let program = Program::new(arch);
    program.record("run.rprof", "split", &program.samples());
    program
}

fn annotate(program: &Program, arguments: &[&str]) -> Command {
    let mut command = program.board.rprof(&["annotate", "run.rprof"]);
    command.args(arguments).arg("--symbols=bin");
    command
}

fn first(program: &Program, arguments: &[&str]) -> Value {
    json(annotate(program, arguments).arg("--json"))[0].take()
}

on_both_arches!(
    samples_land_on_their_instructions_and_lines,
    a_call_has_its_callees_samples
);

fn samples_land_on_their_instructions_and_lines(arch: &'static str) {
    let program = recorded(arch);
    let shown = first(&program, &["three_quarters", "--source=app"]);
    let ours = list(&shown["code"][0]["instructions"]);
    let theirs = program.instructions("three_quarters");
    assert_eq!(ours.len(), theirs.len());
    let source = fs::read_to_string(program.board.path("app/src/split.c")).unwrap();
    let source: Vec<_> = source.lines().collect();

    let mut lines = vec![0; source.len() + 1];
    for ((ours, (address, theirs)), samples) in ours.iter().zip(theirs).zip(1..) {
        let address = format!("{address:#x}");
        assert_eq!(
            (text(&ours["address"]), count(&ours["self"])),
            (&*address, samples)
        );
        // They differ in how they spell sizes and padding.
        let (name, operands) = theirs.split_at(2);
        assert!(
            text(&ours["text"]).starts_with(name) || theirs.contains("nop"),
            "{ours} {theirs}"
        );
        if let Some((target, _)) = operands.split("# ").next().unwrap().split_once(" <") {
            let target = target.rsplit([' ', '\t']).next().unwrap();
            assert!(text(&ours["text"]).ends_with(target), "{ours} {theirs}");
        }
        let place = run(program.tool("addr2line").args(["-e", "split", &address]));
        let line = place.rsplit(':').next().unwrap().split_whitespace().next();
        let line: usize = line.unwrap().parse().unwrap();
        assert_eq!(ours["line"], line);
        lines[line] += samples;
    }
    for hot in list(&shown["hottest"]) {
        let line = count(&hot["line"]) as usize;
        assert_eq!(hot["self"], std::mem::take(&mut lines[line]));
        assert_eq!(text(&hot["text"]).trim(), source[line - 1].trim());
    }
    assert!(lines.iter().all(|&samples| samples == 0));

    let inlined = first(&program, &["spin"]);
    assert_eq!(inlined["code"][0]["name"], "three_quarters");
    assert!(inlined["self"] == 0 && inlined["inlined"] == inlined["total"]);
}

fn a_call_has_its_callees_samples(arch: &'static str) {
    let program = recorded(arch);
    let shown = first(&program, &["main", "--all", "--source=app"]);
    let steps = list(&shown["code"][0]["instructions"]);
    let addresses = program
        .instructions("main")
        .into_iter()
        .map(|it| format!("{:#x}", it.0));
    assert!(addresses.eq(steps.iter().map(|it| text(&it["address"]))));

    let callee = count(&first(&program, &["three_quarters"])["total"]);
    let expected = json!([[4, 4 + callee, "three_quarters"], [0, 7, "one_quarter"]]);
    let calls = |rows: &[Value]| -> Value {
        let rows = rows.iter().filter(|it| it["total"] != 0).map(|it| {
            let mut words = text(&it["text"]).split([' ', '<', '>', '(']);
            json!([
                it["self"],
                it["total"],
                words.find(|word| word.contains("_quarter"))
            ])
        });
        rows.collect()
    };
    assert_eq!(calls(steps), expected);
    assert_eq!(calls(list(&shown["files"][0]["lines"])), expected);

    let near = first(&program, &["main", "-U0", "--only=instructions"]);
    assert_eq!(list(&near["code"][0]["instructions"]).len(), 2);
    assert_eq!(near["files"], json!([]));
}

#[test]
fn sources_are_found_where_they_have_moved() {
    let program = recorded("arm64");
    let board = &program.board;
    let shown = |options: &[&str]| run(annotate(&program, &["three_q"]).args(options));
    let lost = shown(&[]);
    assert!(lost.contains(&format!("{SOURCE} was not found")) && lost.contains("split.c:17"));

    fs::remove_dir(board.path("app/out")).unwrap();
    let found = shown(&["--source=app"]);
    assert!(found.contains("22          spin(turns);"), "{found}");
    for same in [
        "/build/app=app",
        " /build/app/ = app",
        "/build/app/src=app/src",
        "app/src",
    ] {
        assert_eq!(shown(&["--source", same]), found, "{same}");
    }
    assert_eq!(shown(&["--source=/build/ap=app"]), lost);
    // A namesake must not win over a file with more of the path.
    fs::write(board.path("app/split.c"), "another\n").unwrap();
    assert_eq!(shown(&["--source=app"]), found);

    let path = board.path("app/src/split.c");
    let source = fs::read_to_string(&path).unwrap();
    fs::write(&path, format!("\u{feff}{}", source.replace('\n', " \r\n"))).unwrap();
    assert_eq!(shown(&["--source=app"]), found);
    fs::write(&path, b"\x1b[2J\xff\n".repeat(17)).unwrap();
    let stale = shown(&["--source=app"]);
    assert!(
        stale.contains(r"17  \u{1b}[2J\xff") && stale.contains("has no line"),
        "{stale}"
    );
}

#[test]
fn what_is_missing_is_named() {
    let mut program = recorded("x86_64");
    let samples = program.samples();
    run(&mut program.board.rprof(&["pack", "run.rprof", "--symbols=bin"]));
    let packed = run(&mut program
        .board
        .rprof(&["annotate", "run.rprof", "three_quarters"]));
    assert!(
        packed.contains("No instructions") && packed.contains("split.c:17"),
        "{packed}"
    );

    program.rebuild("split", &[]);
    program.record("run.rprof", "split", &samples);
    let bare = run(&mut annotate(&program, &["three_quarters"]));
    assert!(
        bare.contains("No source lines") && bare.contains("ret"),
        "{bare}"
    );

    let counts = checkout("tests/host/recordings/v1-calls.rprof");
    let refusal = outcome(program.board.rprof(&["annotate"]).arg(counts).arg("main"));
    assert!(refusal.0 == 1 && refusal.1.contains("call counts"));

    for (arguments, code, part) in [
        (&["QUARTER"][..], 0, "not one_quarter"),
        (&["absent"], 1, "no sample has a function"),
        (&[" "], 2, "a function's name"),
        (
            &["main", "--source=a=nowhere"],
            1,
            "nowhere is not a folder",
        ),
    ] {
        let outcome = outcome(&mut annotate(&program, arguments));
        assert!(outcome.0 == code && outcome.1.contains(part), "{outcome:?}");
    }
}
