// SPDX-License-Identifier: MIT OR Apache-2.0

//! makedumpfile's page filter on a guest that panicked. It filters only its own architecture.

use std::fs;
use std::process::Command;

use rprof_tests::{Board, checkout, run};

use crate::dumps::{assert_complete, recover_file};

/// Wraps the RAM of an x86-64 guest that ran without KASLR as `/proc/vmcore` would.
fn build_vmcore(memory: &[u8]) -> Vec<u8> {
    const DIRECT_MAP: u64 = 0xffff_8880_0000_0000;
    const DATA_OFFSET: u64 = 8192;
    const NOTES_OFFSET: u64 = 64 + 2 * 56;
    const PRSTATUS_SIZE: u32 = 336;

    // The kernel keeps its VMCOREINFO note in memory: 12 bytes of header, 12 of name, and the text.
    let name = memchr::memmem::find(memory, b"VMCOREINFO\0\0OSRELEASE=").unwrap();
    let size = u32::from_le_bytes(*memory[name - 8..].first_chunk().unwrap());
    let mut notes = [5, PRSTATUS_SIZE, 1].map(u32::to_le_bytes).concat();
    notes.extend(b"CORE");
    notes.resize(20 + PRSTATUS_SIZE as usize, 0);
    notes.extend(&memory[name - 12..][..24 + size.next_multiple_of(4) as usize]);

    let (notes_size, memory_size) = (notes.len() as u64, memory.len() as u64);
    let mut core = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    // ET_CORE, EM_X86_64, and two program headers at offset 64.
    let header = [
        4u16, 62, 1, 0, 0, 0, 0, 0, 64, 0, 0, 0, 0, 0, 0, 0, 0, 0, 64, 56, 2, 0, 0, 0,
    ];
    core.extend(header.map(u16::to_le_bytes).concat());
    let pt_note = [4, NOTES_OFFSET, 0, 0, notes_size, notes_size, 0];
    let pt_load = [1, DATA_OFFSET, DIRECT_MAP, 0, memory_size, memory_size, 0];
    core.extend(
        [pt_note, pt_load]
            .concat()
            .into_iter()
            .flat_map(u64::to_le_bytes),
    );
    core.extend(notes);
    core.resize(DATA_OFFSET as usize, 0);
    core.extend(memory);
    core
}

#[test]
#[ignore = "slow"]
fn dump_level_31_keeps_the_flight_recorder() {
    let board = Board::new("x86_64");
    let memory_option = format!("--dump-memory={}", board.path("ram").display());
    let options = ["--mem=256", "--cpus=1", "--append=nokaslr", &memory_option];
    let script = "echo >/proc/profile/flight; split 0.3
        insmod /opt/rprof/modules/doom.ko panics=1";
    let output = board.boot(&options, script).output().unwrap();
    assert_eq!(output.status.code(), Some(125), "{output:?}");
    let memory = fs::read(board.path("ram")).unwrap();
    fs::write(board.path("vmcore"), build_vmcore(&memory)).unwrap();

    let statistics = run(Command::new(checkout("scripts/peer"))
        .args("makedumpfile -l -d 31 --message-level 16 vmcore dump".split(' '))
        .current_dir(board.path("")));
    assert!(
        statistics.contains("User process data pages : 0x"),
        "{statistics}"
    );
    assert!(!statistics.contains("User process data pages : 0x0000000000000000"));
    assert_complete(&board, &recover_file(&board, "dump"), "ram");
}
