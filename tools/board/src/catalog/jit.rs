// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the `/tmp/perf-PID.map` in which a process names the code that it generates.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use rprof_wire::description::Thread;
use rustix::io::Errno;

use super::{Refusal, open::Found};

/// A process, as it was described.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub(super) pid: u32,
    pub(super) start: u64,
    inner_pid: u32,
}

impl From<&Thread<'_>> for Owner {
    fn from(thread: &Thread<'_>) -> Self {
        Self {
            pid: thread.pid,
            start: thread.process_start,
            inner_pid: thread.inner_pid,
        }
    }
}

/// Where a process's map would be, and whose. Learnt while it lives, as the map outlives it.
pub(super) struct JitMap {
    folder: Found,
    inner_pid: u32,
    user: u32,
}

impl JitMap {
    pub(super) fn locate(owner: Owner) -> Option<Self> {
        let Owner { pid, inner_pid, .. } = owner;
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let last_number = |name: &str| {
            let values = status.lines().find_map(|line| line.strip_prefix(name))?;
            values.split_whitespace().next_back()?.parse::<u32>().ok()
        };
        // They differ if this `/proc` is not of the initial namespace. A lean kernel has no line.
        if last_number("NStgid:").unwrap_or(pid) != inner_pid {
            return None;
        }
        let root = Found::at(format!("/proc/{pid}/root")).ok()?;
        Some(Self {
            folder: root.resolve("/tmp").ok()?,
            inner_pid,
            // The last of the four is the one that its files get.
            user: last_number("Uid:")?,
        })
    }

    pub(super) fn open(&self) -> Result<Option<File>, Refusal> {
        let name = format!("perf-{}.map", self.inner_pid);
        let found = match self.folder.resolve_without_links(name) {
            Ok(found) => found,
            Err(error) => {
                return match Errno::from_io_error(&error) {
                    Some(Errno::NOENT) => Ok(None),
                    Some(Errno::LOOP) => Err(Refusal::NotRegular),
                    _ => Err(error.into()),
                };
            }
        };
        let metadata = found.metadata()?;
        if !metadata.is_file() || metadata.nlink() > 1 {
            return Err(Refusal::NotRegular);
        }
        if metadata.uid() != self.user {
            return Err(Refusal::NotOwned);
        }
        Ok(Some(found.open()?))
    }
}
