// SPDX-License-Identifier: GPL-2.0

//! Tells an observer when the kernel is about to free some of a module's code.

use core::ops::Deref;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::{bindings, container_of, sync::Arc, types::Opaque};

use super::platform;

/// Context of its method: may sleep, but holds up whoever loads or unloads the module.
pub(crate) trait Observer {
    /// Some code has run for the last time. It can still be named, until this returns.
    fn code_is_going(&self);
}

struct Inner<T> {
    block: Opaque<bindings::notifier_block>,
    observer: Arc<T>,
}

/// Observes until it is dropped, which may sleep.
///
/// # Invariants
///
/// The block is registered.
pub(crate) struct Watch<T>(Pin<KBox<Inner<T>>>);

// SAFETY: Any thread may unregister a notifier, and the `Arc` can be sent.
unsafe impl<T: Send + Sync> Send for Watch<T> {}

impl<T: Deref<Target: Observer> + Send + Sync> Watch<T> {
    /// Starts observing. Context: may sleep.
    pub(crate) fn new(observer: Arc<T>) -> Result<Self> {
        let block = Opaque::new(bindings::notifier_block {
            notifier_call: Some(Self::notify),
            ..pin_init::zeroed()
        });
        let inner = KBox::pin(Inner { block, observer }, platform::gfp())?;
        // SAFETY: The block is pinned, and `drop` unregisters it.
        to_result(unsafe { bindings::register_module_notifier(inner.block.get()) })?;
        // INVARIANT: Registered just above.
        Ok(Self(inner))
    }

    /// # Safety
    ///
    /// `block` must be that of a registered `Inner<T>`.
    unsafe extern "C" fn notify(
        block: *mut bindings::notifier_block,
        state: c_ulong,
        _module: *mut c_void,
    ) -> c_int {
        // A module that goes live is about to lose its initialisation code.
        let freeing = [
            bindings::module_state_MODULE_STATE_LIVE,
            bindings::module_state_MODULE_STATE_GOING,
        ];
        if freeing.iter().any(|&freeing| freeing as c_ulong == state) {
            // SAFETY: By this function's contract, and unregistering waits until this returns.
            let inner = unsafe { &*container_of!(Opaque::cast_from(block), Inner<T>, block) };
            inner.observer.code_is_going();
        }
        bindings::NOTIFY_DONE as c_int
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        // SAFETY: The block is registered, by the invariant.
        unsafe { bindings::unregister_module_notifier(self.0.block.get()) };
    }
}
