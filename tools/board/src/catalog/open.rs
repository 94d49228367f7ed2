// SPDX-License-Identifier: MIT OR Apache-2.0

//! Opens, as root, paths that other users control, without being led astray.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::path::Arg;

/// A file that has been found but not opened: opening a FIFO blocks, and opening a device acts.
pub(super) struct Found(File);

impl Found {
    /// Finds one of the kernel's links in `/proc`, and what it leads to.
    pub(super) fn at(path: impl Arg) -> io::Result<Self> {
        Self::find(CWD, path, ResolveFlags::empty())
    }

    /// Finds `path` as a process would whose root this is.
    pub(super) fn resolve(&self, path: impl Arg) -> io::Result<Self> {
        let flags = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        Self::find(&self.0, path, flags)
    }

    /// As [`Found::resolve`], but fails if any part of `path` is a link.
    pub(super) fn resolve_without_links(&self, path: impl Arg) -> io::Result<Self> {
        let flags = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        Self::find(&self.0, path, flags)
    }

    fn find(start: impl AsFd, path: impl Arg, resolve: ResolveFlags) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let found = openat2(start, path, flags, Mode::empty(), resolve)?;
        Ok(Self(found.into()))
    }

    pub(super) fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    /// Opens the very file that was found, whatever its path leads to by now.
    pub(super) fn open(&self) -> io::Result<File> {
        File::open(format!("/proc/self/fd/{}", self.0.as_raw_fd()))
    }
}
