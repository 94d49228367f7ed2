// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's algorithms as a crate, so that they can be tested on the host.

#[path = "mod.rs"]
mod shared;

use rprof_wire as wire;
pub use shared::*;

/// What the shared code asks of its surroundings. In the module, `sys/platform.rs` answers.
pub mod platform {
    /// The heap is exhausted.
    #[derive(Debug)]
    pub struct AllocError;

    /// `N` values on the heap.
    pub type Array<T, const N: usize> = Box<[T; N]>;

    /// Values on the heap.
    pub type Slice<T> = Vec<T>;

    /// Bytes on the heap that a crash dump keeps.
    pub type PageBuffer = Vec<u8>;

    pub(crate) fn array<T: Copy, const N: usize>(value: T) -> Result<Array<T, N>, AllocError> {
        Ok(Box::new([value; N]))
    }

    pub(crate) fn slice<T>(
        length: usize,
        make: impl FnMut(usize) -> Result<T, AllocError>,
    ) -> Result<Slice<T>, AllocError> {
        (0..length).map(make).collect()
    }
}
