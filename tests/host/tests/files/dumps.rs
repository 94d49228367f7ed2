// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof recover` on the formats of makedumpfile and QEMU.
//!
//! makedumpfile 1.7.6, built with every compressor, wrote the files in `tests/host/dumps` with
//! `-d 1` and one of `-c`, `-l`, `-p`, `-z`, `-F -c` and `-F -E`. Its input was an ELF core of 40
//! pages with a hole, in which each of the board's packets in `v1-flight.rprof` starts a page. One
//! of those pages is incompressible, and all other pages are zero.

use std::fs;
use std::process::Output;

use rprof_tests::kdump::convert_to_kdump;
use rprof_tests::output::{assert_refused, text};
use rprof_tests::{Board, checkout};
use rprof_wire::scan::Scanner;

use crate::{create_board, read_recording};

const PAGE_SIZE: usize = 4096;
/// Offsets in the files that are not flattened.
const STATUS_OFFSET: usize = 424;
const SPLIT_OFFSET: usize = PAGE_SIZE + 12;
const FIRST_BITMAP_OFFSET: usize = 2 * PAGE_SIZE;
const DESCRIPTORS_OFFSET: usize = 4 * PAGE_SIZE;

const DUMPS: [&str; 6] = [
    "zlib",
    "lzo",
    "snappy",
    "zstd",
    "zlib-flattened",
    "elf-flattened",
];

fn read_dump(name: &str) -> Vec<u8> {
    fs::read(checkout(format!("tests/host/dumps/{name}.kdump"))).unwrap()
}

/// Recovers the file `image` to standard output.
pub(crate) fn recover_file(board: &Board, image: &str) -> Output {
    board
        .rprof(&["recover", image, "-o", "-"])
        .output()
        .unwrap()
}

fn recover_bytes(board: &Board, image: &[u8]) -> Output {
    fs::write(board.path("image"), image).unwrap();
    recover_file(board, "image")
}

/// Checks that `actual` has the recording that the uncompressed `reference` image gives.
#[track_caller]
pub(crate) fn assert_complete(board: &Board, actual: &Output, reference: &str) {
    let (expected, message) = (recover_file(board, reference), text(&actual.stderr));
    assert!(expected.stdout.len() > PAGE_SIZE, "{expected:?}");
    assert!(actual.status.success(), "{message}");
    assert!(actual.stdout == expected.stdout, "{message}");
    assert_eq!(message.lines().count(), 1, "{message}");
}

#[test]
fn each_makedumpfile_format_yields_every_packet() {
    let board = create_board();
    for name in DUMPS {
        assert_complete(
            &board,
            &recover_bytes(&board, &read_dump(name)),
            "flight.rprof",
        );
    }
}

#[test]
fn each_qemu_format_yields_every_packet() {
    let board = create_board();
    // QEMU writes the device tree to the start of memory.
    let mut memory = [vec![0; 2 << 20], read_recording("flight")].concat();
    memory.resize(4 << 20, 0);
    fs::write(board.path("ram"), memory).unwrap();
    for (name, magic) in [("flattened", "makedumpfile"), ("seekable", "KDUMP")] {
        convert_to_kdump(&board, "ram", name, name == "flattened");
        assert!(
            fs::read(board.path(name))
                .unwrap()
                .starts_with(magic.as_bytes())
        );
        assert_complete(&board, &recover_file(&board, name), "flight.rprof");
    }
}

#[test]
fn excluded_pages_have_no_descriptor() {
    let (board, mut dump) = (create_board(), read_dump("lzo"));
    dump[FIRST_BITMAP_OFFSET..][..PAGE_SIZE].fill(0xff);
    assert_complete(&board, &recover_bytes(&board, &dump), "flight.rprof");
}

#[test]
fn a_32_bit_header_is_read() {
    let (board, mut dump) = (create_board(), read_dump("zlib"));
    // The timestamp before `status` is 8 bytes shorter, and has 4 bytes less padding.
    dump.copy_within(STATUS_OFFSET..PAGE_SIZE, STATUS_OFFSET - 12);
    dump.copy_within(PAGE_SIZE + 8..PAGE_SIZE + 16, PAGE_SIZE + 4);
    assert_complete(&board, &recover_bytes(&board, &dump), "flight.rprof");
}

#[test]
fn a_truncated_dump_is_recovered_with_a_warning() {
    let board = create_board();
    for name in ["zlib", "lzo", "snappy", "zstd", "zlib-flattened"] {
        let dump = read_dump(name);
        let output = recover_bytes(&board, &dump[..dump.len() - 100]);
        let message = text(&output.stderr);
        assert!(output.status.success(), "{name}: {message}");
        assert!(
            message.contains("the dump is incomplete"),
            "{name}: {message}"
        );
    }
}

#[test]
fn a_corrupt_page_is_counted() {
    let (board, mut dump) = (create_board(), read_dump("zlib"));
    // The first page's data now starts one byte late.
    dump[DESCRIPTORS_OFFSET] += 1;
    let message = text(&recover_bytes(&board, &dump).stderr);
    assert!(message.contains(": 7 packets"), "{message}");
    assert!(message.contains("(unreadable pages: 1)"), "{message}");
}

#[test]
fn a_packet_in_an_excluded_page_is_reported() {
    let (board, recording) = (create_board(), read_recording("flight"));
    let packets = Scanner::new(&recording).map(Result::unwrap);
    let packets = packets.filter(|it| it.header.cpu().is_none() || it.header.sequence != 4);
    let image = Vec::from_iter(packets.flat_map(|packet| packet.bytes.to_vec()));
    let message = text(&recover_bytes(&board, &image).stderr);
    assert!(
        message.contains("the image lacks 1 of the session's packets"),
        "{message}"
    );
}

#[test]
fn a_dump_without_pages_is_refused_as_incomplete() {
    let output = recover_bytes(&create_board(), &read_dump("lzo")[..DESCRIPTORS_OFFSET]);
    assert_refused(&output, "is an incomplete or corrupt dump");
}

#[test]
fn one_part_of_a_split_dump_is_refused() {
    let mut dump = read_dump("zlib");
    dump[SPLIT_OFFSET] = 1;
    assert_refused(&recover_bytes(&create_board(), &dump), "--reassemble");
}
