// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sampling only some processes, CPUs or modes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use rprof_wire::sample::Mode;

use crate::module::*;
use crate::{kernel, raw};

#[test]
fn by_mode() {
    let _module = load();
    for (mode, user) in [("user", true), ("kernel", false)] {
        let device = start(&format!("mode={mode}"));
        spin_until(|| {
            // With one CPU, nothing else spends time in the kernel.
            (0..200).for_each(|_| drop(std::fs::metadata(STATS)));
            books_of("total").recorded > 100 && books_of("total").filtered > 100
        });
        let recording = finish(&device, Vec::new());
        assert!(
            recording
                .samples()
                .all(|sample| (sample.mode == Mode::User) == user)
        );
    }
}

#[test]
fn by_cpu() {
    let _module = load();
    let device = start("cpus=1,3");
    pin_to(3);
    spin_for("cpu3", 200);
    let recording = finish(&device, Vec::new());
    assert_eq!(recording.cpus.keys().collect::<Vec<_>>(), [&1, &3]);
    assert!(
        recording.cpus[&3]
            .samples
            .iter()
            .any(|sample| sample.pid == Some(std::process::id()))
    );
}

#[test]
fn a_pid_is_refused_only_without_tracepoints() {
    let _module = load();
    let started = raw::start(&File::open(DEVICE).unwrap(), "pid=1");
    assert_eq!(started.is_ok(), kernel::has_tracepoints());
    if let Err((error, reason)) = started {
        assert_eq!(error, libc::EOPNOTSUPP);
        assert!(reason.contains("CONFIG_TRACEPOINTS"), "{reason}");
    }
}

#[test]
fn by_process_with_its_children_old_new_and_orphaned() {
    let _module = load();
    let script = "(sleep 1; exec split 0.3) & echo $!; read go
        split 0.2 & echo $!
        ( (sleep 0.2; exec split 0.2) & echo $! )
        wait";
    let mut shell = Command::new("sh");
    let shell = shell.args(["-c", script]);
    let mut shell = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(shell.stdout.take().unwrap()).lines();
    let mut pids = lines.map(|line| line.unwrap().parse::<u32>().unwrap());
    let old = pids.next().unwrap();

    let device = start(&format!("pid={} stacks=none", shell.id()));
    let mut stranger = Command::new("split").arg("0.3").spawn().unwrap();
    writeln!(shell.stdin.take().unwrap()).unwrap();
    // The pipe ends when the orphan does.
    let children: Vec<_> = pids.chain([old]).collect();
    shell.wait().unwrap();
    stranger.wait().unwrap();

    let recording = finish(&device, Vec::new());
    let sampled: BTreeSet<_> = recording
        .samples()
        .map(|sample| sample.pid.unwrap())
        .collect();
    assert_eq!(children.len(), 3);
    assert!(
        children.iter().all(|child| sampled.contains(child)),
        "{children:?} {sampled:?}"
    );
    assert!(
        [0, std::process::id(), stranger.id()]
            .iter()
            .all(|other| !sampled.contains(other))
    );
    assert!(recording.total().filtered > 0);
}
