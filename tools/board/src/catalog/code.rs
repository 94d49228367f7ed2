// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds a file that was mapped as code, though it be deleted or in a container.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::PathBuf;

use memchr::memmem;
use rprof_wire::description;

use super::{Refusal, open::Found};

const DELETED: &[u8] = b" (deleted)";
/// Linkers put the build ID at the start of a file, right after its headers.
const HEAD_SIZE: u64 = 64 << 10;

/// A file as it was described.
pub(super) struct Code {
    path: Box<[u8]>,
    build_id: Box<[u8]>,
    size: u64,
}

impl From<&description::File<'_>> for Code {
    fn from(file: &description::File<'_>) -> Self {
        Self {
            path: without_deleted(file.path).into(),
            build_id: file.build_id.into(),
            size: file.size,
        }
    }
}

impl Code {
    pub(super) fn open(&self) -> Result<File, Refusal> {
        let here = || self.under("/".into());
        let mapped = || processes().find_map(|process| self.mapped_by(process));
        let contained = || processes().find_map(|process| self.under(process.join("root")));
        // Without a build ID, only a mapping tells the file from another of its path and size.
        let found = match self.build_id.is_empty() {
            true => mapped().or_else(here),
            false => here().or_else(mapped),
        };
        found.or_else(contained).ok_or(Refusal::Gone)
    }

    /// A path from the kernel holds no links, so one that does now was tampered with.
    fn under(&self, root: PathBuf) -> Option<File> {
        let root = Found::at(root).ok()?;
        self.check(&root.resolve_without_links(&*self.path).ok()?)
    }

    fn mapped_by(&self, process: PathBuf) -> Option<File> {
        let maps = fs::read(process.join("maps")).ok()?;
        let mut lines = maps.split(|&byte| byte == b'\n');
        lines.find_map(|line| {
            let mut fields = line.split(|&byte| byte == b' ');
            let (range, permissions) = (fields.next()?, fields.next()?);
            if !permissions.contains(&b'x') || !without_deleted(line).ends_with(&self.path) {
                return None;
            }
            // `maps` pads addresses with zeros, and `map_files` does not.
            let (start, end) = std::str::from_utf8(range).ok()?.split_once('-')?;
            let [start, end] = [start, end].map(|address| address.trim_start_matches('0'));
            self.check(&Found::at(process.join(format!("map_files/{start}-{end}"))).ok()?)
        })
    }

    /// Opens `found` if it looks like this file. The host has the last word, as it parses ELF.
    fn check(&self, found: &Found) -> Option<File> {
        let metadata = found.metadata().ok()?;
        if !metadata.is_file() || metadata.len() != self.size {
            return None;
        }
        let (mut file, mut head) = (found.open().ok()?, Vec::new());
        (&file).take(HEAD_SIZE).read_to_end(&mut head).ok()?;
        file.rewind().ok()?;
        let has_build_id = memmem::find(&head, &self.build_id).is_some();
        (head.starts_with(b"\x7fELF") && has_build_id).then_some(file)
    }
}

fn without_deleted(path: &[u8]) -> &[u8] {
    path.strip_suffix(DELETED).unwrap_or(path)
}

fn processes() -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit())
        .map(|entry| entry.path())
}
