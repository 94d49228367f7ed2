// SPDX-License-Identifier: MIT OR Apache-2.0

//! Views say what they mix, what they leave out, and what their samples are of.

use rprof_tests::{Board, checkout};

/// All that `rprof` prints, where a word such as `@fp` stands for that kept recording.
fn said(line: &str) -> String {
    let board = Board::new("arm64");
    let mut command = board.rprof(&[]);
    command.args(line.split(' ').map(|word| match word.strip_prefix('@') {
        Some(kind) => checkout(format!("tests/host/recordings/v1-{kind}.rprof")),
        None => word.into(),
    }));
    let output = command.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn nothing_is_mixed_or_left_out_without_a_word() {
    for (line, words) in [
        (
            "report @flight @table",
            "shares are of samples, not of time",
        ),
        ("report @none @full", "too low by 202 samples"),
        ("report @events", "No names for"),
        ("report @calls -e cycles", "it has only call counts"),
        (
            "report @none @fp @full @table @flight @events",
            "Sampled  (1 more)",
        ),
        ("export @events -f folded", "only cycles:u is exported"),
        ("export @full @calls -f folded", "call counts are left out"),
        ("export @full --time 999- -f folded", "there are no samples"),
        ("export @events -e page-faults -f svg", "(page-faults:u)"),
        ("export @calls -f svg", "in these calls"),
        ("diff @events @events --json", r#""event": "cycles:u""#),
    ] {
        let said = said(line);
        assert!(said.contains(words), "{line}: {said}");
    }
}

#[test]
fn no_figure_is_shown_that_the_samples_cannot_give() {
    assert!(said("report @full --by cpu").contains("Busy"));
    for (line, words) in [
        ("report @flight -p cat --by cpu", "Busy"),
        ("report @events --by cpu", "Busy"),
        ("report @events --json", r#""total": 0"#),
        ("report @table", "10,666,666,667"),
    ] {
        let said = said(line);
        assert!(
            said.contains("recorded") && !said.contains(words),
            "{line}: {said}"
        );
    }
}
