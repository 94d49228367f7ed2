// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof doctor` finds what is wrong, says how to mend it, and disturbs nobody.

use std::process::Output;

use rprof_tests::Board;
use rprof_tests::background::Background;
use rprof_tests::live::get_native_arch;
use rprof_tests::output::text;
use rprof_tests::recording::assert_drained;
use rprof_tests::wait::wait_for_data;
use rustix::process::Signal;

use crate::BOARD;

rprof_tests::on_both_arches!(
    x86_64: #[ignore = "slow"];
    a_healthy_board_passes,
    another_session_is_not_disturbed,
    a_wrong_key_is_reported,
    a_missing_option_and_module_are_reported,
);

/// The findings on a working board, apart from sampling.
const HEALTHY: [&str; 6] = [
    "ok link",
    "ok key",
    "ok versions",
    "ok kernel",
    "ok module",
    "ok memory",
];

/// Checks the exit status, and that lines start with these words.
#[track_caller]
fn assert_says(output: Output, status: i32, starts: &[&str]) {
    let said = text(&output.stdout);
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    let tidy = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    for start in starts {
        let is_there = said.lines().any(|line| tidy(line).starts_with(start));
        assert!(is_there, "no {start:?} in:\n{said}");
    }
    assert!(!said.contains('\x1b'));
}

fn a_healthy_board_passes(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let output = board.remote("doctor", "").output().unwrap();
    for subject in [" PMU ", " symbols "] {
        assert!(text(&output.stdout).contains(subject), "{output:?}");
    }
    assert_says(output, 0, &[&HEALTHY[..], &["ok sampling"]].concat());
}

fn another_session_is_not_disturbed(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let recorder = Background::spawn(&mut board.record("-F 100 --stacks none -o busy.rprof"));
    wait_for_data(&board.path("busy.rprof"));
    let busy = [&HEALTHY[..], &["note sampling someone else"]].concat();
    assert_says(board.remote("doctor", "").output().unwrap(), 0, &busy);
    assert!(recorder.signal(Signal::INT).status.success());
    assert_drained(&board.path("busy.rprof"));
}

fn a_wrong_key_is_reported(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let output = board
        .remote("doctor", "")
        .env("RPROF_KEY", "0".repeat(64))
        .output()
        .unwrap();
    assert_says(output, 1, &["ok link", "FAIL key", "-> Copy the file"]);
}

fn a_missing_option_and_module_are_reported(arch: &'static str) {
    let board = &BOARD.lock(arch);
    board.sh("rmmod rust_profiler; mkdir -p /boot");
    board.sh("echo CONFIG_MODULES=y >/boot/config-$(uname -r)");
    let faults = [
        "FAIL options the kernel lacks CONFIG_RUST",
        "FAIL module",
        "-> Run `insmod",
    ];
    assert_says(board.remote("doctor", "").output().unwrap(), 1, &faults);
    board.sh("rm /boot/config-*; insmod /rust_profiler.ko");
}

#[test]
#[cfg_attr(target_arch = "x86_64", ignore = "slow")]
fn only_root_passes_on_the_board_itself() {
    let board = BOARD.lock(get_native_arch());
    assert_says(board.try_sh("rprof doctor"), 0, &["ok sampling"]);
    let output = board.try_sh("su -s /bin/sh nobody -c \"$(which rprof) doctor\"");
    assert_says(output, 1, &["FAIL sampling no permission"]);
}

#[test]
fn a_missing_key_is_named_before_any_packet_is_sent() {
    let output = Board::new("arm64")
        .rprof(&["doctor", "--board", "127.0.0.1"])
        .output();
    assert_says(output.unwrap(), 1, &["FAIL key no key: copy"]);
}
