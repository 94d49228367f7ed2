// SPDX-License-Identifier: MIT OR Apache-2.0

//! The flight recorder, read from `/proc` and recovered from the memory of a board that died.

use std::fs;
use std::process::Command;

use rprof_tests::fixture::SharedRecordings;
use rprof_tests::folded::{count, stacks};
use rprof_tests::{Board, run};
use rprof_wire::packet::{Packet, flag};
use rprof_wire::scan::Scanner;

use crate::{books, split};

/// Runs `script` with the flight recorder on, until it kills the board. Recovers that as `last`.
fn crash(arch: &'static str, options: &[&str], script: &str) -> Board {
    let board = Board::new(arch);
    let image = board.path("image");
    let script = format!("rmmod rust_profiler; insmod /rust_profiler.ko flight=1\n{script}");
    let dump = ["--mem", "256", "--dump-memory", image.to_str().unwrap()];
    let died = board.boot(&[&dump, options].concat(), &script).output();
    let died = died.unwrap();
    assert_eq!(died.status.code(), Some(125), "{died:?}");
    assert!(died.stdout.ends_with(b"doomed\n"), "{died:?}");
    recover(&board, "image", "last");
    board
}

/// What `rprof recover` says.
fn recover(board: &Board, image: &str, recording: &str) -> String {
    said(&mut board.rprof(&["recover", image, "-o", recording]), true)
}

fn said(command: &mut Command, succeeds: bool) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.success(), succeeds, "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// The loop has the board's only CPU, so no worker has named it or the thread that runs it.
fn check_last_moments(board: &Board) {
    let report = board.report("last");
    assert_eq!(report["functions"][0]["name"], "doomed_loop", "{report}");
    assert_eq!(report["packets"]["missing"], 0);
    let [.., lost] = books(&report);
    assert_eq!(lost, 0);
    let last = stacks(board, "last", &[]);
    let doomed = count(&last, |it| it.has("doomed_loop"));
    let whole = count(&last, |it| {
        let has_stack = it.ends_with(&["doomed_caller", "doomed_loop"]) && it.has("do_init_module");
        it.process == "insmod" && has_stack
    });
    // An interrupt that looks names up may reach the work limit before the end of the stack.
    assert!(
        doomed > 1000 && whole * 100 >= doomed * 99,
        "{whole} of {doomed}: {last:?}"
    );
}

const DOOM: &str = "echo doomed; sleep 0.2; insmod /opt/rprof/modules/doom.ko";

static PANICKED: SharedRecordings = SharedRecordings::new(|arch| {
    let script = format!(
        "rprofd record -o /tmp/ordinary -- split 0.3; cp /tmp/ordinary ordinary
        cat /proc/profile/flight >/tmp/copy; cp /tmp/copy copy
        {DOOM} panics=1"
    );
    crash(arch, &["--slowdown", "4"], &script)
});

#[test]
fn a_crash_by_panic_leaves_the_last_moments() {
    let board = PANICKED.get("arm64");
    check_last_moments(board);
    for recording in ["ordinary", "copy", "last"] {
        let stacks = stacks(board, recording, &[]);
        let called = count(&stacks, |it| it.has("main") && it.has("three_quarters"));
        assert!(
            called > 150 && split(&stacks).0 < 450,
            "{recording}: {stacks:?}"
        );
    }
}

#[test]
fn corrupt_packets_are_left_out() {
    let board = PANICKED.get("arm64");
    let mut image = fs::read(board.path("image")).unwrap();
    let whole = recover(board, "image", "intact");
    assert!(whole.contains(" 0 damaged"), "{whole}");
    assert!(
        !whole.contains(" 0 stale") && !whole.contains(" 0 of other"),
        "{whole}"
    );

    let recording = fs::read(board.path("last")).unwrap();
    let packets = Scanner::new(&recording).map(Result::unwrap);
    let is_second = |it: &Packet<'_>| it.header.cpu().is_some() && it.header.sequence == 1;
    let victim = packets.into_iter().find(is_second).unwrap();
    assert!(!victim.header.has(flag::REPEAT));
    let place = memchr::memmem::find(&image, victim.bytes).unwrap();
    image[place + 100] ^= 1;
    // Pages lie at any offset in an ELF file.
    fs::write(
        board.path("core"),
        [&b"\x7fELF\x02\x01\x01"[..], &image].concat(),
    )
    .unwrap();
    assert!(recover(board, "core", "damaged").contains(" 1 damaged"));
    let (before, after) = (
        books(&board.report("last")),
        books(&board.report("damaged")),
    );
    assert!(
        after[5] > 0 && after[1] + after[5] == before[1],
        "{before:?} {after:?}"
    );
}

/// Enough `processes` come and go to wrap the rings and the descriptions.
fn hang_after(arch: &'static str, settings: &str, processes: u32) {
    let script = format!(
        "echo '{settings}' >/proc/profile/flight
        load run {processes} true >/dev/null
        cat /proc/profile/flight >copy
        {DOOM} ticks=1200"
    );
    let board = crash(arch, &["--slowdown", "4"], &script);
    check_last_moments(&board);
    for recording in ["copy", "last"] {
        let report = board.report(recording);
        assert!(report["sessions"][0]["overwritten_ns"].as_u64().unwrap() > 0);
        assert_eq!(books(&report)[5], 0);
        let causes = report["stacks"]["causes"].to_string();
        assert!(
            !causes.contains("undescribed") && !causes.contains("\"lost\""),
            "{causes}"
        );
        let all = stacks(&board, recording, &[]);
        assert_eq!(count(&all, |it| it.process == "[unknown]"), 0);
    }
    let copy = stacks(&board, "copy", &[]);
    assert!(count(&copy, |it| it.process == "true") > 0, "{copy:?}");
}

#[test]
fn a_hang_leaves_the_last_moments_of_rings_that_wrapped() {
    hang_after("x86_64", "buffer_kb=64", 300);
}

#[test]
#[ignore = "slow"]
fn thousands_of_processes_leave_the_latest_named() {
    hang_after("arm64", "", 5000);
}

/// To the recorder, a CPU that has gone offline is as one that has hung with interrupts off.
#[test]
fn a_cpu_that_stopped_keeps_its_last_moments() {
    let board = Board::new("arm64");
    let script = "echo buffer_kb=8 stacks=none >/proc/profile/flight
        taskset 2 split 0.2
        echo 0 >/sys/devices/system/cpu/cpu1/online
        sleep 6; cat /proc/profile/flight >copy";
    let options = ["--cpus", "2", "--slowdown", "4"];
    run(&mut board.boot(&options, script));
    let report = board.report("copy");
    assert!(report["sessions"][0]["overwritten_ns"].as_u64().unwrap() > 2_000_000_000);
    assert!(report["notes"].to_string().contains("CPU 1 took no tick"));
    assert_eq!(books(&report)[5], 0);
    assert!(split(&stacks(&board, "copy", &["-C", "1"])).0 > 100);
}

#[test]
fn an_image_without_packets_is_refused() {
    let board = Board::new("arm64");
    for (image, reason) in [
        (&b""[..], "holds no rprof samples"),
        (&b"\xf0RPF".repeat(100_000), "holds no rprof samples"),
        (b"KDUMP   \x06", "its header is truncated"),
    ] {
        fs::write(board.path("image"), image).unwrap();
        let said = said(&mut board.rprof(&["recover", "image", "-o", "out"]), false);
        assert!(
            said.contains(reason) && !board.path("out").exists(),
            "{said}"
        );
    }
    let same = said(
        &mut board.rprof(&["recover", "image", "-o", "image"]),
        false,
    );
    assert!(same.contains("is the image"), "{same}");
    assert!(run(&mut board.rprof(&["recover", "--help"])).contains("Examples"));
}
