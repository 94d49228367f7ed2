// SPDX-License-Identifier: GPL-2.0

//! The slab caches that one snapshot has met.

use kernel::prelude::*;

use crate::capture::{mix, regions::DETAILS};
use crate::platform::{Array, array};
use crate::sys::slab_names::{Name, SlabNames};
use crate::wire::bytes::until_nul;
use crate::wire::maps::Cache;

/// The index for slabs whose cache could not be read, or found no room.
const UNKNOWN: usize = 0;
/// The index for allocations too large for a cache, which `/proc/meminfo` counts as slab.
pub(super) const LARGE: usize = 1;
/// How many places a cache may be in.
const PROBES: usize = 32;

#[derive(Clone, Copy, Default)]
struct Entry {
    address: u64,
    pages: u64,
    name: Name,
}

/// A hash table by a cache's address.
pub(super) struct Caches {
    entries: Array<Entry, DETAILS>,
    names: Option<SlabNames>,
}

impl Caches {
    /// Context: may sleep.
    pub(super) fn new() -> Result<Self> {
        let names = SlabNames::find();
        if names.is_none() {
            pr_info!("this kernel's slabs are not laid out as expected, so caches have no names\n");
        }
        Ok(Self {
            entries: array(Entry::default())?,
            names,
        })
    }

    pub(super) fn clear(&mut self) {
        self.entries.fill(Entry::default());
    }

    /// The index of the cache at `address`, which is trusted only for as long as it `is_alive`.
    #[inline(always)]
    pub(super) fn index(&mut self, address: u64, is_alive: impl Fn() -> bool) -> usize {
        let first = (mix(0, address) >> 48) as usize;
        for index in (0..PROBES).map(|probe| first.wrapping_add(probe) % DETAILS) {
            match self
                .entries
                .get_mut(index)
                .filter(|_| index > LARGE && address != 0)
            {
                Some(entry) if entry.address == address => return index,
                Some(entry) if entry.address == 0 => {
                    let Some(name) = self.names.and_then(|names| names.name(address, is_alive))
                    else {
                        break;
                    };
                    *entry = Entry {
                        address,
                        pages: 0,
                        name,
                    };
                    return index;
                }
                _ => {}
            }
        }
        UNKNOWN
    }

    /// Counts pages toward a cache.
    #[inline(always)]
    pub(super) fn add(&mut self, index: usize, pages: u64) {
        if let Some(entry) = self.entries.get_mut(index) {
            entry.pages = entry.pages.wrapping_add(pages);
        }
    }

    /// The cache at `index`, if it has pages.
    pub(super) fn get(&self, index: usize) -> Option<Cache<'_>> {
        let entry = self.entries.get(index).filter(|entry| entry.pages > 0)?;
        let name = match index {
            UNKNOWN => b"(unknown)",
            LARGE => b"(large kmalloc)".as_slice(),
            _ => until_nul(&entry.name),
        };
        Some(Cache {
            index: index as u16,
            pages: entry.pages,
            name,
        })
    }
}
