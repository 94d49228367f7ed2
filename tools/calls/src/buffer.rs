// SPDX-License-Identifier: MIT OR Apache-2.0

//! A vector in private memory from `mmap`, since the program's allocator may be what is counted.

use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};
use core::slice;

use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};

const MIN_SIZE: usize = 16 * 1024;

/// A vector whose growth can fail.
pub(crate) struct Buffer<T> {
    start: NonNull<T>,
    length: usize,
    /// The bytes that are mapped.
    size: usize,
}

impl<T> Buffer<T> {
    pub(crate) const fn new() -> Self {
        Self {
            start: NonNull::dangling(),
            length: 0,
            size: 0,
        }
    }

    pub(crate) fn push(&mut self, value: T) -> Option<()> {
        self.reserve(1)?;
        // SAFETY: The capacity has been reserved.
        unsafe { self.start.add(self.length).write(value) };
        self.length += 1;
        Some(())
    }

    /// Removes the value at `index`, and moves the last one there.
    pub(crate) fn swap_remove(&mut self, index: usize) -> T {
        let last_index = self.length - 1;
        self.swap(index, last_index);
        self.length = last_index;
        // SAFETY: The value is initialised, and no longer a part of the buffer.
        unsafe { self.start.add(last_index).read() }
    }

    fn reserve(&mut self, additional_count: usize) -> Option<()> {
        let needed_size = (self.length + additional_count) * size_of::<T>();
        if needed_size > self.size {
            let size = needed_size.next_power_of_two().max(MIN_SIZE);
            let access = ProtFlags::READ | ProtFlags::WRITE;
            // SAFETY: The kernel chooses the address, and the old mapping is this buffer's alone.
            let start = unsafe {
                match self.size {
                    0 => mm::mmap_anonymous(ptr::null_mut(), size, access, MapFlags::PRIVATE),
                    _ => mm::mremap(
                        self.start.as_ptr().cast(),
                        self.size,
                        size,
                        MremapFlags::MAYMOVE,
                    ),
                }
            };
            self.start = NonNull::new(start.ok()?.cast())?;
            self.size = size;
        }
        Some(())
    }
}

impl<T: Copy> Buffer<T> {
    pub(crate) fn extend(&mut self, values: &[T]) -> Option<()> {
        self.reserve(values.len())?;
        // SAFETY: There is room, and `values` cannot borrow from this buffer.
        unsafe {
            let end = self.start.add(self.length).as_ptr();
            end.copy_from_nonoverlapping(values.as_ptr(), values.len());
        }
        self.length += values.len();
        Some(())
    }

    pub(crate) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: So many values have been written.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: So many values have been written, and the mapping is this buffer's alone.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.size > 0 {
            // SAFETY: The values and the mapping are this buffer's alone.
            unsafe {
                ptr::drop_in_place::<[T]>(&mut **self);
                _ = mm::munmap(self.start.as_ptr().cast(), self.size);
            }
        }
    }
}
