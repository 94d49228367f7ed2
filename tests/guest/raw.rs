// SPDX-License-Identifier: MIT OR Apache-2.0

//! System calls with the arguments that a careful program would never pass.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use rprof_wire::ioctl::{self, Start, Status};

fn checked(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// An ioctl whose argument is null, or at least as large as the command says.
fn call<T>(file: &File, command: u32, argument: Option<&mut T>) -> io::Result<()> {
    assert!(argument.is_none() || size_of::<T>() >= (command as usize >> 16) % (1 << 14));
    let argument = argument.map_or(null_mut(), std::ptr::from_mut);
    // SAFETY: The kernel writes at most what the command says, to structures of plain numbers.
    checked(unsafe { libc::ioctl(file.as_raw_fd(), command.into(), argument) } as isize).map(drop)
}

pub(crate) fn ioctl_with_null(file: &File, command: u32) -> io::Result<()> {
    call::<()>(file, command, None)
}

/// Fails with the error's number and the module's reason.
pub(crate) fn start(file: &File, words: impl AsRef<[u8]>) -> Result<(), (i32, String)> {
    let mut start = Start {
        config: [0; 4096],
        error: [0; 256],
    };
    start.config[..words.as_ref().len()].copy_from_slice(words.as_ref());
    call(file, ioctl::START, Some(&mut start)).map_err(|error| {
        let reason = CStr::from_bytes_until_nul(&start.error)
            .unwrap()
            .to_string_lossy();
        (error.raw_os_error().unwrap(), reason.into())
    })
}

pub(crate) fn stop(file: &File) -> io::Result<()> {
    ioctl_with_null(file, ioctl::STOP)
}

pub(crate) fn status(file: &File) -> io::Result<Status> {
    let mut status = Status::default();
    call(file, ioctl::STATUS, Some(&mut status)).map(|()| status)
}

/// Reads `claimed` bytes into a buffer of which only the first `usable` can be written.
pub(crate) fn read_faulting(file: &File, usable: usize, claimed: usize) -> io::Result<Vec<u8>> {
    const PAGES: usize = 1 << 16;
    assert!(usable <= PAGES);
    let (size, flags) = (PAGES + claimed, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: All accesses are to a new mapping, and ours only to the part that was made usable.
    unsafe {
        let map = libc::mmap(null_mut(), size, libc::PROT_NONE, flags, -1, 0);
        assert_eq!(
            libc::mprotect(map, PAGES, libc::PROT_READ | libc::PROT_WRITE),
            0
        );
        let buffer = map.byte_add(PAGES - usable);
        let bytes = checked(libc::read(file.as_raw_fd(), buffer, claimed)).map(|count| {
            assert!(count <= usable);
            std::slice::from_raw_parts(buffer.cast(), count).to_vec()
        });
        libc::munmap(map, size);
        bytes
    }
}
