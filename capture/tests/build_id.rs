// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The build-ID reader, on files that the linker made and on damaged copies of them.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use fastrand::Rng;
use rprof_capture::{PAGE, build_id};

const CLASSES: [&str; 2] = ["-m64", "-m32"];
const BUILD_ID: [u8; 5] = [0x01, 0x23, 0x45, 0x67, 0x89];
const GO_HASHES: &str =
    "AAAAAAAAAAAAAAAAAAAA/BBBBBBBBBBBBBBBBBBBB/CCCCCCCCCCCCCCCCCCCC/0123456789abcdefghij";

/// A note that is not allocated, so that no segment covers it.
const UNMAPPED_GNU_NOTE: &str = r#"
    .section .note.unmapped, "", @note
    .balign 4
    .long 4, 5, 3
    .asciz "GNU"
    .byte 0x01, 0x23, 0x45, 0x67, 0x89
    .balign 4
"#;

fn make_go_note(text: &str) -> String {
    format!(
        r#"
        .section .note.go.buildid, "a", @note
        .balign 4
        .long 4, {}, 4
        .ascii "Go\0\0{text}"
        .balign 4
        "#,
        text.len()
    )
}

/// Links `assembly` into a shared object, with the linker's `--build-id=style`.
fn link(class: &str, style: &str, assembly: &str) -> Vec<u8> {
    let thread = std::thread::current().id();
    let path = format!("{}/build-id-{thread:?}", env!("CARGO_TARGET_TMPDIR"));
    let mut gcc = Command::new("x86_64-linux-gnu-gcc")
        .args([class, "-shared", "-nostdlib", "-xassembler", "-"])
        .args(["-o", &path, "-Wl,-z,noexecstack,-z,ibt"])
        .arg(format!("-Wl,--build-id={style}"))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = gcc.stdin.take().unwrap();
    input.write_all(assembly.as_bytes()).unwrap();
    drop(input);
    assert!(gcc.wait().unwrap().success());
    std::fs::read(path).unwrap()
}

fn find_build_id(elf: &[u8]) -> Option<Vec<u8>> {
    let read = |offset: u64, buffer: &mut [u8]| {
        let mut rest = elf.get(offset as usize..).unwrap_or_default();
        rest.read(buffer).unwrap()
    };
    build_id::find(&mut [0; PAGE], read).map(Vec::from)
}

#[test]
fn a_file_without_a_build_id_has_none() {
    for class in CLASSES {
        assert_eq!(find_build_id(&link(class, "none", "")), None);
    }
}

#[test]
fn a_note_segment_is_found_without_section_headers() {
    for class in CLASSES {
        let elf = link(class, "0x0123456789", "");
        assert_eq!(find_build_id(&elf[..1000]).unwrap(), BUILD_ID);
    }
}

#[test]
fn a_note_outside_every_segment_is_found_and_preferred_to_the_go_note() {
    for class in CLASSES {
        let assembly = make_go_note(GO_HASHES) + UNMAPPED_GNU_NOTE;
        let elf = link(class, "none", &assembly);
        assert_eq!(find_build_id(&elf).unwrap(), BUILD_ID);
    }
}

#[test]
fn the_go_note_gives_its_content_hash() {
    for class in CLASSES {
        let elf = link(class, "none", &make_go_note(GO_HASHES));
        assert_eq!(find_build_id(&elf).unwrap(), b"0123456789abcdefghij");
    }
}

#[test]
fn a_go_note_without_hashes_is_ignored() {
    let elf = link("-m64", "none", &make_go_note("redacted"));
    assert_eq!(find_build_id(&elf), None);
}

#[test]
fn damaged_headers_and_notes_cause_no_panic() {
    let mut random = Rng::with_seed(3);
    for class in CLASSES {
        let assembly = make_go_note(GO_HASHES) + UNMAPPED_GNU_NOTE;
        for elf in [link(class, "sha1", ""), link(class, "none", &assembly)] {
            for _ in 0..3000 {
                let mut damaged = elf.clone();
                for _ in 0..4 {
                    damaged[random.usize(..700)] = random.u8(..);
                    damaged[elf.len() - 1 - random.usize(..700)] = random.u8(..);
                }
                damaged.truncate(random.usize(..2 * elf.len()));
                let found = find_build_id(&damaged);
                assert!(found.is_none_or(|id| id.len() <= build_id::MAX_LENGTH));
            }
        }
    }
}
