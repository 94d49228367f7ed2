// SPDX-License-Identifier: GPL-2.0

//! Named counters, for other kernel modules in Rust: `rust_profiler_counters.h` made safe.
//!
//! Include it with `#[path]`, and build with `KBUILD_EXTRA_SYMBOLS` naming `rust_profiler`'s
//! `Module.symvers`.

use core::ops::Deref;

use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::sync::atomic::Atomic;

extern "C" {
    fn rprof_counter_register(name: *const c_char) -> *mut i64;
    fn rprof_counter_unregister(counter: *mut i64);
}

/// A value that sessions read about four times a second, until it is dropped.
///
/// # Invariants
///
/// The pointer is that of a registered counter.
pub(crate) struct Counter(*mut i64);

// SAFETY: The value is atomic, and any thread may remove a counter.
unsafe impl Send for Counter {}
// SAFETY: As above.
unsafe impl Sync for Counter {}

impl Counter {
    /// Adds a counter that starts at zero, with a name of 1 to 32 bytes. Context: any.
    pub(crate) fn new(name: &CStr) -> Result<Self> {
        // SAFETY: The name is a string.
        // INVARIANT: What is not an error is a counter.
        from_err_ptr(unsafe { rprof_counter_register(name.as_char_ptr()) }).map(Self)
    }
}

impl Deref for Counter {
    type Target = Atomic<i64>;

    fn deref(&self) -> &Atomic<i64> {
        // SAFETY: By the invariant it is an aligned value that is only ever accessed atomically.
        unsafe { Atomic::from_ptr(self.0) }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: It is registered by the invariant, and nothing borrows it any more.
        unsafe { rprof_counter_unregister(self.0) };
    }
}
