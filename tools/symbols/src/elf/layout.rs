// SPDX-License-Identifier: MIT OR Apache-2.0

//! Where a file's code lies, on the disk and in memory.

use object::LittleEndian as LE;
use object::elf::{PF_X, PT_LOAD, ProgramType};
use object::read::elf::ProgramHeader;

use super::{Elf, slice};
use crate::intervals::span;

/// A program header.
pub(super) struct Program {
    pub kind: ProgramType,
    is_code: bool,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    memory_size: u64,
    alignment: u64,
}

impl Program {
    pub(super) fn new(header: &impl ProgramHeader<Endian = LE>) -> Self {
        Self {
            kind: header.p_type(LE),
            is_code: header.p_flags(LE).contains(PF_X),
            offset: header.p_offset(LE).into(),
            address: header.p_vaddr(LE).into(),
            file_size: header.p_filesz(LE).into(),
            memory_size: header.p_memsz(LE).into(),
            alignment: header.p_align(LE).into(),
        }
    }
}

/// A stretch of the board's file, and the address that it was linked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub offset: u64,
    pub address: u64,
    pub length: u64,
}

impl Elf {
    fn loads(&self) -> impl Iterator<Item = &Program> {
        self.headers.programs.iter().filter(|it| it.kind == PT_LOAD)
    }

    /// Whether it holds instructions, as a debug file does not.
    pub(crate) fn has_code(&self) -> bool {
        let sections = || self.headers.sections.iter().filter(|it| it.is_code());
        let is_hollow = sections().next().is_some() && !sections().any(|it| it.is_present());
        !is_hollow && self.loads().any(|it| it.is_code && it.file_size > 0)
    }

    /// The segments of the file that ran.
    ///
    /// `objcopy` rewrites the offsets in a debug file. They follow from the addresses all the same,
    /// as linkers put each segment at the first free offset that agrees with its alignment.
    pub(crate) fn segments(&self) -> Vec<Segment> {
        let is_original = self.has_code()
            || self
                .loads()
                .any(|it| it.is_code && it.file_size == it.memory_size);
        let mut free = 0u64;
        let place = |load: &Program| {
            let padding = load.address.wrapping_sub(free) % load.alignment.max(1);
            let (offset, length) = match is_original {
                true => (load.offset, load.file_size),
                false => (free.saturating_add(padding), load.memory_size),
            };
            free = offset.saturating_add(length);
            Segment {
                offset,
                address: load.address,
                length,
            }
        };
        self.loads().map(place).collect()
    }

    /// The bytes from `address` to the end of its segment.
    pub(crate) fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let load = self
            .loads()
            .find(|it| span(it.address, it.file_size).contains(&address))?;
        let end = load.offset.saturating_add(load.file_size).min(self.size());
        slice(
            self.bytes(),
            load.offset.checked_add(address - load.address)?..end,
        )
    }

    /// A checksum of the instructions, which stripping does not change.
    pub(crate) fn fingerprint(&self) -> u32 {
        crc32fast::hash(self.loaded(".text").map_or(self.bytes(), |text| text.bytes))
    }
}
