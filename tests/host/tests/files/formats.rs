// SPDX-License-Identifier: MIT OR Apache-2.0

//! Inputs in a foreign format, filters that match nothing, and the format that `-o` implies.

use std::fs;
use std::process::Command;

use rprof_tests::output::{assert_refused, text};
use rprof_tests::{checkout, run};

use crate::create_board;

#[test]
fn a_compressed_input_is_named_with_its_decompressor() {
    let board = create_board();
    for (program, extension) in [("gzip", "gz"), ("xz", "xz"), ("zstd", "zst")] {
        run(Command::new(program)
            .arg("-k")
            .arg(board.path("flight.rprof")));
        let file = format!("flight.rprof.{extension}");
        for verb in ["report", "pack", "maps", "recover"] {
            let output = board.rprof(&[verb, &file]).output().unwrap();
            assert_refused(&output, &format!("{file} is compressed with {program}"));
            assert_refused(&output, &format!("`{program} -dc FILE`"));
        }
    }
}

#[test]
fn a_perf_data_file_is_named() {
    let board = create_board();
    fs::write(board.path("input"), b"PERFILE2\x68\0\0\0\0\0\0\0").unwrap();
    let output = board.rprof(&["report", "input"]).output().unwrap();
    assert_refused(&output, "input is a perf.data file");
}

#[test]
fn a_report_of_a_crash_dump_points_to_recover() {
    let board = create_board();
    let mut report = board.rprof(&["report"]);
    report.arg(checkout("tests/host/dumps/lzo.kdump"));
    assert_refused(&report.output().unwrap(), "`rprof recover`");
}

#[test]
fn a_filter_that_names_nothing_in_the_recording_fails() {
    let board = create_board();
    for (option, kind) in [("-p", "process"), ("-t", "thread")] {
        let mut report = board.rprof(&["report", "run.rprof", option, "nosuch,99999"]);
        let expected = format!("the recording has no {kind} 'nosuch' or '99999'");
        assert_refused(&report.output().unwrap(), &expected);
    }
}

#[test]
fn a_filter_with_one_unknown_name_warns() {
    let board = create_board();
    let mut report = board.rprof(&["report", "run.rprof", "-p", "split,nosuch"]);
    let output = report.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(
        text(&output.stdout).contains("three_quarters"),
        "{output:?}"
    );
    assert!(
        text(&output.stderr).contains("no process 'nosuch':"),
        "{output:?}"
    );
}

#[test]
fn a_process_outside_the_time_range_is_no_error() {
    let board = create_board();
    let report = run(&mut board.rprof(&["report", "run.rprof", "-p", "split", "--time", "999-"]));
    assert!(report.contains(" 0 recorded"), "{report}");
}

#[test]
fn the_output_extension_selects_the_format() {
    let board = create_board();
    for (command, name, flag) in [
        (&["report", "run.rprof"][..], "out.html", "--html"),
        (&["report", "run.rprof"], "OUT.HTM", "--html"),
        (&["report", "run.rprof"], "out.json", "--json"),
        (
            &["annotate", "run.rprof", "three_quarters"],
            "out.json",
            "--json",
        ),
    ] {
        run(board.rprof(command).args(["-o", name]));
        let expected = run(board.rprof(command).arg(flag));
        assert!(
            fs::read_to_string(board.path(name)).unwrap() == expected,
            "{name}"
        );
    }
}

#[test]
fn a_format_flag_overrides_the_output_extension() {
    let board = create_board();
    run(&mut board.rprof(&["report", "run.rprof", "--json", "-o", "out.html"]));
    assert!(fs::read(board.path("out.html")).unwrap().starts_with(b"{"));
}

#[test]
fn an_output_extension_that_cannot_be_honoured_is_refused() {
    let board = create_board();
    for (options, cause) in [
        (
            &["-o", "out.html", "--by", "cpu"][..],
            "--by does not apply",
        ),
        (&["-o", "out.json", "-n", "3"], "--top does not apply"),
        (&["-o", "out.svg"], "rprof export --format svg"),
    ] {
        let mut report = board.rprof(&["report", "run.rprof"]);
        assert_refused(&report.args(options).output().unwrap(), cause);
    }
}
