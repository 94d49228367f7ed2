// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps files from boards and servers, under names made from their build IDs and nothing else.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::candidates::check_build_id;
use crate::elf::Elf;
use crate::problem::Warnings;
use crate::{Identity, Missing, Warning};

/// Holds an empty file for each URL that answered 404.
const MISS_DIRECTORY: &str = "rprof-misses";
/// The default of elfutils' `cache_miss_s`.
const MISS_LIFETIME: Duration = Duration::from_secs(600);
/// Holds files that are being received, and those that a process left when it exited.
const PARTIAL_DIRECTORY: &str = "rprof-partial";
const PARTIAL_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The two files that a build may have, as debuginfod calls them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Executable,
    Debuginfo,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Executable => "executable",
            Self::Debuginfo => "debuginfo",
        }
    }
}

pub(super) struct Cache {
    folder: Option<PathBuf>,
    /// For this run alone. In the folder, a file with no build ID could pass for its next build.
    held: HashMap<Identity, Arc<Elf>>,
    warnings: Warnings,
}

impl Cache {
    pub(super) fn new(folder: Option<PathBuf>, warnings: Warnings) -> Self {
        Self {
            folder,
            held: HashMap::new(),
            warnings,
        }
    }

    pub(super) fn path(&self, build_id: &[u8], kind: Kind) -> Option<PathBuf> {
        let folder = self.folder.as_ref().filter(|_| !build_id.is_empty())?;
        Some(folder.join(hex::encode(build_id)).join(kind.name()))
    }

    pub(super) fn get_directory(&self) -> Option<PathBuf> {
        self.folder.clone()
    }

    /// Whether `url`, which has no credentials, answered 404 within [`MISS_LIFETIME`].
    pub(super) fn has_recent_miss(&self, build_id: &[u8], url: &str) -> bool {
        self.get_miss_path(build_id, url)
            .is_some_and(|path| is_newer_than(&path, MISS_LIFETIME))
    }

    pub(super) fn record_miss(&self, build_id: &[u8], url: &str) {
        if let Some(path) = self.get_miss_path(build_id, url) {
            let directory = path.with_file_name("");
            self.warn(
                prepare_directory(&directory, MISS_LIFETIME).and_then(|()| fs::write(path, "")),
            );
        }
    }

    /// There is a directory for each first byte of a build ID, so that pruning one is quick.
    fn get_miss_path(&self, build_id: &[u8], url: &str) -> Option<PathBuf> {
        let (first, rest) = build_id.split_first()?;
        let checksum = crc32fast::hash(url.as_bytes());
        let name = format!("{first:02x}/{}-{checksum:08x}", hex::encode(rest));
        Some(self.folder.as_ref()?.join(MISS_DIRECTORY).join(name))
    }

    /// Takes in a file from `origin`, and keeps it for later runs if it is whole and the right one.
    pub(super) fn receive(
        &self,
        build_id: &[u8],
        kind: Kind,
        origin: &Path,
        bytes: &mut dyn Read,
    ) -> io::Result<Result<Elf, Missing>> {
        let spool = self.folder.as_ref().and_then(|folder| {
            let directory = folder.join(PARTIAL_DIRECTORY);
            let prepared = prepare_directory(&directory, PARTIAL_LIFETIME);
            self.warn(prepared.and_then(|()| NamedTempFile::new_in(directory)))
        });
        let place = spool.as_ref().and(self.path(build_id, kind));
        let mut spool = spool.map_or_else(NamedTempFile::new, Ok)?;
        io::copy(bytes, &mut spool)?;
        let file = Elf::open(spool.path()).map_err(|damage| Missing::damaged(origin, damage));
        let file = file.and_then(|mut file| {
            file.path = origin.into();
            check_build_id(&file, build_id).map(|()| file)
        });
        if let Some(place) =
            place.filter(|_| file.as_ref().is_ok_and(|it| it.headers.damage.is_none()))
        {
            let made = fs::create_dir_all(place.with_file_name(""));
            self.warn(made.and_then(|()| Ok(spool.persist(place)?)));
        }
        Ok(file)
    }

    fn warn<T>(&self, result: io::Result<T>) -> Option<T> {
        let warn = |error: io::Error| {
            let (path, cause) = (self.folder.clone().unwrap_or_default(), error.to_string());
            self.warnings.add(Warning::Cache { path, cause });
        };
        result.map_err(warn).ok()
    }

    pub(super) fn hold(&mut self, identity: &Identity, file: Elf) {
        self.held.insert(identity.key(), file.into());
    }

    pub(super) fn in_memory(&self, identity: &Identity) -> Option<Arc<Elf>> {
        self.held.get(&identity.key()).cloned()
    }
}

/// Creates `directory`, and removes its files that were last written over `lifetime` ago.
fn prepare_directory(directory: &Path, lifetime: Duration) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if !is_newer_than(&path, lifetime) {
            // Another process may have removed it.
            fs::remove_file(path).ok();
        }
    }
    Ok(())
}

fn is_newer_than(path: &Path, max_age: Duration) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().unwrap_or_default() < max_age)
}
