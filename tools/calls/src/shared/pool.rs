// SPDX-License-Identifier: MIT OR Apache-2.0

//! A lock-free allocator of power-of-two chunks. Any process allocates; only the collector frees.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use core::time::Duration;

use rustix::fd::OwnedFd;
use rustix::fs::{self, FallocateFlags};

use super::{BASE, Header, request};

pub(super) const MIN_CHUNK_SIZE: usize = 16 << 10;
/// The minimum of unallocated bytes that the collector keeps in the file. They are sparse.
pub(super) const HEADROOM: usize = 4 << 20;
/// Longer than the period of the kernel's real-time throttling, which lets the collector run.
const GROWTH_TIMEOUT: Duration = Duration::from_secs(2);

// The header occupies chunk 0, so that index marks the end of a free list.
const _: () = assert!(size_of::<Header>() <= MIN_CHUNK_SIZE);

#[repr(C)]
pub(crate) struct Pool {
    /// The offset of the first byte that has never been allocated.
    used_size: AtomicUsize,
    file_size: AtomicUsize,
    /// The file size for which some allocation is waiting.
    requested_size: AtomicUsize,
    max_size: AtomicUsize,
    /// A stack for each log2 of a size: a chunk index in the low half, an ABA tag in the high half.
    free_lists: [AtomicU64; usize::BITS as usize],
}

/// Returns the size of the smallest chunk that holds `size` bytes.
pub(super) fn round_up_size(size: usize) -> usize {
    size.next_power_of_two().max(MIN_CHUNK_SIZE)
}

fn get_address(offset: usize) -> *mut u8 {
    BASE.load(Relaxed).cast::<u8>().wrapping_add(offset)
}

/// Returns the word in which the free chunk `index` holds the index of the next one.
fn get_free_link(index: u32) -> Option<&'static AtomicU32> {
    let start = get_address(index as usize * MIN_CHUNK_SIZE);
    super::get_offset(start, MIN_CHUNK_SIZE).filter(|_| index != 0)?;
    // SAFETY: The chunk is mapped and aligned.
    Some(unsafe { AtomicU32::from_ptr(start.cast()) })
}

/// Makes `index` the top of `list`, if that is still `head`. Returns whether it was.
fn replace_head(list: &AtomicU64, head: u64, index: u32) -> bool {
    let tagged = (head >> 32).wrapping_add(1) << 32 | u64::from(index);
    list.compare_exchange(head, tagged, AcqRel, Acquire).is_ok()
}

impl Pool {
    pub(super) fn initialize(&self, file_size: usize, max_size: usize) {
        self.used_size.store(MIN_CHUNK_SIZE, Relaxed);
        self.file_size.store(file_size, Relaxed);
        self.max_size.store(max_size, Relaxed);
    }

    /// Allocates a chunk. `size` is a result of [`round_up_size`].
    pub(super) fn allocate(&self, size: usize) -> Option<NonNull<u8>> {
        let offset = self.pop_free_chunk(size);
        let start = get_address(offset.or_else(|| self.allocate_at_end(size))?);
        super::get_offset(start, size).and(NonNull::new(start))
    }

    /// Frees the chunk of `size` bytes at `start`, and returns its pages to the kernel.
    pub(super) fn free(&self, file: &OwnedFd, start: *const u8, size: usize) -> Option<()> {
        let offset = super::get_offset(start, size).filter(|_| size == round_up_size(size))?;
        let index = (offset / MIN_CHUNK_SIZE) as u32;
        let link = get_free_link(index)?;
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        _ = fs::fallocate(file, flags, offset as u64, size as u64);
        let list = &self.free_lists[size.ilog2() as usize];
        loop {
            let head = list.load(Acquire);
            link.store(head as u32, Relaxed);
            if replace_head(list, head, index) {
                return Some(());
            }
        }
    }

    /// Extends `file` so that it stays ahead of the allocations.
    pub(crate) fn grow(&self, file: &OwnedFd) {
        let needed_size = (self.used_size.load(Relaxed))
            .max(self.requested_size.load(Relaxed))
            .min(super::get_length());
        let target_size = (needed_size + HEADROOM.max(needed_size / 2)).min(super::get_length());
        let file_size = self.file_size.load(Relaxed);
        if target_size > file_size {
            match fs::ftruncate(file, target_size as u64) {
                Ok(()) => self.file_size.store(target_size, Release),
                Err(_) => self.max_size.store(file_size, Relaxed),
            }
        }
    }

    /// Stops allocations beyond the file's present size. Returns a size that holds every chunk.
    pub(super) fn freeze_size(&self) -> usize {
        let file_size = self.file_size.load(SeqCst);
        self.max_size.fetch_min(file_size, SeqCst);
        file_size.max(self.used_size.load(SeqCst))
    }

    /// Undoes [`Self::freeze_size`].
    pub(super) fn set_max_size(&self, max_size: usize) {
        self.max_size.store(max_size, SeqCst);
    }

    pub(super) fn get_max_size(&self) -> usize {
        self.max_size.load(SeqCst)
    }

    fn pop_free_chunk(&self, size: usize) -> Option<usize> {
        let list = &self.free_lists[size.ilog2() as usize];
        loop {
            let head = list.load(Acquire);
            let next_index = get_free_link(head as u32)?.load(Relaxed);
            if replace_head(list, head, next_index) {
                return Some(head as u32 as usize * MIN_CHUNK_SIZE);
            }
        }
    }

    fn allocate_at_end(&self, size: usize) -> Option<usize> {
        loop {
            let start = self.used_size.load(Relaxed);
            let end = start.checked_add(size)?;
            if end > self.max_size.load(Relaxed) {
                return None;
            }
            let fits_file = || end <= self.file_size.load(Acquire);
            if !fits_file() {
                self.requested_size.fetch_max(end, Relaxed);
                request::spin_until(GROWTH_TIMEOUT, fits_file).ok()?;
            }
            let result = (self.used_size).compare_exchange(start, end, SeqCst, Relaxed);
            if result.is_ok() {
                // Pairs with `freeze_size`, which may have run since the first check.
                return (end <= self.max_size.load(SeqCst)).then_some(start);
            }
        }
    }
}
