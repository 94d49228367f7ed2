// SPDX-License-Identifier: MIT OR Apache-2.0

//! A lock-free bump allocator in shared memory, which a signal handler may re-enter.

use core::alloc::Layout;
use core::ptr::{self, NonNull};
use core::slice;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::fd::OwnedFd;

use super::{Link, ListNode, Shareable, get_header, pool};

/// Chunks double in size up to this. Only a single larger object gets a larger one.
const MAX_CHUNK_SIZE: usize = 1 << 20;

/// The header of a chunk.
#[repr(C)]
struct Chunk {
    next: Link<Self>,
    size: AtomicUsize,
    used_size: AtomicUsize,
}

// SAFETY: It has only atomics.
unsafe impl Shareable for Chunk {}

impl ListNode for Chunk {
    fn get_next(&self) -> &Link<Self> {
        &self.next
    }
}

impl Chunk {
    fn create(min_size: usize) -> Option<&'static Self> {
        let size = pool::round_up_size(min_size);
        let chunk = get_header().pool.allocate(size)?.cast::<Self>();
        // SAFETY: The chunk is unused, aligned, and larger than its header.
        unsafe {
            chunk.write(Self {
                next: Link::default(),
                size: AtomicUsize::new(size),
                used_size: AtomicUsize::new(size_of::<Self>()),
            });
            Some(chunk.as_ref())
        }
    }

    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        loop {
            let used_size = self.used_size.load(Relaxed);
            let offset = used_size.checked_next_multiple_of(layout.align())?;
            let end = offset.checked_add(layout.size())?;
            if end > self.size.load(Relaxed) {
                return None;
            }
            let result = (self.used_size).compare_exchange(used_size, end, Relaxed, Relaxed);
            if result.is_ok() {
                let start = ptr::from_ref(self).cast::<u8>().wrapping_add(offset);
                return super::get_offset(start, layout.size()).and(NonNull::new(start.cast_mut()));
            }
        }
    }
}

/// Allocates objects that last until [`Arena::free`].
#[derive(Default)]
#[repr(C)]
pub(crate) struct Arena {
    chunks: Link<Chunk>,
}

impl Arena {
    /// Moves `value` into the arena, unless there is no memory.
    pub(crate) fn store<T>(&self, value: T) -> Option<&'static mut T> {
        let mut storage = self.allocate(Layout::new::<T>())?.cast::<T>();
        // SAFETY: The storage is unused, and fits a `T`.
        unsafe {
            storage.write(value);
            Some(storage.as_mut())
        }
    }

    /// Allocates `length` default values, unless there is no memory.
    pub(crate) fn allocate_array<T: Default>(&self, length: usize) -> Option<&'static mut [T]> {
        let storage = self.allocate(Layout::array::<T>(length).ok()?)?.cast::<T>();
        // SAFETY: The storage is unused, and fits `length` values.
        unsafe {
            (0..length).for_each(|index| storage.add(index).write(T::default()));
            Some(slice::from_raw_parts_mut(storage.as_ptr(), length))
        }
    }

    /// Frees every object, which may include the arena itself. `file` is the shared memory's.
    ///
    /// The memory stays mapped, so a later use of an object reads garbage but is not unsound.
    pub(crate) fn free(&self, file: &OwnedFd) {
        // The iterator reads each chunk's link before it yields that chunk.
        for chunk in self.chunks.iter() {
            let (start, size) = (ptr::from_ref(chunk).cast(), chunk.size.load(Relaxed));
            get_header().pool.free(file, start, size);
        }
    }

    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        let newest = self.chunks.get();
        if let Some(storage) = newest.and_then(|chunk| chunk.allocate(layout)) {
            return Some(storage);
        }
        let doubled_size = newest.map_or(0, |chunk| 2 * chunk.size.load(Relaxed));
        let needed_size = size_of::<Chunk>().next_multiple_of(layout.align()) + layout.size();
        let chunk = Chunk::create(doubled_size.min(MAX_CHUNK_SIZE).max(needed_size))?;
        let storage = chunk.allocate(layout);
        self.chunks.push(chunk);
        storage
    }
}
