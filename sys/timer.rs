// SPDX-License-Identifier: GPL-2.0

//! A pinned hard timer whose callback has its state to itself, and sees what it interrupted.
//!
//! The `kernel` crate's timer shares its state with the callback, which would cost each tick a
//! lock, and on PREEMPT_RT there is none that a hard timer may take.

use core::{cell::UnsafeCell, marker::PhantomPinned, mem::MaybeUninit};

use kernel::prelude::*;
use kernel::{bindings, container_of, types::Opaque};

use super::interrupt::Interrupt;
use super::{board, compat, platform};

const MODE: bindings::hrtimer_mode = bindings::hrtimer_mode_HRTIMER_MODE_ABS_PINNED_HARD;

/// The state of a timer. Times are those of [`board::now`].
pub(crate) trait Tick: Send {
    /// Returns when to fire first. Context: the timer's CPU, with the limits of [`Tick::tick`].
    fn start(&mut self, now: u64) -> u64;

    /// Returns when to fire next. Context: a hard interrupt, so it must not sleep, allocate, log,
    /// panic, or take any lock of the `kernel` crate's.
    fn tick(&mut self, now: u64, interrupt: Option<&Interrupt>) -> u64;
}

/// First, so that the callback's pointer is also the state's.
#[repr(C)]
struct Inner<T> {
    timer: Opaque<bindings::hrtimer>,
    state: UnsafeCell<T>,
    _pinned: PhantomPinned,
}

/// # Invariants
///
/// The hrtimer is set up. From `start` until `stop`, only its callback touches `state`, or code
/// that runs on its CPU with interrupts off.
pub(crate) struct Timer<T> {
    inner: Pin<KBox<Inner<T>>>,
}

// SAFETY: An hrtimer may be started and cancelled from any thread, and the state can be sent.
unsafe impl<T: Send> Send for Timer<T> {}

impl<T> Timer<T> {
    /// Stops the timer, waits for its callback, and lends the state. Context: not the callback.
    pub(crate) fn stop(&mut self) -> &mut T {
        // SAFETY: The hrtimer is set up by the invariant. Once it is cancelled no callback runs,
        // and it cannot be started while `self` is borrowed.
        unsafe {
            bindings::hrtimer_cancel(self.inner.timer.get());
            &mut *self.inner.state.get()
        }
    }

    /// Where the state is, until the timer is dropped.
    pub(super) fn state(&self) -> *mut T {
        self.inner.state.get()
    }

    /// Lends the state of a timer that may be running.
    ///
    /// # Safety
    ///
    /// While the result lives, interrupts must be off and the timer must be on this CPU.
    pub(super) unsafe fn state_between_ticks(&mut self) -> &mut T {
        // SAFETY: The callback cannot run meanwhile, by this function's contract.
        unsafe { &mut *self.inner.state.get() }
    }
}

impl<T: Tick> Timer<T> {
    /// A timer that is not running. Context: may sleep.
    pub(crate) fn new(state: T) -> Result<Self> {
        let inner = Inner {
            timer: Opaque::zeroed(),
            state: UnsafeCell::new(state),
            _pinned: PhantomPinned,
        };
        let inner = KBox::pin(inner, platform::gfp())?;
        let clock = bindings::CLOCK_MONOTONIC as c_int;
        let callback = compat::cast_hrtimer_callback(Self::fire);
        // SAFETY: The hrtimer is pinned, and is cancelled before it is freed.
        unsafe { bindings::hrtimer_setup(inner.timer.get(), Some(callback), clock, MODE) };
        // INVARIANT: Set up just above, and not running.
        Ok(Self { inner })
    }

    /// Starts the timer on the current CPU. Context: not the callback.
    pub(crate) fn start(&mut self) {
        let expiry = self.stop().start(board::now());
        // SAFETY: The hrtimer is set up by the invariant.
        // CAST: Monotonic times fit 63 bits.
        unsafe { bindings::hrtimer_start_range_ns(self.inner.timer.get(), expiry as i64, 0, MODE) };
    }

    /// # Safety
    ///
    /// Must be called by the hrtimer core, for the timer of an `Inner<T>`.
    unsafe extern "C" fn fire(timer: *mut bindings::hrtimer) -> compat::hrtimer_restart {
        let mut place = MaybeUninit::uninit();
        // SAFETY: The timer is that of an `Inner<T>`, which outlives its callback. The state is
        // the callback's by the invariant, and the core runs no timer on two CPUs at once.
        let state = unsafe {
            &mut *(*container_of!(Opaque::cast_from(timer), Inner<T>, timer))
                .state
                .get()
        };
        // SAFETY: This is the callback of a hard timer, and `place` ends with it.
        let interrupt = unsafe { Interrupt::observe(&mut place) };
        // CAST: Monotonic times fit 63 bits.
        let expiry = state.tick(board::now(), interrupt) as i64;
        // SAFETY: This is `hrtimer_set_expires`, which a callback may do to its own timer: that
        // is not queued, since only `start` queues it and `start` cancels first.
        unsafe { ((*timer).node.expires, (*timer)._softexpires) = (expiry, expiry) };
        compat::hrtimer_restart::Restart
    }
}

impl<T> Drop for Timer<T> {
    fn drop(&mut self) {
        self.stop();
    }
}
