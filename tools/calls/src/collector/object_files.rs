// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the canonical path and the size of each object file, of which the program knows only the
//! dynamic loader's name.

use core::fmt::Write;

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{self, CWD, Mode, OFlags};

use crate::buffer::Buffer;
use crate::code::{InlineBytes, ObjectFile, RANGE_BITS};
use crate::file::Path;
use crate::output::Destination;
use crate::shared::get_header;
use crate::wire::description::{File, MAX_STRING};

struct ResolvedFile {
    id: u64,
    object: &'static ObjectFile,
    path: InlineBytes<MAX_STRING>,
    /// Zero if the file was not found.
    size: u64,
    /// Whether the recording that is being encoded refers to it.
    is_referenced: bool,
}

/// Resolves each file once, since it may be replaced later.
pub(super) struct FileResolver {
    destination: &'static Destination,
    files: Buffer<ResolvedFile>,
}

impl FileResolver {
    pub(super) fn new(destination: &'static Destination) -> Self {
        let files = Buffer::new();
        Self { destination, files }
    }

    /// Returns the files that `addresses` are in, unless there is no memory. New ones are looked up
    /// as the process `procfs_pid` sees them.
    pub(super) fn resolve(
        &mut self,
        addresses: impl Iterator<Item = u64>,
        procfs_pid: Option<i32>,
    ) -> Option<impl Iterator<Item = File<'_>>> {
        self.files
            .iter_mut()
            .for_each(|file| file.is_referenced = false);
        for id in addresses
            .map(|address| address >> RANGE_BITS)
            .filter(|&id| id != 0)
        {
            if let Ok(index) = self.files.binary_search_by_key(&id, |file| file.id) {
                self.files[index].is_referenced = true;
            } else if let Some(object) = get_header()
                .object_files
                .iter()
                .find(|object| object.id == id)
            {
                self.files.push(self.resolve_file(object, procfs_pid))?;
                self.files.sort_unstable_by_key(|file| file.id);
            }
        }
        let files = self.files.iter().filter(|file| file.is_referenced);
        Some(files.map(|file| File {
            id: file.id,
            size: file.size,
            build_id: file.object.build_id.as_bytes(),
            path: file.path.as_bytes(),
        }))
    }

    fn resolve_file(&self, object: &'static ObjectFile, procfs_pid: Option<i32>) -> ResolvedFile {
        let name = object.name.as_bytes();
        let mut buffer = [0; libc::PATH_MAX as usize];
        let found = self.open_file(name, procfs_pid).and_then(|file| {
            let mut link = Path::EMPTY;
            write!(link, "/proc/self/fd/{}", file.as_raw_fd()).ok()?;
            let length = fs::readlinkat_raw(CWD, link.get().ok()?, &mut buffer).ok()?;
            Some((&buffer[..length], fs::fstat(file).ok()?.st_size as u64))
        });
        let (path, size) = found.unwrap_or((name, 0));
        ResolvedFile {
            id: object.id,
            object,
            path: InlineBytes::new(path),
            size,
            is_referenced: true,
        }
    }

    /// Opens `name` from the process's current root or working directory, or else its initial one.
    fn open_file(&self, name: &[u8], procfs_pid: Option<i32>) -> Option<OwnedFd> {
        let open_with_prefix = |mut path: Path| {
            path.push(name);
            fs::open(path.get().ok()?, OFlags::PATH, Mode::empty()).ok()
        };
        let is_absolute = name.starts_with(b"/");
        let mut initial_prefix = Path::EMPTY;
        if name.is_empty() {
            // The collector runs the same executable.
            initial_prefix.push(b"/proc/self/exe");
            return open_with_prefix(initial_prefix);
        } else if !is_absolute {
            initial_prefix.push(self.destination.directory.bytes());
        }
        let current = procfs_pid.and_then(|pid| {
            let mut prefix = Path::EMPTY;
            let link_name = if is_absolute { "root" } else { "cwd" };
            write!(prefix, "/proc/{pid}/{link_name}/").ok()?;
            open_with_prefix(prefix)
        });
        current.or_else(|| open_with_prefix(initial_prefix))
    }
}
