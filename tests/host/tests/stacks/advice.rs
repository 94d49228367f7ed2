// SPDX-License-Identifier: MIT OR Apache-2.0

//! The causes that reports give for stacks which are truncated because the host lacks a file.

use std::fs;
use std::process::Command;

use rprof_tests::{Board, checkout, on_both_arches, run};
use rprof_wire::description::Description;
use rprof_wire::packet::{self, Packet, stream};
use rprof_wire::scan::Scanner;
use serde_json::Value;

use crate::RECORDINGS;

on_both_arches!(
    a_debug_file_without_its_binary_is_the_cause,
    a_missing_library_is_the_cause,
);

/// Returns the causes of truncation in `full.rprof`, commonest first, except for the work limit.
fn get_causes(board: &Board, symbol_paths: &[&str]) -> Vec<Value> {
    let mut report = board.rprof(&["report", "full.rprof", "--json"]);
    report.args(symbol_paths.iter().flat_map(|path| ["--symbols", path]));
    let report: Value = serde_json::from_str(&run(&mut report)).unwrap();
    let mut causes = report["stacks"]["causes"].as_array().unwrap().clone();
    causes.retain(|cause| cause["cause"] != "work_limit");
    causes
}

fn get_build_path(arch: &str, name: &str) -> String {
    checkout(format!("build/{arch}/{name}"))
        .display()
        .to_string()
}

fn a_debug_file_without_its_binary_is_the_cause(arch: &'static str) {
    let board = RECORDINGS.get(arch).copy_step("tables");
    let objcopy = format!("{}-linux-gnu-objcopy", arch.replace("arm64", "aarch64"));
    run(Command::new(objcopy)
        .arg("--only-keep-debug")
        .arg(get_build_path(arch, "programs/shapes_tables"))
        .arg(board.path("shapes.debug")));
    let rootfs = get_build_path(arch, "rootfs");
    let unpacked = get_causes(&board, &["shapes.debug", &rootfs]);
    run(board
        .rprof(&["pack", "full.rprof", "--symbols", "shapes.debug"])
        .args(["--symbols", &rootfs]));
    for causes in [unpacked, get_causes(&board, &[])] {
        assert_eq!(causes[0]["cause"], "binary_missing", "{causes:?}");
        let advice = causes[0]["advice"].as_str().unwrap();
        assert!(advice.contains("Pass shapes_tables itself"), "{advice}");
    }
}

/// Returns `packet` with another build ID for the C library, of which this machine has a copy.
fn replace_libc_build_id(packet: &Packet<'_>) -> Vec<u8> {
    let (mut bytes, mut records) = (packet.bytes.to_vec(), packet.records());
    if packet.header.stream != stream::DESCRIPTIONS {
        return bytes;
    }
    while let Some(description) = Description::read(&mut records).unwrap() {
        if let Description::File(file) = description
            && file.path.ends_with(b"/libc.so.6")
        {
            bytes[memchr::memmem::find(packet.bytes, file.build_id).unwrap()] ^= 1;
        }
    }
    packet::seal(&mut bytes, 0);
    bytes
}

fn a_missing_library_is_the_cause(arch: &'static str) {
    let board = RECORDINGS.get(arch).copy_step("tables");
    let recording = fs::read(board.path("full.rprof")).unwrap();
    let packets = Scanner::new(&recording).map(|packet| replace_libc_build_id(&packet.unwrap()));
    fs::write(board.path("full.rprof"), Vec::from_iter(packets.flatten())).unwrap();
    let causes = get_causes(&board, &[&get_build_path(arch, "programs")]);
    let mut through_libc = causes.iter().filter(|cause| cause["object"] == "libc.so.6");
    assert!(
        through_libc.any(|cause| cause["cause"] == "file_missing"),
        "{causes:?}"
    );
    assert!(
        causes.iter().all(|cause| cause["cause"] != "unreadable"),
        "{causes:?}"
    );
}
