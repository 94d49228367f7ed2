// SPDX-License-Identifier: MIT OR Apache-2.0

//! What counting calls costs on this machine, beside hooks that do nothing, gprof and uftrace.

use std::fmt::Write as _;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use rprof_tests::{Board, checkout, run};
use wait4::Wait4;

use crate::Benchmark;

const RUNS: usize = 5;

const EMPTY_HOOKS: &str = "void __cyg_profile_func_enter(void *function, void *site) {}
    void __cyg_profile_func_exit(void *function, void *site) {}";

/// Its arguments are the number of threads, and the calls that they share.
const LOOP: &str = "#include <pthread.h>
    #include <stdlib.h>
    __attribute__((noinline)) void leaf(void) { __asm__ volatile(\"\"); }
    void *work(void *calls) {
        for (long call = 0; call < (long)calls; call++) leaf();
        return NULL;
    }
    int main(int count, char **words) {
        pthread_t threads[8];
        long number = atol(words[1]);
        for (int it = 0; it < number; it++)
            pthread_create(&threads[it], NULL, work, (void *)(atol(words[2]) / number));
        for (int it = 0; it < number; it++) pthread_join(threads[it], NULL);
    }";

/// `-finstrument-functions` also hooks what is inlined, and `-pg` does not. So Duktape is built
/// once more with nothing inlined, where both see the same calls.
const BUILD: &str = r#"gcc -O2 -c empty.c
    build() {
        name=$1; shift
        for source in "$@"; do gcc $flags -finstrument-functions -c "$source" -o "$name-${source##*/}.o"; done
        gcc -no-pie "$name"-*.o empty.o -lm -o "$name.empty"
        gcc -no-pie "$name"-*.o "$library" -lm -o "$name.rprof"
        gcc -no-pie "$name"-*.o -lm -o "$name.uftrace"
        gcc -no-pie $flags -pg "$@" -lm -o "$name.gprof"
    }
    flags="-O2 -I$duktape"
    build loop loop.c
    build engine "$engine" "$duktape/duktape.c" &
    flags="$flags -fno-inline -fno-optimize-sibling-calls"
    build flat "$engine" "$duktape/duktape.c"
    wait $!"#;

const LOADS: [(&str, &str, &[&str]); 4] = [
    ("a loop, one thread", "loop", &["1", "20000000"]),
    ("a loop, two threads", "loop", &["2", "20000000"]),
    ("Duktape, -O2 -fno-inline", "flat", &["60"]),
    ("Duktape, -O2", "engine", &["60"]),
];

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("Counting calls".into(), || {
        let board = Board::new("x86_64");
        build(&board);
        let mut table = format!(
            "{:<26}{:>12}{:>6}",
            "ns of CPU time a call", "calls", "arcs"
        );
        for heading in [
            "empty",
            "rprof",
            "gprof",
            "uftrace",
            "rprof kB",
            "uftrace kB",
            "gprof saw",
        ] {
            _ = write!(table, "{heading:>11}");
        }
        for (title, program, arguments) in LOADS {
            _ = write!(table, "\n{title:<26}{}", row(&board, program, arguments));
        }
        table + "\n"
    })
}

fn peer_folder(group: &str) -> String {
    let entry = run(Command::new(checkout("scripts/setup/peers")).arg(group));
    format!("{}/root/usr", entry.trim())
}

fn build(board: &Board) {
    fs::write(board.path("empty.c"), EMPTY_HOOKS).expect("the source is written");
    fs::write(board.path("loop.c"), LOOP).expect("the source is written");
    let arch = std::env::consts::ARCH.replace("aarch64", "arm64");
    run(Command::new("sh")
        .args(["-ec", BUILD])
        .env(
            "library",
            checkout(format!("build/{arch}/librprof_calls.a")),
        )
        .env(
            "engine",
            checkout("tests/host/tests/calls/programs/engine.c"),
        )
        .env("duktape", peer_folder("duktape") + "/share/duktape")
        .current_dir(board.path(".")));
}

fn row(board: &Board, program: &str, arguments: &[&str]) -> String {
    let binary = |counter| board.path(format!("{program}.{counter}"));
    // `scripts/peer` is a shell script, whose own time is not to be charged to uftrace.
    let usr = peer_folder("uftrace");
    let libraries = format!("{usr}/lib/{}-linux-gnu", std::env::consts::ARCH);
    let mut uftrace = Command::new(format!("{usr}/bin/uftrace"));
    uftrace.env("LD_LIBRARY_PATH", &libraries);
    uftrace.args(["record", "--no-libcall", "--no-event", "--libmcount-path"]);
    uftrace.arg(libraries + "/uftrace").arg(binary("uftrace"));
    let [empty, ours, gprof] = ["empty", "rprof", "gprof"].map(|it| Command::new(binary(it)));
    let mut commands = [empty, ours, gprof, uftrace];

    for command in &mut commands {
        command.args(arguments).current_dir(board.path("."));
        command
            .env("RPROF_CALLS", "run.rprof")
            .stdout(Stdio::null());
    }

    // By turns, so that a change in the machine's load falls on all. uftrace writes too much to repeat.
    let mut best = [f64::MAX; 4];
    _ = fs::remove_dir_all(board.path("uftrace.data"));
    for counter in [0, 1, 2].repeat(RUNS).into_iter().chain([3]) {
        best[counter] = best[counter].min(cpu_seconds(&mut commands[counter]));
    }

    let report = board.report("run.rprof");
    let functions = report["functions"].as_array().expect("a list").iter();
    let calls: u64 = functions
        .clone()
        .filter_map(|it| it["calls"].as_u64())
        .sum();
    let arcs: usize = functions
        .filter_map(|it| Some(it["callers"].as_array()?.len()))
        .sum();
    let mut row = format!("{calls:>12}{arcs:>6}");
    for seconds in best {
        _ = write!(row, "{:>11.2}", seconds * 1e9 / calls as f64);
    }
    for name in ["run.rprof", "uftrace.data"] {
        _ = write!(row, "{:>11.1}", size(&board.path(name)) as f64 / 1e3);
    }
    let seen = 100.0 * gmon_calls(&board.path("gmon.out")) as f64 / calls as f64;
    row + &format!("{seen:>10.0}%")
}

/// The collector of `librprof_calls` is not a child of `command`, so its time is not included.
fn cpu_seconds(command: &mut Command) -> f64 {
    let used = command.spawn().and_then(|child| child.wait4());
    let used = used.expect("the command runs");
    assert!(used.status.success(), "{command:?} failed");
    (used.rusage.utime + used.rusage.stime).as_secs_f64()
}

fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => fs::metadata(path).expect("it was written").len(),
    }
}

/// The calls in the C library's `gmon.out`, which is a header, one histogram, and then arcs.
fn gmon_calls(path: &Path) -> u64 {
    let bytes = fs::read(path).expect("it was written");
    let word = |bytes: &[u8]| u32::from_le_bytes(*bytes.first_chunk().expect("a whole record"));
    let arcs = &bytes[61 + 2 * word(&bytes[37..]) as usize..];
    arcs.chunks(21).map(|arc| u64::from(word(&arc[17..]))).sum()
}
