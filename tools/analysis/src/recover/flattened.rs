// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads makedumpfile's flattened format in place, without reassembling it on disk.
//!
//! The format is a log of the writes that would have produced a seekable dump. A 4 KiB header is
//! followed by records of a big-endian 64-bit offset, a size and that many bytes. An offset of -1
//! ends the log.

use rangemap::RangeMap;

use super::image::{Image, clamp_buffer};
use crate::{Error, Input};

const FILE_HEADER_SIZE: u64 = 4096;
const RECORD_HEADER_SIZE: usize = 16;
const END_OFFSET: i64 = -1;

/// The seekable dump that a flattened file describes. Unwritten ranges read as zeros.
pub(super) struct Flattened<'a> {
    input: &'a Input<'a>,
    /// Maps ranges of the dump to the displacement of their bytes in `input`.
    extents: RangeMap<u64, i64>,
    has_end_record: bool,
}

impl<'a> Flattened<'a> {
    /// Indexes the records of `input`, up to the end record or the first invalid one.
    pub(super) fn open(input: &'a Input<'a>) -> Result<Self, Error> {
        let mut flattened = Self {
            input,
            extents: RangeMap::new(),
            has_end_record: false,
        };
        let mut position = FILE_HEADER_SIZE;
        while position + RECORD_HEADER_SIZE as u64 <= input.length() {
            let mut header = [0; RECORD_HEADER_SIZE];
            let (fields, _) = input.read(position, &mut header)?.as_chunks();
            let [offset, size] = [fields[0], fields[1]].map(i64::from_be_bytes);
            position += RECORD_HEADER_SIZE as u64;
            flattened.has_end_record = offset == END_OFFSET;
            let (Ok(start), Ok(size)) = (u64::try_from(offset), u64::try_from(size)) else {
                break;
            };
            let size = size.min(input.length() - position);
            if size > 0 {
                let displacement = position as i64 - offset;
                flattened.extents.insert(start..start + size, displacement);
            }
            position += size;
        }
        Ok(flattened)
    }

    /// Returns the end of the last extent.
    fn get_end(&self) -> u64 {
        let last = self.extents.last_range_value();
        last.map_or(0, |(range, _)| range.end)
    }
}

impl Image for Flattened<'_> {
    /// An ELF core, which is searched up to this size, has only small holes. The limit keeps a
    /// corrupt offset from making that search endless.
    fn get_size(&self) -> u64 {
        self.get_end().min(2 * self.input.length())
    }

    fn read_at<'b>(&'b mut self, offset: u64, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
        let buffer = clamp_buffer(buffer, offset, self.get_end());
        let requested = offset..offset + buffer.len() as u64;
        buffer.fill(0);
        for (extent, &displacement) in self.extents.overlapping(&requested) {
            let start = extent.start.max(requested.start);
            let end = extent.end.min(requested.end);
            let target = &mut buffer[(start - offset) as usize..(end - offset) as usize];
            let position = start.wrapping_add_signed(displacement);
            self.input.read_exact(position, target)?;
        }
        Ok(buffer)
    }

    fn is_incomplete(&self) -> bool {
        !self.has_end_record
    }
}
