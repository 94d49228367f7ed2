// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds a file's build ID among its notes, as `capture/build_id.rs` does on the board.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, NoteIterator};

/// The length of each of the four hashes in Go's note, which slashes separate.
const GO_HASH_LENGTH: usize = 20;

pub(super) fn find_gnu_build_id<H: FileHeader<Endian = LE>>(
    notes: NoteIterator<'_, H>,
) -> Option<Vec<u8>> {
    let note = notes
        .map_while(Result::ok)
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)?;
    Some(note.desc().into())
}

/// Returns the last hash in Go's note, which identifies a Go program that has no GNU build ID.
pub(super) fn find_go_content_hash<H: FileHeader<Endian = LE>>(
    notes: NoteIterator<'_, H>,
) -> Option<Vec<u8>> {
    let note = notes
        .map_while(Result::ok)
        .find(|note| note.name() == elf::ELF_NOTE_GO && note.n_type(LE) == elf::NT_GO_BUILD_ID)?;
    let hash = note.desc().split(|&byte| byte == b'/').nth(3)?;
    (hash.len() == GO_HASH_LENGTH).then(|| hash.into())
}
