// SPDX-License-Identifier: MIT OR Apache-2.0

//! The host's time and memory to show a million samples with stacks, a tenth of that and ten times it,
//! beside `perf script`.
//!
//! One arm64 guest records the same real programs three times. perf follows frame pointers, which
//! Debian keeps on arm64: its cheapest stacks to read, and as deep as ours.

use std::env::consts::ARCH;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rprof_tests::browser::Browser;
use rprof_tests::{Board, checkout, run};
use rprof_wire::packet::{self, MAX_SIZE, Packet};
use wait4::Wait4;

use crate::{Benchmark, guest};

const SCRIPT: &str = r#"cd /tmp
    echo 'while :; do python3 busy.py; sqlite3 :memory: <shop.sql; workers; done' >load
    ours() { rprofd record -a --budget 50 --stacks $1 -F $2 -o /share/$1.rprof -- timeout $3 sh load || true; }
    ours fp 62500 16 >/dev/null
    ours full 31250 32 >/dev/null
    perf record -q -a -g -B -N --no-bpf-event -m 4096 -e cpu-clock -c 16000 -o perf.data -- timeout 16 sh load >/dev/null || true
    cp perf.data /proc/kallsyms /share"#;

/// Each should take at most twice as long as the first.
const VIEWS: [&str; 12] = [
    "report FILE",
    "report FILE --json",
    "report FILE --html -o page.html",
    "export FILE -f folded",
    "export FILE -f svg",
    "export FILE -f pprof",
    "export FILE -f firefox",
    "export FILE -f speedscope",
    "export FILE -f callgrind",
    "annotate FILE _PyEval_EvalFrameDefault",
    "diff FILE FILE",
    "diff FILE FILE --svg",
];
const PEERS: &str = "build/arm64/rootfs-peers";

/// The fastest of this many runs counts.
const RUNS: usize = 3;
/// No more are started after this long.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("Reporting a million samples on the host".into(), || {
        let board = guest::board("arm64");
        run(&mut guest::boot(&board, 0, &[], SCRIPT));
        let mut table = format!("{:<48}{:>10}{:>10}{:>8}\n", "", "samples", "seconds", "MB");
        let mut row = |name: &str, samples: usize, mut command: Command| {
            let (seconds, megabytes) = measure(&mut command);
            _ = writeln!(
                table,
                "{name:<48}{samples:>10}{seconds:>10.3}{megabytes:>8.1}"
            );
        };

        let mut events = perf_script(&board);
        let mut events = events
            .args(["-G", "-F", "tid"])
            .stdout(Stdio::piped())
            .spawn()
            .expect("perf starts");
        let samples = BufReader::new(events.stdout.take().expect("a pipe"))
            .lines()
            .count();
        assert!(events.wait().expect("perf ends").success());
        row("perf script", samples, perf_script(&board));

        // Each is stretched from its seconds to a little over an hour.
        for (stacks, stretch) in [("fp", 8), ("full", 7)] {
            let whole = board.path(format!("{stacks}.rprof"));
            let size = fs::metadata(&whole).expect("a recording").len();
            let recordings = [
                ("tenth", size / 10, 1, 0),
                ("hour", size, 10, stretch),
                ("million", size, 1, 0),
            ];
            for (name, length, sessions, stretch) in recordings {
                copy_as_sessions(&whole, length, sessions, stretch, &board.path(name));
                let samples = recorded(&board, name);
                for words in VIEWS {
                    let line = words.replace("FILE", name);
                    let command = rprof(&board, &Vec::from_iter(line.split(' ')));
                    let samples = samples * words.matches("FILE").count();
                    row(&format!("{stacks}: {line}"), samples, command);
                }
            }
        }
        let seconds = open(&board.path("page.html"));
        _ = writeln!(
            table,
            "{:<58}{seconds:>10.3}",
            "full: the page of a million, until painted"
        );
        table
    })
}

/// The seconds from asking a browser for a page until it has painted it, the first time.
fn open(page: &Path) -> f64 {
    let mut browser = Browser::start();
    let start = Instant::now();
    browser.open(page);
    start.elapsed().as_secs_f64()
}

fn rprof(board: &Board, view: &[&str]) -> Command {
    let mut command = board.rprof_with_symbols(view);
    command.arg("--symbols").arg(checkout(PEERS));
    command
}

/// The `perf` of this machine's kind of guest, run natively on the arm64 guest's recording.
fn perf_script(board: &Board) -> Command {
    let (arch, loader) = match ARCH {
        "aarch64" => ("arm64", "ld-linux-aarch64.so.1"),
        _ => ("x86_64", "ld-linux-x86-64.so.2"),
    };
    let root = checkout(format!("build/{arch}/rootfs-peers"));
    let libraries = root.join(format!("usr/lib/{ARCH}-linux-gnu"));
    let mut command = Command::new(libraries.join(loader));
    command
        .arg("--library-path")
        .arg(&libraries)
        .arg(root.join("usr/bin/perf"));
    command.args([
        "script",
        "--force",
        "--no-inline",
        "--kallsyms",
        "kallsyms",
        "--symfs",
    ]);
    command.arg(checkout(PEERS)).current_dir(board.path("."));
    command.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null());
    command
}

fn recorded(board: &Board, recording: &str) -> usize {
    let report = run(&mut rprof(board, &["report", recording]));
    let words: Vec<_> = report.split_whitespace().collect();
    let count = words
        .windows(2)
        .find(|pair| pair[1] == "recorded")
        .expect("the books")[0];
    count.replace(',', "").parse().expect("a count")
}

/// The seconds that a command takes, and the megabytes that it has resident at most.
pub(crate) fn measure(command: &mut Command) -> (f64, f64) {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let first = Instant::now();
    let runs = (0..RUNS)
        .take_while(|_| first.elapsed() < PATIENCE)
        .map(|_| {
            let start = Instant::now();
            let used = command
                .spawn()
                .and_then(|child| child.wait4())
                .expect("the command runs");
            assert!(used.status.success(), "{command:?} failed");
            (
                start.elapsed().as_secs_f64(),
                used.rusage.maxrss as f64 / 1e6,
            )
        });
    runs.min_by(|one, other| one.0.total_cmp(&other.0))
        .expect("there are runs")
}

/// Writes the packets in the first `length` bytes of a recording as several sessions, in which
/// time passes two to the `stretch` times as slowly.
///
/// It holds one packet at a time, as a child's peak memory starts from its parent's.
fn copy_as_sessions(from: &Path, length: u64, sessions: u32, stretch: u8, to: &Path) {
    let mut out = BufWriter::new(File::create(to).expect("the copy is made"));
    for session in 0..sessions {
        let mut input = BufReader::new(File::open(from).expect("a recording")).take(length);
        let mut pending = Vec::new();
        loop {
            let room = (MAX_SIZE - pending.len()) as u64;
            input
                .by_ref()
                .take(room)
                .read_to_end(&mut pending)
                .expect("the recording is read");
            let Ok(Packet { header, bytes }) = Packet::parse(&pending) else {
                break;
            };
            let mut copy = bytes.to_vec();
            let time_shift = header.time_shift + stretch;
            packet::Header {
                session,
                time_shift,
                ..header
            }
            .open(&mut copy);
            packet::set_length(&mut copy, bytes.len());
            packet::seal(&mut copy, 0);
            out.write_all(&copy).expect("the copy is written");
            pending.drain(..copy.len());
        }
    }
    out.flush().expect("the copy is written");
}
