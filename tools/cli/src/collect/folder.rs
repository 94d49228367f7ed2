// SPDX-License-Identifier: MIT OR Apache-2.0

//! A folder of `BOARD/TIME.EXTENSION` files that stays within a size, by removing the oldest.
//!
//! It counts and removes only files that are named as it names them, and outlasts a restart.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::ops::Bound::{Excluded, Unbounded};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{ffi::OsString, fmt};

use anyhow::{Context, Result, bail};

/// What even the smallest file takes of a disk.
const BLOCK: u64 = 4096;
/// Starts the name of a file that is not whole yet.
const PARTIAL: &str = ".rprof-partial-";

/// A file: its name, which sorts by time, and its board.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry(String, pub(super) OsString);

#[derive(Default)]
struct State {
    /// The size of each file that has not been lent.
    waiting: BTreeMap<Entry, u64>,
    lent: BTreeMap<Entry, u64>,
    bytes: u64,
    /// Files are lent in turn, so that one that always comes back holds up no other.
    last_lent: Entry,
    closed: Option<Instant>,
}

pub(super) struct Folder {
    path: PathBuf,
    extension: &'static str,
    limit: u64,
    state: Mutex<State>,
    filled: Condvar,
    closing: Condvar,
    _lock: File,
}

impl Folder {
    /// Makes the folder or takes over what it holds, unless another collector has it.
    pub(super) fn open(path: &Path, extension: &'static str, limit: u64) -> Result<Self> {
        let unusable = || format!("cannot use the folder {}", path.display());
        let lock = make_folder(path).and_then(|()| File::open(path));
        let lock = lock.with_context(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another collector is using {}", path.display()),
            outcome => outcome.with_context(unusable)?,
        }
        tempfile::tempfile_in(path).with_context(unusable)?;
        let folder = Self {
            path: path.into(),
            extension,
            limit,
            state: Mutex::default(),
            filled: Condvar::new(),
            closing: Condvar::new(),
            _lock: lock,
        };
        folder.survey().with_context(unusable)?;
        Ok(folder)
    }

    fn survey(&self) -> io::Result<()> {
        let shape = |name: &str| name.replace(|it: char| it.is_ascii_digit(), "0");
        let (ours, mut state) = (shape(&self.name(UNIX_EPOCH)), self.lock());
        for board in fs::read_dir(&self.path)? {
            let board = board?;
            // Such as lost+found, or a file.
            let Ok(files) = fs::read_dir(board.path()) else {
                continue;
            };
            for file in files {
                let file = file?;
                let name = file.file_name().to_string_lossy().into_owned();
                if name.starts_with(PARTIAL) {
                    fs::remove_file(file.path())?;
                } else if shape(&name) == ours {
                    let size = file.metadata()?.len().next_multiple_of(BLOCK);
                    state.bytes += size;
                    state.waiting.insert(Entry(name, board.file_name()), size);
                }
            }
        }
        Ok(())
    }

    /// Adds a file, which appears whole. Returns how many were removed to make room.
    pub(super) fn add(&self, board: &str, time: SystemTime, bytes: &[u8]) -> io::Result<u64> {
        let size = (bytes.len() as u64).next_multiple_of(BLOCK);
        if size > self.limit {
            return Err(io::Error::other("one file is larger than --keep"));
        }
        let (mut state, mut removed) = (self.lock(), 0);
        while state.bytes + size > self.limit {
            let Some((oldest, size)) = state.waiting.pop_first() else {
                return Err(io::Error::other("it is full: raise --keep"));
            };
            self.remove(&mut state, &oldest, size);
            removed += 1;
        }

        let (entry, folder) = (Entry(self.name(time), board.into()), self.path.join(board));
        make_folder(&folder)?;
        let mut file = tempfile::Builder::new()
            .prefix(PARTIAL)
            .tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist_noclobber(self.path_of(&entry))?;
        state.bytes += size;
        state.waiting.insert(entry, size);
        self.filled.notify_one();
        Ok(removed)
    }

    /// Waits for a file, and keeps it from others until [`Folder::settle`]. There is none once the
    /// folder is closed and either empty, or has been closed for `grace`.
    pub(super) fn lend(&self, grace: Duration) -> Option<Entry> {
        let is_idle = |state: &mut State| state.waiting.is_empty() && state.closed.is_none();
        let mut state = self.filled.wait_while(self.lock(), is_idle).ok()?;
        if state.closed.is_some_and(|closed| closed.elapsed() > grace) {
            return None;
        }
        let later = state.waiting.range((Excluded(&state.last_lent), Unbounded));
        let (entry, &size) = later.chain(&state.waiting).next()?;
        let entry = entry.clone();
        state.waiting.remove(&entry);
        state.lent.insert(entry.clone(), size);
        state.last_lent = entry.clone();
        Some(entry)
    }

    /// Takes back a file that was lent, and removes it if it is done with.
    pub(super) fn settle(&self, entry: Entry, is_done: bool) {
        let mut state = self.lock();
        let size = state.lent.remove(&entry).expect("it was lent");
        match is_done {
            true => self.remove(&mut state, &entry, size),
            false => drop(state.waiting.insert(entry, size)),
        }
    }

    /// Says that nothing more will be added.
    pub(super) fn close(&self) {
        self.lock().closed = Some(Instant::now());
        self.filled.notify_all();
        self.closing.notify_all();
    }

    /// Waits for `time`, or less if the folder is closed. Returns whether it is.
    pub(super) fn wait_for_close(&self, time: Duration) -> bool {
        let is_open = |state: &mut State| state.closed.is_none();
        let waited = self.closing.wait_timeout_while(self.lock(), time, is_open);
        waited.is_ok_and(|(state, _)| state.closed.is_some())
    }

    /// How many files it holds.
    pub(super) fn count(&self) -> u64 {
        self.lock().waiting.len() as u64
    }

    pub(super) fn path_of(&self, entry: &Entry) -> PathBuf {
        self.path.join(&entry.1).join(&entry.0)
    }

    /// `20270104T184547.123Z.rprof`.
    fn name(&self, time: SystemTime) -> String {
        let time = humantime::format_rfc3339_millis(time).to_string();
        format!("{}.{}", time.replace(['-', ':'], ""), self.extension)
    }

    fn remove(&self, state: &mut State, entry: &Entry, size: u64) {
        // Someone may have taken it away, which is as good.
        fs::remove_file(self.path_of(entry)).ok();
        state.bytes -= size;
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics with the lock")
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

/// Profiles say much of a product, so only their owner sees them.
fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
