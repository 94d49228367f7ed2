// SPDX-License-Identifier: GPL-2.0

//! What `wire/` and `capture/` ask of their surroundings: a checksum and a heap.

pub(crate) use kernel::alloc::AllocError;
use kernel::alloc::Flags;
use kernel::bindings;
use kernel::prelude::*;

pub(crate) use super::checksum::crc32c;

/// `N` values on the heap.
pub(crate) type Array<T, const N: usize> = KVBox<[T; N]>;

/// Values on the heap.
pub(crate) type Slice<T> = KVVec<T>;

/// Bytes in pages that are allocated one by one. A crash dump keeps those, where makedumpfile may
/// take the later pages of a large `kmalloc` block for a program's.
pub(crate) type PageBuffer = VVec<u8>;

/// Flags with which an allocation fails, rather than having the product killed to make room.
pub(crate) fn gfp() -> Flags {
    // SAFETY: `Flags` is a wrapper of the kernel's bits, of which it names only some.
    let may_fail =
        unsafe { core::mem::transmute::<u32, Flags>(1 << bindings::___GFP_RETRY_MAYFAIL_BIT) };
    GFP_KERNEL | __GFP_NOWARN | may_fail
}

/// About how many bytes can be had without hurting what runs.
pub(crate) fn available() -> usize {
    // SAFETY: It has no preconditions.
    let pages = unsafe { bindings::si_mem_available() };
    usize::try_from(pages).map_or(0, |pages| pages.saturating_mul(kernel::page::PAGE_SIZE))
}

/// Context: may sleep.
pub(crate) fn array<T: Copy, const N: usize>(value: T) -> Result<Array<T, N>, AllocError> {
    KVBox::init(pin_init::init_array_from_fn(|_| value), gfp()).map_err(|_| AllocError)
}

/// Context: may sleep.
pub(crate) fn slice<T>(
    length: usize,
    mut make: impl FnMut(usize) -> Result<T, AllocError>,
) -> Result<Slice<T>, AllocError> {
    let mut values = KVVec::with_capacity(length, gfp())?;
    for index in 0..length {
        values
            .push_within_capacity(make(index)?)
            .map_err(|_| AllocError)?;
    }
    Ok(values)
}

/// Allocates `size` zeroed bytes. Context: may sleep.
pub(crate) fn allocate_pages(size: usize) -> Result<PageBuffer, AllocError> {
    VVec::from_elem(0, size, gfp())
}
