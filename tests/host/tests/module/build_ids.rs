// SPDX-License-Identifier: MIT OR Apache-2.0

//! The build IDs of Go programs, and of files whose server is remote, slow or dead.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rprof_tests::{Board, checkout, run};
use serde_json::Value;

const ARCH: &str = "arm64";
const COPY_COUNT: usize = 4;

/// Has no instruction clock, which would skip timeouts while the guest waits for the host's 9p.
static BOARD: LazyLock<Board> = LazyLock::new(|| {
    let board = Board::new(ARCH);
    let source = fs::read_to_string(checkout("tests/programs/go_spin.go")).unwrap();
    let other_source = source.replace("spin(", "nips(");
    for (directory, linker_flags) in [("gnu_note", ""), ("go_note", "-B=none")] {
        build_go_program(&board, &source, directory, linker_flags);
        let other_directory = format!("other_{directory}");
        build_go_program(&board, &other_source, &other_directory, linker_flags);
    }
    fs::create_dir(board.path("copies")).unwrap();
    for index in 0..COPY_COUNT {
        // Each gets its own build ID, since reports merge the files that have the same one.
        let mut contents = fs::read(get_program_path("mapped_spin")).unwrap();
        let note = memchr::memmem::find(&contents, b"\x03\0\0\0GNU\0").unwrap();
        contents[note + 8] ^= index as u8 + 1;
        fs::write(board.path(format!("copies/{index}")), contents).unwrap();
    }
    run(&mut board.boot(&[], include_str!("build_ids.sh")));
    board
});

fn get_program_path(name: &str) -> PathBuf {
    checkout(format!("build/{ARCH}/programs/{name}"))
}

/// Builds `directory/go_spin` without DWARF, whose compressed size would depend on the names.
fn build_go_program(board: &Board, source: &str, directory: &str, linker_flags: &str) {
    fs::write(board.path("go_spin.go"), source).unwrap();
    run(Command::new(checkout("scripts/make/go-program"))
        .arg(ARCH)
        .arg(board.path("go_spin.go"))
        .arg(board.path(directory).join("go_spin"))
        .arg(format!("-ldflags=-w {linker_flags}")));
}

fn read_gnu_build_id(path: &Path) -> Option<String> {
    let notes = run(Command::new("readelf").arg("--notes").arg(path));
    let (_, rest) = notes.split_once("Build ID: ")?;
    rest.split_whitespace().next().map(String::from)
}

/// Returns the build ID that `recording` has for the file that is called `name`.
#[track_caller]
fn get_recorded_build_id(recording: &str, name: &str) -> String {
    let report = BOARD.report(recording);
    let files = report["files"].as_array().unwrap();
    let file = files.iter().find(|file| file["name"] == name);
    let file = file.unwrap_or_else(|| panic!("{recording} lacks {name}: {files:?}"));
    file["build_id"].as_str().unwrap().into()
}

#[track_caller]
fn assert_has_build_id(recording: &str, name: &str, original: &Path) {
    let expected = read_gnu_build_id(original).unwrap();
    assert_eq!(get_recorded_build_id(recording, name), expected, "{name}");
}

/// Checks that `directory/go_spin` names its recording, and that the other build is refused.
fn assert_only_own_build_is_used(directory: &str) {
    let other_directory = format!("other_{directory}");
    let get_size = |directory: &str| {
        let path = BOARD.path(directory).join("go_spin");
        path.metadata().unwrap().len()
    };
    assert_eq!(get_size(directory), get_size(&other_directory));

    let recording = format!("{directory}.rprof");
    let arguments = ["report", &recording, "--json", "--symbols"];
    let report = run(BOARD.rprof(&arguments).arg(directory));
    let report: Value = serde_json::from_str(&report).unwrap();
    assert!(report.to_string().contains("main.spin"), "{report}");

    let output = BOARD.rprof(&arguments).arg(&other_directory).output();
    let output = output.unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let warnings = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{warnings}");
    assert!(!report.contains("main.nips"), "{report}");
    let build_id = get_recorded_build_id(&recording, "go_spin");
    let is_refusal = |line: &str| {
        line.contains(&format!("{other_directory}/go_spin")) && line.contains(&build_id)
    };
    assert!(warnings.lines().any(is_refusal), "{warnings}");
}

#[test]
fn a_go_program_has_its_gnu_build_id() {
    assert_has_build_id("gnu_note.rprof", "go_spin", &BOARD.path("gnu_note/go_spin"));
}

#[test]
fn another_go_build_of_the_same_size_is_refused() {
    assert_only_own_build_is_used("gnu_note");
}

#[test]
fn go_builds_without_a_gnu_build_id_are_told_apart() {
    assert_eq!(read_gnu_build_id(&BOARD.path("go_note/go_spin")), None);
    assert_only_own_build_is_used("go_note");
}

#[test]
fn every_file_on_a_network_file_system_has_its_build_id() {
    assert_has_build_id("share.rprof", "go_spin", &BOARD.path("gnu_note/go_spin"));
    for name in (0..COPY_COUNT).map(|index| index.to_string()) {
        assert_has_build_id("share.rprof", &name, &BOARD.path("copies").join(&name));
    }
}

#[test]
fn a_slow_server_only_delays_the_build_id() {
    assert_has_build_id("slow.rprof", "slow", &get_program_path("mapped_spin"));
}

#[test]
fn a_dead_server_costs_only_its_own_build_ids() {
    assert_eq!(get_recorded_build_id("dead.rprof", "dead"), "");
    assert_has_build_id("dead.rprof", "0", &BOARD.path("copies/0"));
    assert_has_build_id("after_dead.rprof", "1", &BOARD.path("copies/1"));
}

/// The script ends only once `rmmod` has succeeded, after the daemon's exit.
#[test]
fn a_dead_server_makes_rmmod_fail_instead_of_hang() {
    assert!(BOARD.path("unload_was_refused").exists());
}
