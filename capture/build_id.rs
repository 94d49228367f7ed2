// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the build ID of a little-endian ELF file, which may be hostile.
//!
//! That is the GNU build ID. Go's linker puts it in a section that no `PT_NOTE` segment covers, and
//! before Go 1.24 writes none by default; the content hash in Go's own note then takes its place.
//! `rprof-symbols` derives the same ID on the host.

use crate::wire::bytes::{Malformed, Reader};

/// The longest build ID that is reported.
pub const MAX_LENGTH: usize = 64;

const PT_NOTE: u32 = 4;
const SHT_NOTE: u32 = 7;
const NT_GNU_BUILD_ID: u32 = 3;
const NT_GO_BUILD_ID: u32 = 4;
/// The length of each of the four hashes in Go's note, which slashes separate.
const GO_HASH_LENGTH: usize = 20;
/// Linkers make two or three note segments, and up to five note sections.
const MAX_NOTE_EXTENTS: usize = 8;

/// A range of the file that holds notes.
#[derive(Clone, Copy)]
struct NoteExtent {
    offset: u64,
    size: u64,
    alignment: u64,
}

/// The table of program headers or of section headers.
#[derive(Clone, Copy)]
struct HeaderTable {
    offset: u64,
    entry_size: u16,
    entry_count: u16,
}

struct FileHeader {
    is_64_bit: bool,
    segments: HeaderTable,
    sections: HeaderTable,
}

type EntryParser = fn(&mut Reader<'_>, bool) -> Result<NoteExtent, Malformed>;
type NoteParser = fn(&[u8], usize) -> Result<&[u8], Malformed>;

/// Returns the build ID, as a part of `buffer`.
///
/// `read` fills a buffer from an offset in the file and returns how many bytes it got. Headers and
/// notes that do not fit `buffer` are ignored. Section headers are read only if no segment has a
/// GNU build ID.
pub fn find(buffer: &mut [u8], mut read: impl FnMut(u64, &mut [u8]) -> usize) -> Option<&[u8]> {
    let mut load = |buffer: &mut [u8], offset: u64, size: u64| {
        let size = usize::try_from(size).unwrap_or(usize::MAX);
        let size = size.min(buffer.len());
        buffer.get_mut(..size).map_or(0, |part| read(offset, part))
    };
    let length = load(buffer, 0, 64);
    let header = parse_file_header(buffer.get(..length)?).ok()?;

    let searches: [(HeaderTable, EntryParser, NoteParser); 3] = [
        (header.segments, parse_note_segment, in_notes),
        (header.sections, parse_note_section, in_notes),
        (header.segments, parse_note_segment, find_go_content_hash),
    ];
    for (table, parse_entry, parse_notes) in searches {
        let table_size = u64::from(table.entry_size).saturating_mul(table.entry_count.into());
        let length = load(buffer, table.offset, table_size);
        let mut parsed = buffer
            .get(..length)?
            .chunks_exact(table.entry_size.max(1).into())
            .filter_map(|entry| parse_entry(&mut Reader::new(entry), header.is_64_bit).ok());
        let extents = [(); MAX_NOTE_EXTENTS].map(|()| parsed.next());

        for extent in extents.into_iter().flatten() {
            let length = load(buffer, extent.offset, extent.size);
            let alignment = if extent.alignment == 8 { 8 } else { 4 };
            if parse_notes(buffer.get(..length)?, alignment).is_ok() {
                return parse_notes(buffer.get(..length)?, alignment).ok();
            }
        }
    }
    None
}

fn read_u16(fields: &mut Reader<'_>) -> Result<u16, Malformed> {
    fields.array().map(u16::from_le_bytes)
}

fn read_u32(fields: &mut Reader<'_>) -> Result<u32, Malformed> {
    fields.array().map(u32::from_le_bytes)
}

/// Reads `N` fields that have the size of an address.
fn read_addresses<const N: usize>(
    fields: &mut Reader<'_>,
    is_64_bit: bool,
) -> Result<[u64; N], Malformed> {
    let mut values = [0; N];
    for value in &mut values {
        *value = if is_64_bit {
            u64::from_le_bytes(fields.array()?)
        } else {
            read_u32(fields)?.into()
        };
    }
    Ok(values)
}

fn parse_file_header(bytes: &[u8]) -> Result<FileHeader, Malformed> {
    let fields = &mut Reader::new(bytes);
    let [0x7f, b'E', b'L', b'F', class @ (1 | 2), 1, ..] = fields.array::<24>()? else {
        return Err(Malformed);
    };
    let is_64_bit = class == 2;
    let [_entry, segments_offset, sections_offset] = read_addresses(fields, is_64_bit)?;
    let _flags_and_header_size = fields.array::<6>()?;
    let mut read_table = |offset| {
        Ok(HeaderTable {
            offset,
            entry_size: read_u16(fields)?,
            entry_count: read_u16(fields)?,
        })
    };
    Ok(FileHeader {
        is_64_bit,
        segments: read_table(segments_offset)?,
        sections: read_table(sections_offset)?,
    })
}

fn parse_note_segment(fields: &mut Reader<'_>, is_64_bit: bool) -> Result<NoteExtent, Malformed> {
    if read_u32(fields)? != PT_NOTE {
        return Err(Malformed);
    }
    // The flags come second in a 64-bit file, and last but one in a 32-bit file.
    fields.raw(if is_64_bit { 4 } else { 0 })?;
    let [offset, _address, _physical, size, _memory_size] = read_addresses(fields, is_64_bit)?;
    fields.raw(if is_64_bit { 0 } else { 4 })?;
    let [alignment] = read_addresses(fields, is_64_bit)?;
    Ok(NoteExtent {
        offset,
        size,
        alignment,
    })
}

fn parse_note_section(fields: &mut Reader<'_>, is_64_bit: bool) -> Result<NoteExtent, Malformed> {
    let _name = read_u32(fields)?;
    if read_u32(fields)? != SHT_NOTE {
        return Err(Malformed);
    }
    let [_flags, _address, offset, size] = read_addresses(fields, is_64_bit)?;
    let _link_and_info = fields.array::<8>()?;
    let [alignment] = read_addresses(fields, is_64_bit)?;
    Ok(NoteExtent {
        offset,
        size,
        alignment,
    })
}

/// Returns the GNU build ID among `notes`, whose fields are padded to `alignment`.
pub fn in_notes(notes: &[u8], alignment: usize) -> Result<&[u8], Malformed> {
    let build_id = find_note(notes, alignment, b"GNU\0", NT_GNU_BUILD_ID)?;
    if build_id.len() > MAX_LENGTH {
        return Err(Malformed);
    }
    Ok(build_id)
}

/// Returns the last hash in Go's note, which is that of the linked file. Any other text, such as
/// the constant that some build systems write, identifies nothing.
fn find_go_content_hash(notes: &[u8], alignment: usize) -> Result<&[u8], Malformed> {
    let text = find_note(notes, alignment, b"Go\0\0", NT_GO_BUILD_ID)?;
    let mut hashes = text.split(|&byte| byte == b'/');
    let content_hash = hashes.nth(3).filter(|hash| hash.len() == GO_HASH_LENGTH);
    content_hash.ok_or(Malformed)
}

/// Returns the descriptor of the first note that has this `name` and `kind`.
fn find_note<'a>(
    notes: &'a [u8],
    alignment: usize,
    name: &[u8],
    kind: u32,
) -> Result<&'a [u8], Malformed> {
    let fields = &mut Reader::new(notes);
    let skip_padding = |fields: &mut Reader<'_>| {
        let position = notes.len().wrapping_sub(fields.rest().len());
        let padding = position.wrapping_neg() & alignment.wrapping_sub(1);
        fields.raw(padding).map(drop)
    };
    loop {
        let name_size = read_u32(fields)?;
        let descriptor_size = read_u32(fields)?;
        let found_kind = read_u32(fields)?;
        let found_name = fields.raw(name_size as usize)?;
        skip_padding(fields)?;
        let descriptor = fields.raw(descriptor_size as usize)?;
        if found_kind == kind && found_name == name {
            return Ok(descriptor);
        }
        skip_padding(fields)?;
    }
}
