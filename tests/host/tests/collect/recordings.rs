// SPDX-License-Identifier: MIT OR Apache-2.0

//! `--dir` keeps recordings that open anywhere, and a real board is shared with other hosts.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rprof_tests::background::Background;
use rprof_tests::live::LiveBoard;
use rprof_tests::recording::{assert_drained, samples_in};
use rprof_tests::wait::wait_until;
use rprof_tests::{Board, checkout, run};
use serde_json::Value;

use crate::{assert_says, collect, files, fleet, stop};

/// The report on some recordings, by a host that has none of the board's files.
fn report(files: &[PathBuf]) -> Value {
    let elsewhere = Board::new("arm64");
    serde_json::from_str(&run(elsewhere.rprof(&["report", "--json"]).args(files))).unwrap()
}

#[test]
fn recordings_hold_every_sample_and_the_oldest_make_way() {
    let (folder, fleet) = fleet(2);
    let sessions = |index: usize| fleet.boards[index].state().sessions;
    let collector = Background::spawn(&mut collect(&folder, "--dir out"));
    wait_until("sessions", || sessions(0) > 2 && sessions(1) > 2);
    let (succeeded, log) = stop(collector);
    assert!(succeeded, "{log}");
    for (board, path) in fleet.boards.iter().zip(["out/b0", "out/b1"]) {
        let (recorded, sent) = (report(&files(&folder, path)), board.state().clone());
        assert_eq!(recorded["samples"]["recorded"], sent.busy + sent.idle);
    }

    let (earlier, own) = (files(&folder, "out/b0"), folder.path("out/b0/1 keep.rprof"));
    fs::copy(&earlier[0], &own).unwrap();
    let collector = Background::spawn(&mut collect(&folder, "--dir out --keep 128K"));
    wait_until("rotation", || !earlier[0].exists() && !earlier[2].exists());
    stop(collector);
    let kept = [files(&folder, "out/b0"), files(&folder, "out/b1")].concat();
    let bytes: u64 = kept.iter().map(|it| it.metadata().unwrap().len()).sum();
    assert!((1..=128 << 10).contains(&bytes) && own.exists(), "{bytes}");
}

#[test]
fn a_real_board_is_yielded_to_a_user_and_found_again_after_a_restart() {
    let board = LiveBoard::boot_with("arm64", &["--cpus", "1"]);
    fs::write(board.path("boards"), format!("{} name=b", board.address())).unwrap();
    let mut compiler = Command::new("aarch64-linux-gnu-gcc");
    compiler.args(["-O2", "-Wl,--build-id=none", "-o"]);
    run(compiler.args([board.path("nameless"), checkout("samples/split.c")]));
    board.sh("cp nameless /tmp");
    board.start("/tmp/nameless 100000");
    let mut command = board.rprof(&["collect", "--boards", "boards", "--key-file", "key"]);
    command.args(["--dir", "out", "--interval", "3600", "-F", "200"]);
    let collector = Background::spawn(&mut command);
    let samples = || {
        let count = board.sh(r"sed -n 's/^total.* recorded=\([0-9]*\).*/\1/p' /proc/profile/stats");
        count.parse().unwrap_or(0u64)
    };
    // Only a session that is running has a count that rises.
    let wait_for_a_session = || wait_until("a session", || samples().max(150) < samples());

    wait_for_a_session();
    run(&mut board.record("-F 100 -d 0.5 -o user.rprof"));
    assert_drained(&board.path("user.rprof"));
    wait_for_a_session();
    wait_until("a recording", || !files(&board, "out/b").is_empty());
    board.stop_agent();
    board.start_agent();
    wait_for_a_session();
    let (succeeded, log) = stop(collector);
    assert!(succeeded, "{log}");
    assert_says(&log, "has taken over; waiting until it is free");

    let recordings = files(&board, "out/b");
    assert_eq!(recordings.len(), 3, "{log}");
    assert_drained(&recordings[0]);
    assert_drained(&recordings[2]);
    // The agent that was stopped sent no files, so the second has the first one's copy.
    for recording in recordings.chunks(1) {
        assert!(
            samples_in(&report(recording), "three_quarters") > 0,
            "{log}"
        );
    }
    board.shut_down();
}
