// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Loom's atomics, each of which lets the checker weaken the ordering that its caller asked for.

pub(crate) use std::sync::atomic::Ordering;

use crate::checker::granted;

/// Makes loom try an atomic's operations in every order.
///
/// Loom reorders a store only with the latest access to its atomic. If that is the thread's own
/// load, as when a cursor moves on, another thread's earlier load is never tried after the store.
struct Turnstile(loom::sync::atomic::AtomicBool);

impl Turnstile {
    /// The exchange fails, so it orders no memory, but it conflicts with every other.
    fn pass(&self) {
        let _ = (self.0).compare_exchange(true, true, Ordering::Relaxed, Ordering::Relaxed);
    }
}

macro_rules! atomics {
    ($($name:ident($value:ty)),*) => {$(
        pub(crate) struct $name(loom::sync::atomic::$name, Turnstile);

        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                Self(value.into(), Turnstile(false.into()))
            }

            #[track_caller]
            pub(crate) fn load(&self, ordering: Ordering) -> $value {
                self.1.pass();
                self.0.load(granted(ordering))
            }

            #[track_caller]
            pub(crate) fn store(&self, value: $value, ordering: Ordering) {
                self.1.pass();
                self.0.store(value, granted(ordering));
            }
        }
    )*};
}

atomics!(AtomicUsize(usize));
