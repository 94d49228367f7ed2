// SPDX-License-Identifier: GPL-2.0

//! A process and its descendants, which stay its own even when they are orphaned.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::prelude::*;

use crate::platform::{Slice, slice};
use crate::sys::forks::{self, Observer};

/// A bit for each process id. An id keeps its bit until a new process gets the id.
pub(super) struct Family(Slice<AtomicU64>);

impl Family {
    /// A family of one. Context: may sleep.
    pub(super) fn new(founder: u32) -> Result<Self> {
        let ids = forks::pid_limit();
        let family = Self(slice(ids.div_ceil(u64::BITS) as usize, |_| {
            Ok(AtomicU64::new(0))
        })?);
        family.adopt(founder);
        Ok(family)
    }

    /// Whether `pid` is one of the family. Context: any.
    #[inline(always)]
    pub(super) fn contains(&self, pid: u32) -> bool {
        self.bit(pid)
            .is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
    }

    fn adopt(&self, pid: u32) {
        if let Some((word, bit)) = self.bit(pid) {
            word.fetch_or(bit, Relaxed);
        }
    }

    #[inline(always)]
    fn bit(&self, pid: u32) -> Option<(&AtomicU64, u64)> {
        Some((
            self.0.get((pid / u64::BITS) as usize)?,
            1 << (pid % u64::BITS),
        ))
    }
}

impl Observer for Family {
    fn exists(&self, parent: u32, child: u32) {
        if self.contains(parent) {
            self.adopt(child);
        }
    }

    fn forked(&self, parent: u32, child: u32) {
        if let Some((word, bit)) = self.bit(child) {
            word.fetch_and(!bit, Relaxed);
        }
        self.exists(parent, child);
    }
}
