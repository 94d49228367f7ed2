// SPDX-License-Identifier: MIT OR Apache-2.0

//! A mutex for the collector's two threads, which have neither `std` nor the C library's threads.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustix::thread::futex;

const UNLOCKED: u32 = 0;
const LOCKED: u32 = 1;
const CONTENDED: u32 = 2;

pub(super) struct Mutex<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

impl<T> Mutex<T> {
    pub(super) const fn new(value: T) -> Self {
        Self {
            state: AtomicU32::new(UNLOCKED),
            value: UnsafeCell::new(value),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        let result = (self.state).compare_exchange(UNLOCKED, LOCKED, Acquire, Relaxed);
        if result.is_err() {
            while self.state.swap(CONTENDED, Acquire) != UNLOCKED {
                _ = futex::wait(&self.state, futex::Flags::PRIVATE, CONTENDED, None);
            }
        }
        MutexGuard(self)
    }
}

pub(super) struct MutexGuard<'a, T>(&'a Mutex<T>);

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: The lock is held.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: The lock is held.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        if self.0.state.swap(UNLOCKED, Release) == CONTENDED {
            _ = futex::wake(&self.0.state, futex::Flags::PRIVATE, 1);
        }
    }
}
