// SPDX-License-Identifier: GPL-2.0

//! Reads the name of a slab cache, whose layout is private to the kernel.
//!
//! Where the name lies is found by looking at a cache whose name is known, so nothing depends on
//! the kernel's version or configuration. Any cache may be destroyed while it is read.

use kernel::bindings;
use kernel::prelude::*;

use super::shim;

/// A name, padded with NULs. A longer one is cut.
pub(crate) type Name = [u8; 32];

/// How many bytes into a cache the pointer to its name is.
#[derive(Clone, Copy)]
pub(crate) struct SlabNames(u64);

fn read<const N: usize>(address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    // SAFETY: `bytes` has the room claimed, and a source that is not mapped only fails the copy.
    let error = unsafe {
        bindings::copy_from_kernel_nofault(bytes.as_mut_ptr().cast(), address as *const c_void, N)
    };
    (error == 0).then_some(bytes)
}

impl SlabNames {
    /// Returns `None` if this kernel's slabs are not laid out as expected. Context: may sleep.
    pub(crate) fn find() -> Option<Self> {
        // SAFETY: This may sleep.
        let known = || Some(unsafe { shim::rp_known_cache() }).filter(|cache| !cache.is_null());
        // It can take a second try, since a debugging allocator diverts the odd object.
        let cache = known().or_else(known)?;
        (0..256).step_by(8).map(Self).find(|names| {
            names
                .name(cache as u64, || true)
                .is_some_and(|name| name.starts_with(b"kmalloc-"))
        })
    }

    /// The name of the cache at `cache`, which is trusted only for as long as it `is_alive`.
    pub(crate) fn name(self, cache: u64, is_alive: impl Fn() -> bool) -> Option<Name> {
        let pointer = u64::from_ne_bytes(read(cache.wrapping_add(self.0)).filter(|_| is_alive())?);
        let mut name = [0; 32];
        // A byte at a time, since what follows a name need not be readable, nor anyone's business.
        for (byte, address) in name.iter_mut().zip(pointer..=u64::MAX) {
            [*byte] = read(address)?;
            if *byte == 0 {
                break;
            }
        }
        is_alive().then_some(name)
    }
}
