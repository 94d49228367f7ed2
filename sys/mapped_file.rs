// SPDX-License-Identifier: GPL-2.0

//! A reference to a file that is mapped as code, taken in an interrupt and examined later.

use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use kernel::error::from_err_ptr;
use kernel::fs::File;
use kernel::fs::file::flags::{O_NONBLOCK, O_RDONLY};
use kernel::prelude::*;
use kernel::{bindings, sync::aref::ARef};

use super::shim;
use crate::capture::mix;

/// Keeps the file, and so its mount, but not the process that mapped it. Dropping it is safe in
/// a hard interrupt, and never waits for a server.
pub(crate) struct MappedFile {
    file: ManuallyDrop<ARef<File>>,
    /// Stands for this version of this inode.
    id: u64,
    /// Its size and time of modification when it was found.
    contents: (u64, u64),
}

fn inode(file: &File) -> shim::Inode {
    // SAFETY: The file is valid, and the shim fills it all.
    unsafe { shim::filled(|out| shim::rp_inode(file.as_ptr(), out)) }
}

/// # Safety
///
/// `file` must be null, or come with a reference that is now the result's.
pub(super) unsafe fn adopt(file: *mut bindings::file) -> Option<ARef<File>> {
    // SAFETY: `File` is a transparent `struct file`, and the reference is ours. Its position is
    // never used through it, so it may go to any thread.
    Some(unsafe { ARef::from_raw(NonNull::new(file)?.cast()) })
}

impl MappedFile {
    /// Takes note of a file, which must be fully open.
    pub(super) fn new(file: ARef<File>) -> Self {
        let it = inode(&file);
        let id = [it.device, it.number, it.generation, it.changed, it.size]
            .into_iter()
            .fold(0, mix);
        Self {
            file: ManuallyDrop::new(file),
            id,
            contents: (it.size, it.modified),
        }
    }

    /// Opens a file that is not mapped, but is read in the same way. Context: a system call.
    pub(crate) fn open(path: &CStr) -> Result<Self> {
        let flags = (O_RDONLY | O_NONBLOCK) as c_int;
        // SAFETY: The path is a string.
        let file = from_err_ptr(unsafe { bindings::filp_open(path.as_char_ptr(), flags, 0) })?;
        // SAFETY: `filp_open` returned a reference.
        unsafe { adopt(file) }.map(Self::new).ok_or(ENOENT)
    }

    /// Stands for this version of this inode.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// Its size in bytes.
    pub(crate) fn size(&self) -> u64 {
        self.contents.0
    }

    /// Its path, as the current thread sees it. Context: may sleep.
    pub(crate) fn path<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        let size = buffer.len().try_into()?;
        // SAFETY: The file is valid, and the buffer has the size claimed.
        let path = unsafe { shim::rp_file_path(self.file.as_ptr(), buffer.as_mut_ptr(), size) };
        let path = from_err_ptr(path.cast_mut())?;
        // SAFETY: `d_path` returned a terminated string that lies in `buffer`.
        Ok(unsafe { CStr::from_char_ptr(path) }.to_bytes())
    }

    /// The device number of its file system, which is never zero.
    pub(crate) fn get_device(&self) -> u64 {
        inode(&self.file).device
    }

    /// As [`MappedFile::read`], but starts no I/O: also returns `None` if the range is not in one
    /// folio of the page cache. Context: a task.
    pub(crate) fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> Option<usize> {
        self.read_with(offset, buffer, |file, buffer| {
            let size = buffer.len();
            // SAFETY: The file is valid, and `buffer` has `size` bytes.
            unsafe { shim::rp_file_read_cached(file, offset, buffer.as_mut_ptr().cast(), size) }
                .then_some(size)
        })
    }

    /// Reads from `offset` and returns the number of bytes, which is zero for a device. Returns
    /// `None` after an I/O error, or if the file has been modified since it was found.
    ///
    /// Context: may sleep, for ever if the file's server or daemon never answers.
    pub(crate) fn read(&self, offset: u64, buffer: &mut [u8]) -> Option<usize> {
        self.read_with(offset, buffer, |file, buffer| {
            let mut position = i64::try_from(offset).ok()?;
            // SAFETY: The file is valid and open for reading, and the size is that of `buffer`.
            let length = unsafe {
                shim::rp_file_read(
                    file,
                    buffer.as_mut_ptr().cast(),
                    buffer.len(),
                    &mut position,
                )
            };
            length.try_into().ok()
        })
    }

    /// Calls `read` with the part of `buffer` that lies within the file, unless that is empty.
    fn read_with(
        &self,
        offset: u64,
        buffer: &mut [u8],
        read: impl FnOnce(*mut bindings::file, &mut [u8]) -> Option<usize>,
    ) -> Option<usize> {
        let remaining = self.size().saturating_sub(offset) as usize;
        let size = buffer.len().min(remaining);
        if size == 0 || inode(&self.file).is_regular == 0 {
            return Some(0);
        }
        let length = read(self.file.as_ptr(), buffer.get_mut(..size)?)?;
        let current = inode(&self.file);
        ((current.size, current.modified) == self.contents).then_some(length)
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: The reference is this value's, and `ManuallyDrop` does not release it again.
        unsafe { shim::rp_file_put(self.file.as_ptr()) };
    }
}
