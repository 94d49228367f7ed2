// SPDX-License-Identifier: MIT OR Apache-2.0

//! Recordings with many distinct stacks or many sessions.

use std::fs;

use rprof_tests::output::text;
use rprof_tests::synthetic::{Synthetic, Tick};
use rprof_tests::{Board, run};
use rprof_wire::sample::Mode;

use crate::wrap_command;

const SAMPLE_COUNT: u64 = 1000;
const DEPTH: usize = 200;

/// Returns a session with one sample for each of `stacks`.
fn record_session<'a>(session: u32, stacks: impl Iterator<Item = Vec<&'a [u8]>>) -> Vec<u8> {
    let (mut synthetic, mut time) = (Synthetic::new(session, b"board", 1, 1000, 0), 0);
    for stack in stacks {
        time += 1_000_000;
        synthetic.sample(Tick {
            cpu: 0,
            time,
            tid: 10,
            name: b"app",
            mode: Mode::Kernel,
            stack: &stack,
        });
    }
    synthetic.packets(time, true)
}

/// Returns a directory with `run.rprof`, whose stacks are random paths below `main`.
fn record_distinct_stacks() -> Board {
    let mut random = fastrand::Rng::with_seed(1);
    let stacks = (0..SAMPLE_COUNT).map(|_| {
        let mut stack = vec![&b"main"[..]];
        stack.resize_with(DEPTH, || [&b"left"[..], b"right"][random.usize(..2)]);
        stack
    });
    let board = Board::new("arm64");
    fs::write(board.path("run.rprof"), record_session(1, stacks)).unwrap();
    board
}

#[test]
fn a_flame_graph_limits_its_frames_and_keeps_its_totals() {
    let board = record_distinct_stacks();
    for arguments in [
        ["export", "run.rprof", "--format", "svg"],
        ["diff", "run.rprof", "run.rprof", "--svg"],
    ] {
        let svg = run(&mut board.rprof(&arguments));
        let frame_count = svg.matches("<rect").count();
        assert!((500..25_100).contains(&frame_count), "{frame_count}");
        assert!(svg.contains("<title>main (1,000 samples"));
        assert!(svg.contains("frames with fewer than 2 samples are not drawn"));
    }
}

#[test]
fn running_out_of_memory_is_an_error() {
    let board = record_distinct_stacks();
    let report = board.rprof(&["report", "run.rprof"]);
    let output = wrap_command(&["prlimit", "--data=3000000"], &report)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(
        text(&output.stderr).starts_with("rprof: out of memory"),
        "{output:?}"
    );
}

#[test]
fn sessions_keep_their_own_names_for_one_kernel_address() {
    let board = Board::new("arm64");
    // Each session's only function has the same address.
    let sessions = (1..).zip(["first", "second", "first"]);
    let sessions =
        sessions.flat_map(|(id, name)| record_session(id, [vec![name.as_bytes()]].into_iter()));
    fs::write(board.path("run.rprof"), Vec::from_iter(sessions)).unwrap();
    let folded = run(&mut board.rprof(&["export", "run.rprof", "--format", "folded"]));
    assert_eq!(folded, "app;first 2\napp;second 1\n");
}
