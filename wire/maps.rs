// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The records of a snapshot of physical memory. Places are page frame numbers, and sizes pages.

use super::bytes::{Malformed, Reader, Writer};
use super::records::{Field, records};

/// What a page is used for. A later kind is harder to clear out of the way than an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Kind {
    /// In the buddy allocator. The detail is its block's order.
    Free,
    /// Free, but on a CPU's own list or on its way there, so not in `MemFree`.
    PerCpuFree,
    /// The cache of a file.
    File,
    /// Shared memory, or a file in `tmpfs`.
    Shared,
    /// A process's own memory, transparent huge pages included.
    Anonymous,
    /// A page of `hugetlbfs`, in use or not.
    Huge,
    /// A page table.
    PageTable,
    /// The kernel's for any other use: stacks, `vmalloc`, drivers' buffers.
    Other,
    /// A slab. The detail is a [`Cache::index`].
    Slab,
    /// Never given to the allocator: the kernel's image, firmware, early allocations.
    Reserved,
    /// No memory is there, or it is offline.
    Hole,
}

impl Kind {
    /// Every kind, at the index that is its number.
    pub const ALL: [Self; 11] = [
        Self::Free,
        Self::PerCpuFree,
        Self::File,
        Self::Shared,
        Self::Anonymous,
        Self::Huge,
        Self::PageTable,
        Self::Other,
        Self::Slab,
        Self::Reserved,
        Self::Hole,
    ];

    /// The kind with this number. One that a later version has added counts as other.
    #[inline]
    pub fn from_number(number: u8) -> Self {
        Self::ALL
            .get(usize::from(number))
            .copied()
            .unwrap_or(Self::Other)
    }
}

/// Pages in a row that are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// What they are used for.
    pub kind: Kind,
    /// More on that, for the kinds that say so; else zero.
    pub detail: u16,
    /// How many there are.
    pub pages: u64,
}

impl Region {
    /// The most bytes that one takes.
    pub const MAX_SIZE: usize = 13;

    fn has_detail(kind: Kind) -> bool {
        matches!(kind, Kind::Free | Kind::Slab)
    }

    /// Appends it to the list in [`Regions`].
    #[inline]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.number((self.pages << 4) | self.kind as u64);
        if Self::has_detail(self.kind) {
            out.number(self.detail.into());
        }
    }

    /// Reads the next of the list in [`Regions`].
    pub fn read(list: &mut Reader<'_>) -> Result<Self, Malformed> {
        let number = list.number()?;
        let kind = Kind::from_number(number as u8 & 0xf);
        let detail = if Self::has_detail(kind) {
            list.small()?
        } else {
            0
        };
        Ok(Self {
            kind,
            detail,
            pages: number >> 4,
        })
    }
}

records! {
    /// Any record of a snapshot. They come in this order.
    Record:

    /// The snapshot as a whole.
    0xb0 => Snapshot {
        /// The size of a page, in bytes.
        page_size: u32,
        /// When it was taken, by `CLOCK_MONOTONIC`, in nanoseconds.
        monotonic_time: u64,
        /// The same by `CLOCK_REALTIME`.
        realtime: u64,
        /// Zero if the regions are exact. Otherwise there were too many to keep, and each aligned
        /// group of two to this power pages shows as the latest [`Kind`] in it: so as free only if
        /// all of it is. All other records stay exact.
        coarseness: u8,
    }

    /// A zone that has memory.
    0xb1 => Zone<'a> {
        /// Its NUMA node.
        node: u32,
        /// Its first page. Zones of different nodes may interleave.
        start: u64,
        /// How far it reaches, holes included.
        pages: u64,
        /// Its name, as in `/proc/zoneinfo`.
        name: &'a [u8],
        /// Numbers: the allocator's own count of free blocks of each order, from zero to the highest.
        free_blocks: &'a [u8],
    }

    /// How many pages are of one kind.
    0xb2 => Total {
        /// The number of a [`Kind`] other than hole.
        kind: u8,
        /// How many.
        pages: u64,
    }

    /// A slab cache. Two may have the same name.
    0xb3 => Cache<'a> {
        /// What regions call it in this snapshot.
        index: u16,
        /// How many pages it has.
        pages: u64,
        /// Its name, `(large kmalloc)`, or `(unknown)`.
        name: &'a [u8],
    }

    /// An area of the contiguous memory allocator, whose free pages only movable memory may use.
    0xb4 => Cma {
        /// Its first page.
        start: u64,
        /// Its size.
        pages: u64,
    }

    /// A stretch of the map.
    0xb5 => Regions<'a> {
        /// The first page of the first region.
        start: u64,
        /// Each [`Region`] in turn.
        list: &'a [u8],
    }
}
