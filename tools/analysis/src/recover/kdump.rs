// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the kdump-compressed format, which makedumpfile and QEMU write.
//!
//! The file consists of a header block, a sub-header, a bitmap of the pages that exist, a bitmap of
//! those that were dumped, a descriptor for each dumped page, and the pages, each compressed
//! separately. A block is as large as a page. Only little-endian dumps are supported.

use std::ops::RangeInclusive;

use ruzstd::decoding::FrameDecoder;

use super::image::{Image, clamp_buffer};
use crate::{Error, Input};

/// The offsets of the header's `status` field and of the sub-header's `split` field, as written on
/// 64-bit and on 32-bit systems.
const LAYOUTS: [(usize, u64); 2] = [(424, 12), (412, 8)];
const HEADER_SIZE: usize = 440;
const PAGE_SIZES: RangeInclusive<u32> = 1 << 12..=1 << 18;
const DESCRIPTOR_SIZE: usize = 24;
const BITMAP_BUFFER_SIZE: usize = 64 * 1024;

/// The bit of the header's `status` that makedumpfile sets when it runs out of disk space.
const STATUS_INCOMPLETE: u32 = 0x8;

/// The values of a descriptor's `flags`.
mod compression {
    pub(super) const NONE: u32 = 0;
    pub(super) const ZLIB: u32 = 0x1;
    pub(super) const LZO: u32 = 0x2;
    pub(super) const SNAPPY: u32 = 0x4;
    pub(super) const ZSTD: u32 = 0x20;
}

/// The fields of the header that locate the rest of the file. Sizes are in bytes.
struct Header {
    status: u32,
    page_size: u64,
    sub_header_size: u64,
    /// The size of each of the two bitmaps.
    bitmap_size: u64,
    /// The offset of `split` in the sub-header.
    split_offset: u64,
}

impl Header {
    /// Parses `bytes` in the first of the [`LAYOUTS`] that gives valid values.
    fn parse(bytes: &[u8]) -> Option<Self> {
        LAYOUTS.into_iter().find_map(|(start, split_offset)| {
            let fields = bytes.get(start..)?.as_chunks().0.first_chunk()?;
            let [status, page_size, sub_header_blocks, bitmap_blocks] =
                fields.map(u32::from_le_bytes);
            let is_valid = page_size.is_power_of_two()
                && PAGE_SIZES.contains(&page_size)
                && sub_header_blocks > 0
                && bitmap_blocks > 0;
            let page_size = u64::from(page_size);
            is_valid.then(|| Self {
                status,
                page_size,
                sub_header_size: u64::from(sub_header_blocks) * page_size,
                bitmap_size: u64::from(bitmap_blocks) * page_size / 2,
                split_offset,
            })
        })
    }
}

/// The dumped pages, concatenated in order of address.
pub(super) struct Kdump<'a> {
    file: Box<dyn Image + 'a>,
    header: Header,
    descriptors_offset: u64,
    /// The number of dumped pages, without those whose descriptors cannot fit in the file.
    page_count: u64,
    unreadable_page_count: u64,
    /// The index from which an unreadable page has not been counted yet.
    first_uncounted_page: u64,
    /// The descriptor that `page` was decompressed from. All zero pages share one.
    cached_descriptor: Option<[u8; DESCRIPTOR_SIZE]>,
    page: Vec<u8>,
    compressed_page: Vec<u8>,
    zstd_decoder: FrameDecoder,
}

impl<'a> Kdump<'a> {
    /// Reads the header and the bitmap of `file`, which is `input` or is contained in it.
    pub(super) fn open(mut file: Box<dyn Image + 'a>, input: &Input<'_>) -> Result<Self, Error> {
        let invalid = |reason| Error::InvalidKdump(input.name().into(), reason);
        let header = Header::parse(file.read_at(0, &mut [0; HEADER_SIZE])?)
            .ok_or_else(|| invalid("its header is truncated, corrupt or big-endian"))?;
        let bitmap_offset = header.page_size + header.sub_header_size + header.bitmap_size;
        let descriptors_offset = bitmap_offset + header.bitmap_size;
        if bitmap_offset > input.length() {
            return Err(invalid("it ends before its first page"));
        }
        let split_offset = header.page_size + header.split_offset;
        if count_set_bits(&mut *file, split_offset, size_of::<u32>() as u64)? > 0 {
            return Err(invalid(
                "it is one part of a split dump; join the parts with `makedumpfile --reassemble`",
            ));
        }
        let listed_page_count = count_set_bits(&mut *file, bitmap_offset, header.bitmap_size)?;
        let page_count = listed_page_count.min(input.length() / DESCRIPTOR_SIZE as u64);
        Ok(Self {
            file,
            descriptors_offset,
            page_count,
            unreadable_page_count: listed_page_count - page_count,
            first_uncounted_page: 0,
            cached_descriptor: None,
            page: vec![0; header.page_size as usize],
            compressed_page: vec![0; header.page_size as usize],
            zstd_decoder: FrameDecoder::new(),
            header,
        })
    }

    /// Decompresses the dumped page number `index` into `self.page`. Returns whether it is intact.
    fn load_page(&mut self, index: u64) -> Result<bool, Error> {
        let position = self.descriptors_offset + index * DESCRIPTOR_SIZE as u64;
        let mut buffer = [0; DESCRIPTOR_SIZE];
        let Some(&descriptor) = self.file.read_at(position, &mut buffer)?.first_chunk() else {
            return Ok(false);
        };
        if self.cached_descriptor == Some(descriptor) {
            return Ok(true);
        }
        let (words, _) = descriptor.as_chunks();
        let [offset_low, offset_high, size, flags] =
            [0, 1, 2, 3].map(|index| u32::from_le_bytes(words[index]));
        let offset = u64::from(offset_high) << 32 | u64::from(offset_low);

        // A page that compression would enlarge is stored uncompressed.
        let Some(buffer) = self.compressed_page.get_mut(..size as usize) else {
            return Ok(false);
        };
        let data = self.file.read_at(offset, buffer)?;
        let decompressed_size = decompress(flags, data, &mut self.page, &mut self.zstd_decoder);
        let is_intact = decompressed_size == Some(self.page.len());
        self.cached_descriptor = is_intact.then_some(descriptor);
        Ok(is_intact)
    }
}

impl Image for Kdump<'_> {
    fn get_size(&self) -> u64 {
        self.page_count * self.header.page_size
    }

    fn read_at<'b>(&'b mut self, offset: u64, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
        let buffer = clamp_buffer(buffer, offset, self.get_size());
        let mut filled = 0;
        while filled < buffer.len() {
            let position = offset + filled as u64;
            let index = position / self.header.page_size;
            let start = (position % self.header.page_size) as usize;
            let length = (self.page.len() - start).min(buffer.len() - filled);
            let target = &mut buffer[filled..][..length];
            if self.load_page(index)? {
                target.copy_from_slice(&self.page[start..][..length]);
            } else {
                target.fill(0);
                self.unreadable_page_count += u64::from(index >= self.first_uncounted_page);
            }
            self.first_uncounted_page = self.first_uncounted_page.max(index + 1);
            filled += length;
        }
        Ok(buffer)
    }

    fn count_unreadable_pages(&self) -> u64 {
        self.unreadable_page_count
    }

    fn is_incomplete(&self) -> bool {
        self.header.status & STATUS_INCOMPLETE != 0 || self.file.is_incomplete()
    }
}

/// Counts the set bits in the `size` bytes of `file` at `offset`.
fn count_set_bits(file: &mut dyn Image, offset: u64, size: u64) -> Result<u64, Error> {
    let mut buffer = vec![0; BITMAP_BUFFER_SIZE];
    let mut count = 0;
    for start in (0..size).step_by(BITMAP_BUFFER_SIZE) {
        let bytes = file.read_at(offset + start, clamp_buffer(&mut buffer, start, size))?;
        count += u64::from(bytes.iter().map(|byte| byte.count_ones()).sum::<u32>());
    }
    Ok(count)
}

/// Decompresses `data` into `page` by the method in `flags`, and returns the resulting size.
fn decompress(
    flags: u32,
    data: &[u8],
    page: &mut [u8],
    zstd_decoder: &mut FrameDecoder,
) -> Option<usize> {
    match flags {
        compression::NONE => {
            page[..data.len()].copy_from_slice(data);
            Some(data.len())
        }
        compression::ZLIB => {
            let (has_zlib_header, ignores_checksum) = (true, false);
            miniz_oxide::inflate::decompress_slice_iter_to_slice(
                page,
                [data].into_iter(),
                has_zlib_header,
                ignores_checksum,
            )
            .ok()
        }
        compression::LZO => lzo::decompress_into(data, page).ok(),
        compression::SNAPPY => snap::raw::Decoder::new().decompress(data, page).ok(),
        compression::ZSTD => zstd_decoder.decode_all(data, page).ok(),
        _ => None,
    }
}
