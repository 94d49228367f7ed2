// SPDX-License-Identifier: MIT OR Apache-2.0

//! A counted program behaves as it did, and its counts reach a file however it lives and ends.

use std::collections::HashSet;
use std::fs;
use std::os::unix::{fs::PermissionsExt, process::ExitStatusExt};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rprof_tests::run;
use rprof_wire::scan::Scanner;

use crate::{Bench, COMPILERS, NATIVE, arcs, expected, function, list};

#[test]
fn each_process_writes_its_own_file() {
    for compiler in COMPILERS {
        let bench = Bench::with(compiler, "family.c");
        let parent = arcs(&bench.count(&[]).1);
        assert_eq!(parent, expected(">main=1 main>in_parent=2"));
        let mut children = Vec::new();
        for name in bench.recordings().iter().filter(|&it| it != "run.rprof") {
            let report = bench.report(&[name]);
            let pid = &report["counted"]["processes"][0]["pid"];
            assert_eq!(*name, format!("run.{pid}.rprof"));
            children.push(arcs(&report));
        }
        children.sort();
        let words = [
            ">main=1 main>after_exec=1",
            "main>before_exit=2",
            "main>before_quick_exit=3",
        ];
        assert_eq!(children, words.map(expected));
    }
}

#[test]
fn no_call_is_interrupted_and_the_last_thread_ends_the_process() {
    let (output, report) = Bench::with("gcc", "manners.c").count(&[]);
    assert_eq!(output, "done\n");
    assert_eq!(arcs(&report), expected(">main=1 main>leaf=1 >work=1"));
    assert_eq!(report["counted"]["processes"][0]["exited"], true);
}

#[test]
fn the_recording_is_private() {
    let bench = Bench::with("gcc", "shapes.c");
    run(&mut bench.command(&["./program"]));
    let file = bench.board.path("run.rprof").metadata().unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_allocator_may_be_instrumented() {
    for compiler in COMPILERS {
        let report = Bench::with(compiler, "allocator.c").count(&[]).1;
        let arcs = arcs(&report);
        assert_eq!((arcs["customer>malloc"], arcs[">leaf"]), (4000, 4));
        assert_eq!(function(&report, "malloc")["calls"], arcs["malloc>carve"]);
        assert!(!arcs.keys().any(|arc| arc.ends_with(">memcpy")), "{arcs:?}");
    }
}

/// Kills its process, also when a test fails.
struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn a_daemon_shows_its_counts_so_far_and_keeps_them_when_killed() {
    let bench = Bench::with("gcc", "daemon.c");
    let mut command = Command::new(bench.board.path("program"));
    command
        .current_dir(bench.board.path("."))
        .env_remove("RPROF_CALLS");
    let daemon = Daemon(command.spawn().unwrap());
    let name = format!("rprof-calls.{}.rprof", daemon.0.id());
    let has_bytes = || fs::metadata(bench.board.path(&name)).is_ok_and(|file| file.len() > 0);
    let is_there =
        || has_bytes() && arcs(&bench.report(&[&name])) == expected(">main=1 main>serve=1234");
    let deadline = Instant::now() + Duration::from_secs(300);
    while !is_there() {
        assert!(Instant::now() < deadline, "the counts never came");
        std::thread::sleep(Duration::from_millis(200));
    }
    drop(daemon);
    assert!(is_there());
    assert!(
        bench
            .text(&["report", &name])
            .contains("while it still ran")
    );
}

#[test]
fn one_thread_or_all_start_stop_and_dump() {
    let bench = Bench::with("clang", "control.c");
    let mut command = Command::new(bench.board.path("program"));
    command.current_dir(bench.board.path("."));
    command.envs([("RPROF_CALLS", "run.rprof"), ("RPROF_CALLS_STOPPED", "1")]);
    assert_eq!(command.status().unwrap().signal(), Some(9));

    let counts = |names: &[&str]| arcs(&bench.report(names));
    let other = ">other=1 other>seen=1";
    assert_eq!(counts(&["other.rprof"]), expected(other));
    assert_eq!(
        counts(&["early.rprof"]),
        expected(&format!("{other} main>seen=2"))
    );
    let all = expected(&format!("{other} main>seen=2 main>late=1"));
    assert_eq!(counts(&["run.rprof"]), all);
    // Dumps of one process are running totals, not to be added up.
    assert_eq!(
        counts(&["early.rprof", "run.rprof", "other.rprof", "run.rprof"]),
        all
    );
}

#[test]
fn libraries_keep_their_names_when_another_takes_their_place() {
    for compiler in COMPILERS {
        let bench = Bench::new(NATIVE);
        for name in ["one", "two"] {
            let mut command = bench.compiler(compiler, "plugin.c", &format!("{name}.so"));
            run(command.args(["-shared", "-fPIC", &format!("-DNAME={name}")]));
        }
        run(&mut bench.compiler(compiler, "loader.c", "plain"));
        bench.build(compiler, "loader.c", "linked", &[]);
        let preload = format!("LD_PRELOAD={}", bench.library("so").display());
        for words in [&["./linked"][..], &["env", &preload, "./plain"]] {
            run(bench
                .command(words)
                .args(["./one.so", "./two.so", "./one.so"]));
            let report = bench.report(&["run.rprof"]);
            let all = ">main=1 main>entry=3 entry>one=2 entry>two=1 main>farewell=2 >farewell=1 \
                       farewell>one=2 farewell>two=1";
            assert_eq!(arcs(&report), expected(all), "{compiler} {words:?}");
            assert_eq!(function(&report, "two")["object"], "two.so");
        }
    }
}

#[test]
fn a_program_with_no_hooks_leaves_no_file() {
    let bench = Bench::new(NATIVE);
    let preload = format!("LD_PRELOAD={}", bench.library("so").display());
    run(&mut bench.command(&["env", &preload, "sh", "-c", "ls | cat"]));
    assert_eq!(bench.recordings(), [""; 0]);
}

#[test]
fn a_failure_to_write_is_said_once_and_changes_nothing_else() {
    let bench = Bench::with("gcc", "jumps.c");
    for (script, cause) in [
        (
            "RPROF_CALLS=nowhere/run.rprof ./program",
            "nowhere/run.rprof: No such file or directory",
        ),
        ("ulimit -f 0; ./program", "run.rprof: File too large"),
    ] {
        let output = bench.command(&["sh", "-c", script]).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && output.stdout.is_empty());
        assert!(
            message.starts_with("librprof_calls: cannot write /"),
            "{message}"
        );
        assert!(message.ends_with(&format!("{cause}\n")) && message.lines().count() == 1);
    }
}

#[test]
fn a_link_or_a_pipe_is_written_through_and_not_replaced() {
    let bench = Bench::with("gcc", "jumps.c");
    let script = "ln -s real.rprof run.rprof; ./program
        mkfifo pipe; cat pipe >piped.rprof & RPROF_CALLS=pipe ./program; wait
        test -L run.rprof -a -p pipe";
    run(&mut bench.command(&["sh", "-ec", script]));
    for name in ["real.rprof", "piped.rprof"] {
        let report = bench.report(&[name]);
        assert_eq!(function(&report, "jump")["calls"], 900);
        assert_eq!(list(&report["counted"]["processes"]).len(), 1);
    }
}

#[test]
fn a_static_program_writes_to_standard_output_once() {
    let bench = Bench::new(NATIVE);
    bench.build("gcc", "jumps.c", "program", &["-static"]);
    let mut command = bench.command(&["./program"]);
    let output = command.env("RPROF_CALLS", "/dev/stdout").output().unwrap();
    let packets = Scanner::new(&output.stdout).map(Result::unwrap);
    let sessions = HashSet::<_>::from_iter(packets.map(|packet| packet.header.session));
    assert_eq!(sessions.len(), 1);
}
