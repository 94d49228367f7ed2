// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the exports and unwind tables of a file that `sstrip` has left without section headers.

use object::LittleEndian as LE;
use object::elf::{self, Dyn32, Dyn64, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, GnuHashTable};

use super::{Elf, Section, array, slice};
use crate::intervals::span;

/// The sections that the program headers lead to.
pub(super) fn sections(file: &Elf) -> Vec<Section> {
    let exports = match file.headers.is_64 {
        true => exports::<FileHeader64<LE>, Dyn64<LE>>(file),
        false => exports::<FileHeader32<LE>, Dyn32<LE>>(file),
    };
    exports
        .into_iter()
        .chain(unwind_tables(file))
        .flatten()
        .collect()
}

fn program(file: &Elf, kind: elf::ProgramType) -> Option<(u64, &[u8])> {
    let found = file.headers.programs.iter().find(|it| it.kind == kind)?;
    let bytes = slice(file.bytes(), span(found.offset, found.file_size))?;
    Some((found.address, bytes))
}

/// A section of at most `size` bytes.
fn section(
    file: &Elf,
    name: &str,
    kind: elf::SectionType,
    address: u64,
    size: u64,
) -> Option<Section> {
    let bytes = file.bytes_from(address)?;
    Some(Section {
        name: name.into(),
        kind,
        address,
        offset: (bytes.as_ptr().addr() - file.bytes().as_ptr().addr()) as u64,
        size: size.min(bytes.len() as u64),
        ..Section::default()
    })
}

/// The strings come first, as the symbols link to section zero.
fn exports<H: FileHeader<Endian = LE>, D: Dyn<Endian = LE>>(file: &Elf) -> Option<[Section; 2]> {
    let entries = array::<D>(program(file, elf::PT_DYNAMIC)?.1);
    let value = |tag| -> Option<u64> {
        let entry = entries.iter().find(|it| it.tag(LE) == tag)?;
        Some(entry.val(LE))
    };
    let count = match value(elf::DT_HASH) {
        Some(table) => u32::from_le_bytes(*file.bytes_from(table)?.get(4..)?.first_chunk()?),
        None => GnuHashTable::<H>::parse(LE, file.bytes_from(value(elf::DT_GNU_HASH)?)?)
            .ok()?
            .symbol_table_length(LE)?,
    };
    let size = u64::from(count) * size_of::<H::Sym>() as u64;
    let (strings, strings_size) = (value(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?);
    Some([
        section(file, ".dynstr", elf::SHT_STRTAB, strings, strings_size)?,
        section(
            file,
            ".dynsym",
            elf::SHT_DYNSYM,
            value(elf::DT_SYMTAB)?,
            size,
        )?,
    ])
}

fn unwind_tables(file: &Elf) -> Option<[Section; 2]> {
    let (address, bytes) = program(file, elf::PT_GNU_EH_FRAME)?;
    let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(address);
    let word_size = if file.headers.is_64 { 8 } else { 4 };
    let index = gimli::EhFrameHdr::new(bytes, gimli::LittleEndian);
    let table = index
        .parse(&bases, word_size)
        .ok()?
        .eh_frame_ptr()
        .direct()
        .ok()?;
    Some([
        section(
            file,
            ".eh_frame_hdr",
            elf::SHT_PROGBITS,
            address,
            bytes.len() as u64,
        )?,
        section(file, ".eh_frame", elf::SHT_PROGBITS, table, u64::MAX)?,
    ])
}
