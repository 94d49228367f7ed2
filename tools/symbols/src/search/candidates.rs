// SPDX-License-Identifier: MIT OR Apache-2.0

//! Judges the files that a search comes upon, and remembers why it turned them down.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Found;
use crate::Missing;
use crate::elf::{Damage, Elf};

/// One search for one file.
#[derive(Default)]
pub(crate) struct Search {
    pub found: Found,
    /// The first file that was turned down where the user would expect it to be used.
    pub refused: Option<Missing>,
    /// The first file that was turned down, and that only happens to have the same name.
    pub namesake: Option<Missing>,
}

impl Search {
    /// Takes what fits from `paths`, and draws no more of them once nothing is lacking.
    pub(super) fn try_paths(
        &mut self,
        mut paths: impl Iterator<Item = PathBuf>,
        is_expected: bool,
        check: impl Fn(&Elf) -> Result<(), Missing>,
    ) {
        while let Some(path) = (!self.found.is_complete()).then(|| paths.next()).flatten() {
            if let Some(file) = self.open(&path, is_expected, &check) {
                self.found.offer(file);
            }
        }
    }

    pub(super) fn open(
        &mut self,
        path: &Path,
        is_expected: bool,
        check: impl Fn(&Elf) -> Result<(), Missing>,
    ) -> Option<Arc<Elf>> {
        let problem = match Elf::open(path) {
            Ok(file) => match check(&file) {
                Ok(()) => return Some(file.into()),
                Err(problem) => problem,
            },
            Err(Damage::Io(error)) if error.kind() == std::io::ErrorKind::NotFound => return None,
            Err(Damage::Io(_) | Damage::Foreign) if !is_expected => return None,
            Err(damage) => Missing::damaged(path, damage),
        };
        let first = if is_expected {
            &mut self.refused
        } else {
            &mut self.namesake
        };
        first.get_or_insert(problem);
        None
    }
}

pub(super) fn check_build_id(file: &Elf, wanted: &[u8]) -> Result<(), Missing> {
    match (&file.headers.build_id[..], &file.headers.damage) {
        ([], Some(damage)) => Err(Missing::damaged(&file.path, damage)),
        ([], None) => compare(file, "build ID", "none".into(), hex::encode(wanted)),
        (found, _) => compare(file, "build ID", hex::encode(found), hex::encode(wanted)),
    }
}

pub(super) fn check_size(file: &Elf, wanted: u64) -> Result<(), Missing> {
    compare(file, "size", file.size(), wanted)
}

pub(super) fn compare<T: Eq + ToString>(
    file: &Elf,
    what: &'static str,
    found: T,
    wanted: T,
) -> Result<(), Missing> {
    if found == wanted {
        return Ok(());
    }
    Err(Missing::Mismatch {
        path: file.path.clone(),
        what,
        found: found.to_string(),
        wanted: wanted.to_string(),
    })
}
