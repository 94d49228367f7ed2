// SPDX-License-Identifier: MIT OR Apache-2.0

//! What tells one file, process or kind of address from another.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rprof_wire::description::File;

/// A place in a file as it lies on the board's disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An address as the linker gave it, and as symbols and DWARF use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddress(pub u64);

/// What the board said of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    /// Its GNU build ID, else the content hash in Go's note, or nothing.
    pub build_id: Vec<u8>,
    /// Its size in bytes.
    pub size: u64,
    /// Its path, as `/proc/PID/maps` prints it.
    pub path: Vec<u8>,
}

impl Identity {
    /// The path, without the mark of a deleted file.
    pub fn path(&self) -> &[u8] {
        self.path.strip_suffix(b" (deleted)").unwrap_or(&self.path)
    }

    /// The last part of the path.
    pub fn name(&self) -> &[u8] {
        let mut parts = self.path().rsplit(|&byte| byte == b'/');
        parts.next().unwrap_or_default()
    }

    /// The same for all paths that lead to one file.
    pub(crate) fn key(&self) -> Self {
        let mut key = self.clone();
        key.path = match self.build_id[..] {
            [] => self.path().into(),
            _ => Vec::new(),
        };
        key
    }
}

impl From<&File<'_>> for Identity {
    fn from(file: &File<'_>) -> Self {
        Self {
            build_id: file.build_id.into(),
            size: file.size,
            path: file.path.into(),
        }
    }
}

/// One process in one session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process {
    /// The session that saw it.
    pub session: u32,
    /// Its id in the initial namespace.
    pub pid: u32,
    /// Its id in its own namespace, which names its JIT map.
    pub inner_pid: u32,
    /// When it started.
    pub start: u64,
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
