// SPDX-License-Identifier: MIT OR Apache-2.0

//! What reports attribute truncated stacks, missed ticks and exiting threads to.

use std::fs;

use rprof_tests::synthetic::{Synthetic, Tick, packet};
use rprof_tests::{Board, run};
use rprof_wire::description::{Description, Mapping, Thread, file};
use rprof_wire::outcome::Outcome;
use rprof_wire::packet::{Header, stream};
use rprof_wire::sample::Mode;
use rprof_wire::stack::chain_flag;
use serde_json::Value;

use crate::program::Program;
use crate::{append_packets, count, json, list, record, text};

const ANONYMOUS_START: u64 = 0x100_0000;

/// Records 50 truncated stacks at `pc`, in a process with `mapping_count` anonymous mappings.
fn record_truncated(program: &Program, pc: u64, mapping_count: u32) {
    program.record("run", "split", &[(pc, chain_flag::CUT, vec![], 50)]);
    for sequence in 1..=mapping_count {
        let header = Header {
            stream: stream::DESCRIPTIONS,
            session: 1,
            sequence,
            ..Header::default()
        };
        let mapping = Description::Mapping(Mapping {
            space: 1,
            start: ANONYMOUS_START * u64::from(sequence),
            length: 0x1000,
            file: file::ANONYMOUS,
            ..Mapping::default()
        });
        append_packets(
            &program.board,
            "run",
            &packet(header, |out| mapping.write(out)),
        );
    }
}

fn get_report(program: &Program) -> Value {
    json(
        &mut program
            .board
            .rprof(&["report", "run", "--json", "--symbols=bin"]),
    )
}

#[test]
fn the_limit_on_mappings_is_a_cause_only_in_old_recordings_with_many() {
    let program = Program::new("arm64");
    let [pc, _] = program.call("one_quarter");
    let get_cause = || get_report(&program)["stacks"]["causes"][0]["cause"].clone();
    record_truncated(&program, pc, 10);
    assert_eq!(get_cause(), "unreadable");
    record_truncated(&program, pc, 200);
    assert_eq!(get_cause(), "mapping_limit");
    append_packets(&program.board, "run", &Outcome::Interval.encode(1));
    assert_eq!(get_cause(), "unreadable");
}

#[test]
fn a_missing_jit_map_is_named() {
    let program = Program::new("arm64");
    record_truncated(&program, ANONYMOUS_START, 1);
    let report = get_report(&program);
    assert_eq!(report["stacks"]["causes"][0]["cause"], "jit_map_missing");
    let notes = report["notes"].to_string();
    assert!(notes.contains("in 50 samples: no JIT map"), "{notes}");

    let map = format!("{ANONYMOUS_START:x} 100 compiled\n");
    fs::write(program.board.path("bin/perf-70.map"), map).unwrap();
    let report = get_report(&program);
    assert_eq!(report["functions"][0]["name"], "compiled");
    assert!(!report.to_string().contains("JIT map"), "{report}");
}

#[test]
fn missed_ticks_without_a_location_have_a_row() {
    let board = Board::new("arm64");
    record(&board, "run", 1000, &[("work", 100), ("missed", 25)]);
    let report = json(&mut board.rprof(&["report", "run", "--json"]));
    let rows = list(&report["missed"]).iter();
    assert_eq!(rows.map(|row| count(&row["count"])).sum::<u64>(), 25);
    let report = run(&mut board.rprof(&["report", "run"]));
    assert!(
        report.contains("20.0%      25  [filtered or unknown]"),
        "{report}"
    );
}

#[test]
fn a_reaped_thread_is_not_a_process() {
    let mut synthetic = Synthetic::new(1, b"board", 1, 1000, 0);
    // The second record is of a thread that has been reaped, so it has no process to name.
    let threads: [(u32, u32, u64, &[u8]); 2] =
        [(10, 10, 500, b"camd"), (12, 0, 900, b"housekeeping")];
    for (tid, inner_pid, process_start, name) in threads {
        synthetic.describe_thread(Thread {
            id: tid.into(),
            pid: 10,
            tid,
            inner_pid,
            process_start,
            name,
            process_name: name,
            ..Thread::default()
        });
        synthetic.sample(Tick {
            cpu: 0,
            time: tid.into(),
            tid,
            name,
            mode: Mode::Kernel,
            stack: &[b"do_exit"],
        });
    }
    let board = Board::new("arm64");
    fs::write(board.path("run"), synthetic.packets(100, true)).unwrap();
    let report = json(&mut board.rprof(&["report", "run", "--json"]));
    let processes = list(&report["processes"]).iter();
    let processes = Vec::from_iter(processes.map(|it| (text(&it["name"]), count(&it["samples"]))));
    assert_eq!(processes, [("camd", 2)]);
    assert_eq!(list(&report["threads"]).len(), 2);

    let mut filtered = board.rprof(&["report", "run", "-p", "housekeeping"]);
    let output = filtered.output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("'housekeeping'"));
}
