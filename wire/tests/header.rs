// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The C header says what `ioctl.rs` does.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use rprof_wire::books::Books;
use rprof_wire::ioctl::{self, Start, Status, state};
use rprof_wire::packet::MAX_SIZE;

#[test]
fn c_agrees() {
    let facts = [
        ("RPROF_IOC_START", ioctl::START as usize),
        ("RPROF_IOC_STOP", ioctl::STOP as usize),
        ("RPROF_IOC_STATUS", ioctl::STATUS as usize),
        ("RPROF_MAX_PACKET", MAX_SIZE),
        ("RPROF_STATE_IDLE", state::IDLE as usize),
        ("RPROF_STATE_SAMPLING", state::SAMPLING as usize),
        ("RPROF_STATE_BUSY", state::BUSY as usize),
        (
            "offsetof(struct rprof_start, error)",
            offset_of!(Start, error),
        ),
        (
            "offsetof(struct rprof_status, owner)",
            offset_of!(Status, owner),
        ),
        (
            "offsetof(struct rprof_status, books)",
            offset_of!(Status, books),
        ),
        (
            "offsetof(struct rprof_books, missed)",
            offset_of!(Books, missed),
        ),
    ];
    let header = concat!(env!("CARGO_MANIFEST_DIR"), "/../include/rust_profiler.h");
    let mut compiler = Command::new("gcc");
    compiler.args([
        "-fsyntax-only",
        "-include",
        "stddef.h",
        "-include",
        header,
        "-xc",
        "-",
    ]);
    let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
    for (c, rust) in facts {
        writeln!(
            compiler.stdin.as_ref().unwrap(),
            "_Static_assert({c} == {rust}, \"\");"
        )
        .unwrap();
    }
    assert!(compiler.wait().unwrap().success());
}
