// SPDX-License-Identifier: MIT OR Apache-2.0

//! Detects when a file on a memory-backed file system must stop growing.
//!
//! Such a file's pages cannot be reclaimed, so the OOM killer can run before a write fails.

mod pool;

use std::{fmt, fs::File};

use crate::progress::size;
use pool::{Pool, Usage};

const TMPFS_MAGIC: u32 = 0x0102_1994;
const RAMFS_MAGIC: u32 = 0x8584_58f6;
/// `MemAvailable` counts caches that cannot all be reclaimed: the OOM killer has run with 6 MB of it.
const MIN_RESERVE: u64 = 8 << 20;
/// The file size at the first check, so that a short recording works however low memory is.
const FIRST_CHECK_SIZE: u64 = 128 << 10;
/// The bounds of a file's growth between checks. Each check costs as much as dozens of samples.
const MIN_CHECK_STEP: u64 = 32 << 10;
const MAX_CHECK_STEP: u64 = 1 << 20;

/// Memory is too low for a memory-backed file to grow.
#[derive(Debug, thiserror::Error)]
pub(crate) struct LowMemory {
    pool_name: String,
    available: u64,
}

impl fmt::Display for LowMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pool_name, available) = (&self.pool_name, size(self.available));
        write!(
            formatter,
            "its file system is in RAM, and {pool_name} has only {available} of memory available"
        )
    }
}

/// Watches the memory that one file's pages are charged to.
#[derive(Debug)]
pub(crate) struct MemoryMonitor {
    /// Each with the number of bytes that must stay available in it.
    pools: Vec<(Pool, u64)>,
    next_check_size: u64,
}

impl MemoryMonitor {
    /// Returns `None` unless `file` is a regular file on tmpfs or ramfs.
    pub(crate) fn for_file(file: &File) -> Option<Self> {
        let magic = rustix::fs::fstatfs(file).ok()?.f_type as u32;
        if ![TMPFS_MAGIC, RAMFS_MAGIC].contains(&magic) || !file.metadata().ok()?.is_file() {
            return None;
        }
        let pools = Pool::find_all().into_iter().filter_map(|pool| {
            let reserve = compute_reserve(pool.read_usage()?);
            Some((pool, reserve))
        });
        Some(Self {
            pools: pools.collect(),
            next_check_size: FIRST_CHECK_SIZE,
        })
    }

    /// Fails if the file, now of `file_size` bytes, must not grow further.
    pub(crate) fn check(&mut self, file_size: u64) -> Result<(), LowMemory> {
        if file_size < self.next_check_size {
            return Ok(());
        }
        let mut step = MAX_CHECK_STEP;
        for (pool, reserve) in &self.pools {
            let Some(Usage { available, .. }) = pool.read_usage() else {
                continue;
            };
            if available < *reserve {
                let pool_name = pool.get_name();
                return Err(LowMemory {
                    pool_name,
                    available,
                });
            }
            step = step.min((available - reserve) / 4);
        }
        self.next_check_size = file_size + step.max(MIN_CHECK_STEP);
        Ok(())
    }
}

/// A tenth of the pool, or half of what was available at the start if that is less.
fn compute_reserve(initial: Usage) -> u64 {
    let minimum = MIN_RESERVE.min(initial.total / 4);
    (initial.total / 10).min(initial.available / 2).max(minimum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserve_follows_total_and_available_memory() {
        for (total_mib, available_mib, expected_mib) in
            [(1000, 800, 100), (1000, 60, 30), (120, 7, 8), (16, 15, 4)]
        {
            let (total, available) = (total_mib << 20, available_mib << 20);
            assert_eq!(
                compute_reserve(Usage { total, available }),
                expected_mib << 20
            );
        }
    }
}
