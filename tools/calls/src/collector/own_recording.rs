// SPDX-License-Identifier: MIT OR Apache-2.0

//! Chooses, locks and replaces the file that is a process's own recording.

use core::fmt::Write;
use core::time::Duration;

use rustix::fs;
use rustix::io::Errno;
use rustix::thread::Timespec;

use super::object_files::FileResolver;
use super::procfs::ProcessDirectory;
use super::recording::Snapshot;
use crate::clock;
use crate::file::{self, FileLock, LockConflict, Path, WriteOptions};
use crate::output::Destination;

/// The time that another collector gets to finish the recording of a program that has ended.
const UNLOCK_TIMEOUT: Duration = Duration::from_secs(2);
const LOCK_RETRY_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 2_000_000,
};

pub(super) struct OwnRecording {
    /// Empty until the first write.
    path: Path,
    lock: Option<FileLock>,
    /// The sum of all calls and ticks in the file, once it has been written.
    saved_sum: Option<u64>,
    pub(super) has_reported_error: bool,
}

fn sum_counts(snapshot: &Snapshot) -> u64 {
    let counts = snapshot
        .rows
        .arcs
        .iter()
        .flat_map(|arc| [arc.calls, arc.own]);
    counts.fold(snapshot.uncounted_calls, u64::wrapping_add)
}

impl OwnRecording {
    pub(super) fn new() -> Self {
        Self {
            path: Path::EMPTY,
            lock: None,
            saved_sum: None,
            has_reported_error: false,
        }
    }

    pub(super) fn get_path(&self) -> &[u8] {
        self.path.bytes()
    }

    /// Whether `snapshot` has to be written. Without calls, that needs `allows_empty`.
    pub(super) fn is_outdated(&self, snapshot: &Snapshot, allows_empty: bool) -> bool {
        let sum = sum_counts(snapshot);
        match self.saved_sum {
            Some(saved_sum) => sum != saved_sum || snapshot.is_exiting,
            None => sum > 0 || allows_empty,
        }
    }

    /// Replaces the file with `snapshot`. If the process is not `is_alive`, a later program may have
    /// taken the file, which is then left alone.
    pub(super) fn write(
        &mut self,
        snapshot: &mut Snapshot,
        is_alive: bool,
        destination: &Destination,
        files: &mut FileResolver,
    ) -> Result<(), Errno> {
        if destination.is_forbidden {
            return Err(Errno::PERM);
        }
        let pid = snapshot.process.pid;
        let is_first_write = self.path.is_empty();
        if is_first_write {
            self.choose_path(destination, pid, snapshot.process.is_forked());
        }
        if self.lock.is_none() {
            let mut result = self.acquire_lock(destination, pid, is_alive)?;
            // The program may have been started by another that is being counted.
            if is_first_write
                && result
                    .as_ref()
                    .is_err_and(|conflict| conflict.owner_pid != Some(pid))
            {
                self.add_pid_to_path(pid);
                result = self.acquire_lock(destination, pid, is_alive)?;
            }
            let is_superseded = result.is_err()
                || (is_first_write && self.is_newer_than(snapshot.process.realtime_start));
            if is_superseded && !is_alive {
                return Ok(());
            }
            self.lock = result.ok().flatten();
        }
        let bytes = snapshot.encode(files).ok_or(Errno::NOMEM)?;
        if let Some(lock) =
            file::write(self.path.get()?, &bytes, self.get_options(destination, pid))?
        {
            self.lock = Some(lock);
        }
        self.saved_sum = Some(sum_counts(snapshot));
        Ok(())
    }

    /// Lets the next program take the file.
    pub(super) fn unlock(&mut self) {
        self.lock = None;
    }

    fn choose_path(&mut self, destination: &Destination, pid: i32, is_forked: bool) {
        if destination.get_path().is_empty() {
            self.path.push(destination.directory.bytes());
            _ = write!(self.path, "rprof-calls.{pid}.rprof");
        } else {
            self.path.push(destination.get_path());
            if is_forked {
                self.add_pid_to_path(pid);
            }
        }
    }

    fn add_pid_to_path(&mut self, pid: i32) {
        let extension = self.path.take_suffix(".rprof");
        _ = write!(self.path, ".{pid}{extension}");
    }

    fn get_options(&self, destination: &Destination, pid: i32) -> WriteOptions {
        WriteOptions {
            // A link that appeared later may be the work of a program that has dropped privileges.
            follows_symlink: destination.is_symlink && self.get_path() == destination.get_path(),
            owner_pid: Some(pid),
        }
    }

    /// Locks the file. It waits for the collector of a program that has ended, or that the live
    /// process `pid` has replaced by `exec`.
    fn acquire_lock(
        &self,
        destination: &Destination,
        pid: i32,
        is_alive: bool,
    ) -> Result<Result<Option<FileLock>, LockConflict>, Errno> {
        let is_running =
            |pid| ProcessDirectory::open(pid).is_some_and(|directory| directory.is_running());
        let is_temporary = |conflict: &LockConflict| match conflict.owner_pid {
            Some(owner_pid) if owner_pid == pid => is_alive,
            Some(owner_pid) => !is_running(owner_pid),
            None => true,
        };
        let deadline = clock::get_monotonic_time() + UNLOCK_TIMEOUT;
        loop {
            let result = FileLock::acquire(self.path.get()?, self.get_options(destination, pid));
            if !result.as_ref().is_err_and(is_temporary) || clock::get_monotonic_time() > deadline {
                return Ok(result);
            }
            _ = rustix::thread::nanosleep(&LOCK_RETRY_INTERVAL);
        }
    }

    /// Whether the file has contents that were written after `realtime`, in nanoseconds.
    fn is_newer_than(&self, realtime: u64) -> bool {
        self.path.get().and_then(fs::stat).is_ok_and(|status| {
            let modified = Duration::new(status.st_mtime as u64, status.st_mtime_nsec as u32);
            status.st_size > 0 && modified > Duration::from_nanos(realtime)
        })
    }
}
