// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof report` and `rprof export` on recordings made here, whose every count is known.

use std::fs::{self, File};
use std::process::{Output, Stdio};

use rprof_tests::{Board, run};
use rprof_wire::books::Books;
use rprof_wire::bytes::Writer;
use rprof_wire::description::{Description, Session, Symbol, Thread, machine};
use rprof_wire::packet::{self, HEADER_SIZE, Header, MAX_SIZE, flag, stream};
use rprof_wire::sample::{Cursor, Head, Mode, Shape, write_books, write_stack};
use rprof_wire::stack::write_chain;
use serde_json::{Value, json};

/// Samples in the kernel: the CPU, the second, the process, the thread, the stack, how many.
type Samples<'a> = (u16, u64, &'a [u8], u32, &'a [&'a [u8]], u64);

const PLAIN: [Samples<'_>; 4] = [
    (0, 1, b"db", 11, &[b"root", b"walk", b"walk", b"hash"], 40),
    (0, 2, b"db", 12, &[b"root", b"hash"], 30),
    (1, 3, b"web", 21, &[b"root", b"walk"], 20),
    (1, 4, b"web", 21, &[b"root", b"send"], 10),
];

fn packet(header: Header, fill: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut buffer = [0; MAX_SIZE];
    header.open(&mut buffer);
    let mut out = Writer::at(&mut buffer, HEADER_SIZE);
    fill(&mut out);
    assert!(out.fits());
    let length = out.position();
    packet::set_length(&mut buffer, length);
    packet::seal(&mut buffer, flag::LAST);
    buffer[..length].into()
}

/// A recording in which each CPU also missed five ticks, in its first sample's function.
fn recording(session: u32, samples: &[Samples<'_>]) -> Vec<u8> {
    let mut names: Vec<_> = samples.iter().flat_map(|samples| samples.4).collect();
    names.sort();
    names.dedup();
    let start = |name: &&[u8]| 0x1000 * (1 + names.binary_search(&name).unwrap() as u64);
    let header = |stream| Header {
        stream,
        session,
        flags: flag::STACKS,
        ..Header::default()
    };

    let mut bytes = packet(header(stream::DESCRIPTIONS), |out| {
        let host_name = samples[0].2;
        Description::Session(Session {
            machine: machine::ARM64,
            host_name,
            ..Session::default()
        })
        .write(out);
        for &name in &names {
            Description::Symbol(Symbol {
                start: start(name),
                length: 0x100,
                name,
                ..Symbol::default()
            })
            .write(out);
        }
        for &(cpu, _, name, tid, ..) in samples {
            let (id, pid) = (tid.into(), tid / 10 * 10);
            Description::Thread(Thread {
                cpu,
                id,
                pid,
                tid,
                name,
                process_name: name,
                ..Thread::default()
            })
            .write(out);
        }
    });
    for samples in samples.chunk_by(|one, next| one.0 == next.0) {
        bytes.extend(packet(header(samples[0].0), |out| {
            let (mut cursor, mut recorded) = (Cursor::default(), 0);
            for &(_, second, _, tid, stack, count) in samples {
                let frames: Vec<_> = stack.iter().rev().map(|name| start(name) + 8).collect();
                let head = Head {
                    time: second * 1_000_000_000,
                    thread: tid.into(),
                    mode: Mode::Kernel,
                    pc: frames[0],
                };
                if recorded == 0 {
                    cursor.write_missed(out, &head, 5);
                }
                let mut buffer = [0; 64];
                let mut chain = Writer::at(&mut buffer, 0);
                write_chain(&mut chain, 0, 0, 0, &frames[1..]);
                let length = chain.position();
                for _ in 0..count {
                    cursor.write_head(out, &head, Shape::Kernel);
                    write_stack(out, &buffer[..length]);
                }
                recorded += count;
            }
            write_books(
                out,
                5_000_000_000,
                &Books {
                    due: recorded + 5,
                    recorded,
                    missed: 5,
                    ..Books::default()
                },
            );
        }));
    }
    bytes
}

fn folder(samples: &[Samples<'_>]) -> Board {
    let board = Board::new("arm64");
    fs::write(board.path("run.rprof"), recording(1, samples)).unwrap();
    board
}

fn text(board: &Board, verb: &str, options: &[&str]) -> String {
    run(board.rprof(&[verb, "run.rprof"]).args(options))
}

fn report(board: &Board, options: &[&str]) -> Value {
    serde_json::from_str(&text(board, "report", &[&["--json"], options].concat())).unwrap()
}

#[track_caller]
fn refusal(
    Output {
        status,
        stdout,
        stderr,
    }: Output,
) -> String {
    let message = String::from_utf8(stderr).unwrap();
    assert!(
        !status.success() && stdout.is_empty() && message.lines().count() == 1,
        "{message}"
    );
    message
}

#[test]
fn the_plain_report_is_short_and_adds_up() {
    let expected = "\
Sampled  5.0 s on 2 CPUs of db (arm64, Linux )
Ticks    110 due = 100 recorded + 0 filtered + 10 missed + 0 throttled + 0 lost
Time     100.0% kernel
Stacks   100.0% complete

   Self   Total  Samples  Function  File
  70.0%   70.0%       70  hash      [kernel]
  20.0%   60.0%       20  walk      [kernel]
  10.0%   10.0%       10  send      [kernel]
   0.0%  100.0%        0  root      [kernel]

   Self  Samples  Process  PID
  70.0%       70  db       10
  30.0%       30  web      20

    Self   Total  Samples  File
  100.0%  100.0%      100  [kernel]

  Of due  Missed  Interrupts came on again in  File
    4.5%       5  hash                         [kernel]
    4.5%       5  walk                         [kernel]
";
    assert_eq!(text(&folder(&PLAIN), "report", &[]), expected);
}

#[test]
fn callers_and_callees_count_a_recursive_sample_once() {
    let board = folder(&PLAIN);
    let call = |name, count| json!({"name": name, "object": "[kernel]", "count": count});
    let walk = &report(&board, &[])["functions"][1];
    assert_eq!(walk["callers"], json!([call("root", 60), call("walk", 40)]));
    assert_eq!(walk["callees"], json!([call("hash", 40), call("walk", 40)]));

    let shown = text(&board, "report", &["--calls", "HASH"]);
    assert!(
        shown.contains("57.1%       40  walk") && shown.contains("42.9%       30  root"),
        "{shown}"
    );
    let absent = board
        .rprof(&["report", "run.rprof", "--calls", "nothing"])
        .output()
        .unwrap();
    assert!(refusal(absent).contains("no sample has a function"));
}

#[test]
fn filters_move_samples_from_recorded_to_filtered() {
    let board = folder(&PLAIN);
    let cases: [(&[&str], u64); 10] = [
        (&["--process", "db"], 70),
        (&["-p", "20, db"], 100),
        (&["--thread", "12"], 30),
        (&["--cpu", "1"], 30),
        (&["--time", "1.5-3.5"], 50),
        (&["--time", "-2"], 40),
        (&["--time", " 3s - "], 30),
        (&["--time", "2-", "-p", "db"], 30),
        (&["--mode", "Kernel"], 100),
        (&["--mode", "user,idle"], 0),
    ];
    for (filter, kept) in cases {
        let expected = json!({"due": 110, "recorded": kept, "filtered": 100 - kept, "missed": 10, "throttled": 0, "lost": 0});
        assert_eq!(report(&board, filter)["samples"], expected, "{filter:?}");
    }
}

#[test]
fn every_grouping_has_its_table() {
    let shown = text(
        &folder(&PLAIN),
        "report",
        &["--by", "thread,cpu,line", "--top", "2"],
    );
    for row in [
        "40  db        11   db       10",
        "30  (1 more)",
        "70  0    100.0%",
        "70  [no line]  hash",
    ] {
        assert!(shown.contains(row), "{row:?} in\n{shown}");
    }
}

#[test]
fn recordings_merge_and_one_given_twice_counts_once() {
    let board = folder(&PLAIN);
    fs::write(
        board.path("other.rprof"),
        recording(2, &[(0, 1, b"db", 11, &[b"root", b"send"], 7)]),
    )
    .unwrap();
    let mut export = board.rprof(&[
        "export",
        "run.rprof",
        "-",
        "run.rprof",
        "--format",
        "folded",
    ]);
    let folded = run(export.stdin(File::open(board.path("other.rprof")).unwrap()));
    let expected = "db;root;walk;walk;hash 40\ndb;root;hash 30\ndb;root;send 7\nweb;root;walk 20\nweb;root;send 10\n";
    assert_eq!(folded, expected);
    assert_eq!(report(&board, &["other.rprof"])["samples"]["due"], 122);
}

#[test]
fn hostile_names_stay_text() {
    let names: [&[u8]; 7] = [
        b"# a;b",
        b"</script>&\"",
        b"two\nlines",
        b"\x1b[2J",
        b"\xff\xfe",
        b" ",
        b"worker 12",
    ];
    let board = folder(&[
        (0, 1, names[0], 11, &names, 3),
        (0, 1, names[3], 21, &names[..3], 2),
    ]);
    let folded = text(&board, "export", &["--format", "folded"]);
    let depths: Vec<_> = folded.lines().map(|line| line.split(';').count()).collect();
    assert_eq!(depths, [4, 8], "{folded}");
    let svg = text(&board, "export", &["--format", "svg"]);
    assert!(
        svg.contains("all (5 samples") && svg.contains("worker_12 (3 samples"),
        "{svg}"
    );
    assert!(svg.contains("&lt;/script&gt;&amp;") && svg.matches("</script>").count() == 1);
    let shown = text(&board, "report", &["--by", "function,thread"]);
    assert!(
        shown.contains(r"two\nlines") && shown.contains(r"\u{1b}[2J"),
        "{shown}"
    );
    for output in [folded, svg, shown] {
        assert!(!output.contains('\x1b'));
    }
    assert_eq!(
        report(&board, &[])["functions"].as_array().unwrap().len(),
        7
    );
}

#[test]
fn what_is_no_recording_is_refused_in_a_line() {
    let board = folder(&PLAIN);
    fs::write(board.path("empty"), "").unwrap();
    fs::write(board.path("prose"), "not packets\n".repeat(50_000)).unwrap();
    for (file, cause) in [
        ("empty", "it is empty"),
        ("prose", "not a recording"),
        ("absent", "No such file"),
        (".", "directory"),
    ] {
        let message = refusal(
            board
                .rprof(&["report", "run.rprof", file])
                .output()
                .unwrap(),
        );
        assert!(
            message.contains(file) && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn packets_are_found_anywhere_among_other_bytes() {
    let board = folder(&PLAIN);
    let packets = recording(1, &PLAIN);
    // A file is read in pieces of 256 KiB.
    for junk in (256 * 1024 - 3000..256 * 1024 + 200).step_by(211) {
        fs::write(
            board.path("run.rprof"),
            [&vec![0xf0; junk], &packets[..]].concat(),
        )
        .unwrap();
        let report = report(&board, &[]);
        assert_eq!(report["samples"]["recorded"], 100);
        assert_eq!(report["packets"]["damaged_bytes"], junk);
    }
}

#[test]
fn an_export_never_overwrites_a_recording() {
    let board = folder(&PLAIN);
    let mut export = board.rprof(&["export", "run.rprof", "--format", "svg", "-o", "run.rprof"]);
    assert!(refusal(export.output().unwrap()).contains("is a recording"));
    assert_eq!(
        fs::read(board.path("run.rprof")).unwrap(),
        recording(1, &PLAIN)
    );
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    let board = folder(&PLAIN);
    for view in [
        ["report", "--json"],
        ["report", "--top=0"],
        ["export", "--format=svg"],
    ] {
        let mut command = board.rprof(&view);
        command
            .arg("-")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        drop(child.stdout.take());
        std::io::Write::write_all(&mut child.stdin.take().unwrap(), &recording(1, &PLAIN)).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && !output.stderr.starts_with(b"rprof: cannot"),
            "{output:?}"
        );
    }
}
