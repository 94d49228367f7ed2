// SPDX-License-Identifier: MIT OR Apache-2.0

//! The agent answers several requests at once, and decides which host gets the profiler.

use std::fs;

use rprof_link::client::{Answer, Client, Error};
use rprof_link::{key::Key, message::Request};
use rprof_tests::live::LiveBoard;
use rprof_tests::recording::assert_drained;
use rprof_tests::run;
use rprof_wire::config::Config;

use crate::BOARD;

rprof_tests::on_both_arches!(
    x86_64: #[ignore = "slow"];
    requests_are_answered_during_a_session,
    a_background_session_gives_way,
);

fn connect(board: &LiveBoard) -> Client {
    let key = Key::read(&board.path("key")).unwrap();
    Client::connect(&[board.address().parse().unwrap()], &key).unwrap()
}

fn gentle() -> Config {
    Config::default().with("rate=100 stacks=none").unwrap()
}

/// Checks that the session ends whole, and with its own books.
fn drain(board: &LiveBoard, answer: &mut Answer) {
    let mut recording = Vec::new();
    while let packets @ [_, ..] = answer.read().unwrap() {
        recording.extend_from_slice(packets);
    }
    fs::write(board.path("shared.rprof"), recording).unwrap();
    assert_drained(&board.path("shared.rprof"));
    let samples = &board.report("shared.rprof")["samples"];
    assert_eq!(samples["due"], answer.books().unwrap().due);
}

fn requests_are_answered_during_a_session(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let client = connect(board);
    let (mut answer, stopper) = client.record(&gentle()).unwrap();
    let fact = |name: &str| client.fetch(&Request::Fact(name.into()), 4096).unwrap();
    // More than the streams that a connection may have at once.
    for _ in 0..12 {
        assert_eq!(fact("module"), b"live\n");
    }
    assert_eq!(fact("/proc/version"), b"");
    fs::write(board.path("map.rprof"), client.snapshot().unwrap()).unwrap();
    run(&mut board.rprof(&["maps", "map.rprof"]));
    stopper.stop();
    drain(board, &mut answer);
}

fn a_background_session_gives_way(arch: &'static str) {
    let board = &BOARD.lock(arch);
    let (collector, user) = (connect(board), connect(board));
    let (mut background, _stopper) = collector.record_in_background(&gentle()).unwrap();
    let second = user.record_in_background(&gentle());
    assert!(matches!(second, Err(Error::Busy(_))));

    // The collector has read nothing, and still is not in the way.
    let (mut ordinary, stopper) = user.record(&gentle()).unwrap();
    drain(board, &mut background);
    assert!(background.yielded_to().is_some());
    let again = collector.record_in_background(&gentle());
    assert!(matches!(again, Err(Error::Busy(_))));
    let rival = collector.record(&gentle());
    assert!(matches!(rival, Err(Error::Refused(reason)) if reason.contains("busy")));
    stopper.stop();
    drain(board, &mut ordinary);
    assert_eq!(ordinary.yielded_to(), None);

    let (mut resumed, stopper) = collector.record_in_background(&gentle()).unwrap();
    stopper.stop();
    drain(board, &mut resumed);
    assert_eq!(resumed.yielded_to(), None);
}
