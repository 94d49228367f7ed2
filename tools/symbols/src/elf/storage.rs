// SPDX-License-Identifier: MIT OR Apache-2.0

//! A file's bytes, mapped so that only what is read costs anything.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;

use memmap2::{Mmap, UncheckedAdvice};
use rustix::fs::{Mode, OFlags};

/// Opens a regular file that has a size. A FIFO could block, and a device or a file in `/proc`
/// could act on being read.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() == 0 {
        return Err(io::ErrorKind::NotFound.into());
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

pub(super) enum Storage {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Storage {
    pub(super) fn map(file: &File) -> io::Result<Self> {
        // SAFETY: The mapping is only read, as plain bytes with every offset checked. It relies on
        // nobody rewriting the file in place meanwhile; linkers and the cache replace files whole.
        unsafe { Mmap::map(file) }.map(Self::Mapped)
    }

    pub(super) fn release(&self) {
        if let Self::Mapped(mapping) = self {
            // SAFETY: The mapping is of a file and cannot be written, so a page that is dropped
            // comes back with the same bytes.
            unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) }.ok();
        }
    }
}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping,
            Self::Owned(bytes) => bytes,
        }
    }
}
