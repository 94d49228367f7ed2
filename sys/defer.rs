// SPDX-License-Identifier: GPL-2.0

//! Lets a hard interrupt ask for what it may not do itself: a wake-up, or work that sleeps.
//!
//! ```text
//! wake_soon() --> irq_work --> (workqueue, on PREEMPT_RT) --> Handler::wake
//! work_soon() --> irq_work --> workqueue --> Handler::work
//! ```
//!
//! On PREEMPT_RT waking takes a sleeping lock. An ordinary `irq_work` would run in a thread that
//! any real-time task can keep off its CPU, so there it is hard, and the workqueue is unbound.
//! Unlike the `kernel` crate's work items, these never outlive their owner.

use core::ops::Deref;
use core::sync::atomic::{AtomicBool, Ordering};

use kernel::prelude::*;
use kernel::{bindings, container_of, types::Opaque};

use super::shim;

/// What is done on an interrupt's behalf.
pub(crate) trait Handler: Send + Sync {
    /// Context: wherever a `spinlock_t` may be taken, but no more.
    fn wake(&self);
    /// Context: may sleep.
    fn work(&self);
}

/// A handler with the means to call it. It must be dropped where sleeping is allowed.
///
/// # Invariants
///
/// All items are initialised with this type's callbacks.
#[pin_data(PinnedDrop)]
pub(crate) struct Deferred<T: Handler> {
    #[pin]
    irq_work: Opaque<bindings::irq_work>,
    #[pin]
    work: Opaque<bindings::work_struct>,
    /// Apart from `work`, which may be slow.
    #[pin]
    waker: Opaque<bindings::work_struct>,
    wants_wake: AtomicBool,
    wants_work: AtomicBool,
    #[pin]
    handler: T,
}

// SAFETY: The items may be queued and cancelled from any thread, and a handler can be sent.
unsafe impl<T: Handler> Send for Deferred<T> {}
// SAFETY: As above, and a handler can be shared.
unsafe impl<T: Handler> Sync for Deferred<T> {}

impl<T: Handler> Deferred<T> {
    /// Wraps a handler.
    pub(crate) fn new(handler: impl PinInit<T>) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `item` is valid for writing, and pinned.
            irq_work <- Opaque::ffi_init(|item| unsafe { shim::rp_irq_work_init(item, Self::in_irq_work) }),
            // SAFETY: As above.
            work <- Opaque::ffi_init(|item| unsafe { shim::rp_work_init(item, Self::in_worker) }),
            // SAFETY: As above.
            waker <- Opaque::ffi_init(|item| unsafe { shim::rp_work_init(item, Self::in_waker) }),
            wants_wake: AtomicBool::new(false),
            wants_work: AtomicBool::new(false),
            handler <- handler,
        })
    }

    /// Has [`Handler::wake`] called soon. Context: any.
    pub(crate) fn wake_soon(&self) {
        self.ask(&self.wants_wake);
    }

    /// Has [`Handler::work`] called soon. Context: any.
    pub(crate) fn work_soon(&self) {
        self.ask(&self.wants_work);
    }

    fn ask(&self, wish: &AtomicBool) {
        // Pairs with the swaps in `in_irq_work`, which thereby see what led to the wish.
        wish.store(true, Ordering::Release);
        // SAFETY: The item is initialised by the invariant, and `drop` waits for it.
        unsafe { bindings::irq_work_queue(self.irq_work.get()) };
    }

    /// # Safety
    ///
    /// `item` must be the `irq_work` of a `Self`, being run.
    unsafe extern "C" fn in_irq_work(item: *mut bindings::irq_work) {
        // SAFETY: By this function's contract, and `drop` waits until this returns.
        let this = unsafe { &*container_of!(Opaque::cast_from(item), Self, irq_work) };
        if this.wants_work.swap(false, Ordering::Acquire) {
            // SAFETY: The item is initialised by the invariant, and `drop` cancels it.
            unsafe { shim::rp_work_queue(this.work.get()) };
        }
        if this.wants_wake.swap(false, Ordering::Acquire) {
            if cfg!(CONFIG_PREEMPT_RT) {
                // SAFETY: As above.
                unsafe { shim::rp_work_queue(this.waker.get()) };
            } else {
                this.handler.wake();
            }
        }
    }

    /// # Safety
    ///
    /// `item` must be the `waker` of a `Self`, being run.
    unsafe extern "C" fn in_waker(item: *mut bindings::work_struct) {
        // SAFETY: By this function's contract, and `drop` waits until this returns.
        unsafe { &*container_of!(Opaque::cast_from(item), Self, waker) }
            .handler
            .wake();
    }

    /// # Safety
    ///
    /// `item` must be the `work` of a `Self`, being run.
    unsafe extern "C" fn in_worker(item: *mut bindings::work_struct) {
        // SAFETY: By this function's contract, and `drop` waits until this returns.
        unsafe { &*container_of!(Opaque::cast_from(item), Self, work) }
            .handler
            .work();
    }
}

impl<T: Handler> Deref for Deferred<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.handler
    }
}

#[pinned_drop]
impl<T: Handler> PinnedDrop for Deferred<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: All are initialised by the invariant. Nobody is left to queue the first, and
        // only the first queues the others.
        unsafe {
            shim::rp_irq_work_sync(self.irq_work.get());
            bindings::cancel_work_sync(self.work.get());
            bindings::cancel_work_sync(self.waker.get());
        }
    }
}
