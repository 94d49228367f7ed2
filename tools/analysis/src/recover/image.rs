// SPDX-License-Identifier: MIT OR Apache-2.0

//! Presents every supported memory image format as a sequence of uncompressed pages.

use super::flattened::Flattened;
use super::kdump::Kdump;
use crate::file_format::FileFormat;
use crate::{Error, Input};

/// Random access to bytes. Each container format is one `Image` layered on another.
pub(super) trait Image {
    /// Returns the size in bytes.
    fn get_size(&self) -> u64;

    /// Returns the bytes from `offset` on: as many as fit in `buffer`, or fewer at the end.
    fn read_at<'b>(&'b mut self, offset: u64, buffer: &'b mut [u8]) -> Result<&'b [u8], Error>;

    /// Returns the number of pages that are listed but missing or corrupt, which read as zeros.
    /// It is final once the whole image has been read in ascending order.
    fn count_unreadable_pages(&self) -> u64 {
        0
    }

    /// Whether the file is known to be truncated or to have been written only in part.
    fn is_incomplete(&self) -> bool {
        false
    }
}

impl Image for &Input<'_> {
    fn get_size(&self) -> u64 {
        self.length()
    }

    fn read_at<'b>(&'b mut self, offset: u64, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
        self.read(offset.min(self.length()), buffer)
    }
}

/// Removes the container formats of `input`. Raw memory and ELF cores have none to remove.
pub(super) fn open_image<'a>(input: &'a Input<'a>) -> Result<Box<dyn Image + 'a>, Error> {
    let mut image: Box<dyn Image + 'a> = Box::new(input);
    if detect_format(&mut *image)? == Some(FileFormat::Flattened) {
        image = Box::new(Flattened::open(input)?);
    }
    match detect_format(&mut *image)? {
        None => Ok(image),
        Some(FileFormat::Kdump) => Ok(Box::new(Kdump::open(image, input)?)),
        Some(format) => Err(Error::WrongFormat(input.name().into(), format)),
    }
}

/// Shortens `buffer` to the number of bytes that an image of `size` bytes has from `offset` on.
pub(super) fn clamp_buffer(buffer: &mut [u8], offset: u64, size: u64) -> &mut [u8] {
    let length = size.saturating_sub(offset).min(buffer.len() as u64);
    &mut buffer[..length as usize]
}

fn detect_format(image: &mut dyn Image) -> Result<Option<FileFormat>, Error> {
    let mut prefix = [0; FileFormat::PREFIX_SIZE];
    Ok(FileFormat::detect(image.read_at(0, &mut prefix)?))
}
