// SPDX-License-Identifier: GPL-2.0

//! Lets readers sleep or poll for news from a waker that can take no mutex.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::{bindings, types::Opaque};

use super::file::Poller;
use super::shim;

/// A counter that can be waited on. A reader takes its [`Event::count`], looks for news, and if
/// there is none waits for the count to move, so no signal is lost in between.
///
/// # Invariants
///
/// `queue` is initialised. If a poller has ever been added to it, `was_polled` is set.
#[pin_data(PinnedDrop)]
pub(crate) struct Event {
    #[pin]
    queue: Opaque<bindings::wait_queue_head>,
    count: AtomicU32,
    was_polled: AtomicBool,
}

// SAFETY: A wait queue has its own lock, and belongs to no thread.
unsafe impl Send for Event {}
// SAFETY: As above.
unsafe impl Sync for Event {}

impl Event {
    /// An event that has not been signalled.
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `queue` is valid for writing, and pinned.
            queue <- Opaque::ffi_init(|queue| unsafe { shim::rp_queue_init(queue) }),
            count: AtomicU32::new(0),
            was_polled: AtomicBool::new(false),
        })
    }

    /// How often it has been signalled.
    pub(crate) fn count(&self) -> u32 {
        // Pairs with the addition in `signal`: whoever sees the count also sees the news.
        self.count.load(Ordering::Acquire)
    }

    /// Wakes all who wait or poll. Context: wherever a `spinlock_t` may be taken.
    pub(crate) fn signal(&self) {
        self.count.fetch_add(1, Ordering::Release);
        // SAFETY: The queue is initialised, by the invariant.
        unsafe { shim::rp_queue_wake(self.queue.get()) };
    }

    /// Sleeps until the count is not `seen`, or a signal comes.
    pub(crate) fn wait_past(&self, seen: u32) -> Result {
        // SAFETY: The queue is initialised by the invariant, and the counter is only read.
        to_result(unsafe { shim::rp_queue_wait(self.queue.get(), self.count.as_ptr(), seen) })
    }

    /// Has the next signal end the poll.
    pub(crate) fn register(&self, poller: &Poller<'_>) {
        self.was_polled.store(true, Ordering::Relaxed);
        // SAFETY: The queue is initialised, and `drop` takes away whoever is still on it.
        unsafe { poller.wait_on(self.queue.get()) };
    }
}

#[pinned_drop]
impl PinnedDrop for Event {
    fn drop(self: Pin<&mut Self>) {
        // A real-time task can stall a grace period, so stopping the flight recorder, whose event
        // is never polled, must not wait for one.
        if !self.was_polled.load(Ordering::Relaxed) {
            return;
        }
        // SAFETY: The queue is initialised, and stays until the grace period that epoll requires.
        unsafe {
            shim::rp_queue_detach_pollers(self.queue.get());
            bindings::synchronize_rcu();
        }
    }
}
