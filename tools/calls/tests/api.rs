// SPDX-License-Identifier: MIT OR Apache-2.0

//! A Rust program that links the crate counts the calls of the C code that it loads.

#![allow(unsafe_code, reason = "it calls C")]

use std::path::Path;
use std::process::Command;
use std::{env, fs, mem};

use rprof_calls::{Errno, Scope, dump, start, stop};
use rprof_wire::calls::Record;
use rprof_wire::packet::stream;
use rprof_wire::scan::Scanner;

const SOURCE: &str = "static void leaf(void) {} void work(int turns) { while (turns--) leaf(); }";

/// The calls along each arc in a recording, fewest first.
fn counts(path: &Path) -> Vec<u64> {
    let (bytes, mut counts) = (fs::read(path).unwrap(), Vec::new());
    let packets = Scanner::new(&bytes).map(Result::unwrap);
    for packet in packets.filter(|packet| packet.header.stream == stream::CALLS) {
        let mut records = packet.records();
        while let Some(record) = Record::read(&mut records).unwrap() {
            if let Record::Arc(arc) = record {
                counts.push(arc.calls);
            }
        }
    }
    counts.sort();
    counts
}

fn counted_program() {
    // SAFETY: The library has `work`, of this type.
    let work: extern "C" fn(i32) = unsafe {
        let library = libc::dlopen(c"./work.so".as_ptr(), libc::RTLD_NOW);
        mem::transmute(libc::dlsym(library, c"work".as_ptr()))
    };
    work(10);
    stop(Scope::Thread);
    work(100);
    start(Scope::All);
    assert_eq!(dump(Scope::Thread, Some(c"thread.rprof")), Ok(()));
    assert_eq!(dump(Scope::Thread, None), Err(Errno::INVAL));
    work(1000);
}

#[test]
fn a_rust_program_starts_stops_and_dumps() {
    // The recording is written at exit, to a path that is read at the start.
    if env::var_os("RPROF_CALLS").is_some() {
        return counted_program();
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("work.c"), SOURCE).unwrap();
    let mut build = Command::new("gcc");
    build.args("-shared -fPIC -finstrument-functions work.c -o work.so".split(' '));
    let mut run = Command::new(env::current_exe().unwrap());
    run.env("RPROF_CALLS", "run.rprof");
    for mut command in [build, run] {
        let output = command.current_dir(folder.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(counts(&folder.path().join("thread.rprof")), [1, 10]);
    assert_eq!(counts(&folder.path().join("run.rprof")), [2, 1010]);
}
