// SPDX-License-Identifier: MIT OR Apache-2.0

//! Expands compressed sections, to no more than they claim and no more than is sane.

use std::io::Read;

use object::LittleEndian as LE;
use object::elf::{
    CompressionHeader32, CompressionHeader64, CompressionType, ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD,
};
use object::read::elf::CompressionHeader;

use super::Damage;

/// What 32-bit DWARF can address.
const MAX_SECTION: u64 = 4 << 30;
const MAX_MINI_DEBUG_INFO: u64 = 256 << 20;
const BAD: Damage = Damage::Malformed("a compressed section does not expand");

/// A section with the `SHF_COMPRESSED` flag.
pub(super) fn standard(bytes: &[u8], is_64: bool) -> Result<Vec<u8>, Damage> {
    fn split<H: CompressionHeader<Endian = LE>>(
        bytes: &[u8],
    ) -> Option<(CompressionType, u64, &[u8])> {
        let (header, rest) = object::pod::from_bytes::<H>(bytes).ok()?;
        Some((header.ch_type(LE), header.ch_size(LE).into(), rest))
    }
    let parts = match is_64 {
        true => split::<CompressionHeader64<LE>>(bytes),
        false => split::<CompressionHeader32<LE>>(bytes),
    };
    let (method, size, stream) = parts.ok_or(BAD)?;
    expand(method, size, stream)
}

/// A `.zdebug_*` section.
pub(super) fn gnu(bytes: &[u8]) -> Result<Vec<u8>, Damage> {
    let parts = bytes
        .strip_prefix(b"ZLIB")
        .and_then(<[u8]>::split_first_chunk);
    let (size, stream) = parts.ok_or(BAD)?;
    expand(ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), stream)
}

/// A `.gnu_debugdata` section.
pub(super) fn xz(stream: &[u8]) -> Result<Vec<u8>, Damage> {
    let memory_kib = (MAX_MINI_DEBUG_INFO >> 10) as u32;
    let reader = lzma_rust2::XzReader::new_mem_limit(stream, false, memory_kib);
    let mut out = Vec::new();
    reader.take(MAX_MINI_DEBUG_INFO).read_to_end(&mut out)?;
    Ok(out)
}

fn expand(method: CompressionType, size: u64, mut stream: &[u8]) -> Result<Vec<u8>, Damage> {
    let size = usize::try_from(size.min(MAX_SECTION)).map_err(|_| BAD)?;
    let mut out = Vec::new();
    match method {
        ELFCOMPRESS_ZLIB => {
            out = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(stream, size)
                .map_err(|_| BAD)?;
        }
        // Linkers that compress in parallel write several frames.
        ELFCOMPRESS_ZSTD => {
            while out.len() < size {
                let frame =
                    ruzstd::decoding::StreamingDecoder::new(&mut stream).map_err(|_| BAD)?;
                let room = (size - out.len()) as u64;
                frame.take(room).read_to_end(&mut out)?;
            }
        }
        _ => return Err(BAD),
    }
    (out.len() == size).then_some(out).ok_or(BAD)
}
