// SPDX-License-Identifier: GPL-2.0

//! Lets a CPU's other interrupts at the state of its timer.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, compiler_fence};

/// # Invariants
///
/// `state` is null, or belongs to whichever code runs on `cpu` with interrupts off, NMIs aside.
pub(crate) struct Gate<T> {
    cpu: u32,
    state: AtomicPtr<T>,
}

impl<T> Gate<T> {
    /// A gate that is shut.
    pub(super) fn new(cpu: u32) -> Self {
        Self {
            cpu,
            state: AtomicPtr::new(null_mut()),
        }
    }

    /// Its CPU.
    pub(crate) fn cpu(&self) -> u32 {
        self.cpu
    }

    /// # Safety
    ///
    /// Must be called on the gate's CPU, as must [`Gate::shut`], until which `state` must be as the
    /// invariant says.
    pub(super) unsafe fn open(&self, state: *mut T) {
        // Only this CPU looks, so only the compiler could get the order wrong.
        compiler_fence(SeqCst);
        self.state.store(state, Relaxed);
    }

    pub(super) fn shut(&self) {
        self.state.store(null_mut(), Relaxed);
        compiler_fence(SeqCst);
    }

    /// Lends `visit` the state, if the gate is open.
    ///
    /// # Safety
    ///
    /// Must be called on the gate's CPU with interrupts off, not in an NMI, and not from code that
    /// has the state already.
    #[inline(always)]
    pub(super) unsafe fn enter(&self, visit: impl FnOnce(&mut T)) {
        // SAFETY: By the invariant, and this function's contract.
        if let Some(state) = unsafe { self.state.load(Relaxed).as_mut() } {
            visit(state);
        }
    }
}
