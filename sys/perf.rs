// SPDX-License-Identifier: GPL-2.0

//! One CPU's perf counter, whose overflows reach the state of that CPU's timer.
//!
//! ```text
//! page fault, or PMU interrupt --> Sentry::overflow ----------------> Overflow::overflow
//! NMI, or deferred interrupt ----> Sentry::overflow --> irq_work ---> Overflow::finish_overflows
//! ```
//!
//! So writers never nest: the right-hand side runs with interrupts off, and never in an NMI.

use core::{cell::UnsafeCell, mem::MaybeUninit, ptr::NonNull};

use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::{bindings, container_of, sync::Arc, types::Opaque};

use super::gate::Gate;
use super::interrupt::{Interrupt, Stopped};
use super::shim::{perf as shim, rp_irq_work_init, rp_irq_work_sync};
use super::{board, platform};
use crate::wire::events::{Event, kind};

/// The part of a handler that has a counter's overflows to itself.
pub(crate) trait Sentry: Send {
    /// The counter has overflowed at `now`. If the verdict defers the sample, as it must for an NMI,
    /// nothing else will see the code that is `stopped`. Context: any, NMI included.
    fn overflow(&mut self, count: u64, stopped: Stopped<'_>, is_nmi: bool, now: u64) -> Verdict;

    /// An overflow's handler has taken `duration_ns`. Context: as for [`Sentry::overflow`].
    fn charge_handler(&mut self, duration_ns: u64);
}

/// What is to follow an overflow.
pub(crate) struct Verdict {
    /// How many events should pass until the next.
    pub(crate) period: u64,
    /// Whether its sample is left to [`Overflow::finish_overflows`].
    pub(crate) is_deferred: bool,
}

/// The state of a timer that counters share.
pub(crate) trait Overflow: Send {
    type Sentry: Sentry;

    /// The counter that was given this `index` has overflowed at `now`. Returns when it was done
    /// with that. Context: as a timer's tick.
    fn overflow(&mut self, index: usize, interrupt: &Interrupt, now: u64) -> u64;

    /// Its sentry has deferred samples. `thread` is the one that is running now, as it will resume
    /// in user mode. Context: as a timer's tick.
    fn finish_overflows(&mut self, index: usize, thread: &Interrupt);
}

/// Why there is no counter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The kernel has no perf events.
    NotConfigured,
    /// Its CPU is offline.
    Offline,
    /// All the CPU's counters are taken.
    Taken,
    NoMemory,
    /// Nothing counts the event.
    Absent,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.to_errno().unsigned_abs() {
            bindings::ENOSYS => Self::NotConfigured,
            bindings::ENXIO => Self::Offline,
            bindings::EBUSY | bindings::ENOSPC => Self::Taken,
            bindings::ENOMEM => Self::NoMemory,
            _ => Self::Absent,
        }
    }
}

/// First, so that the shim's pointer is also the whole's.
#[repr(C)]
struct Handler<T: Overflow> {
    overflow: shim::OverflowFn,
    deferred: Opaque<bindings::irq_work>,
    gate: Arc<Gate<T>>,
    index: usize,
    sentry: UnsafeCell<T::Sentry>,
}

/// Dropping it may sleep.
///
/// # Invariants
///
/// `event` is a counter that this owns. If that has a handler, it is `handler`, whose `irq_work`
/// is initialised, and which is from a `KBox` that this owns.
pub(crate) struct Counter<T: Overflow> {
    event: NonNull<c_void>,
    handler: Option<NonNull<Handler<T>>>,
}

// SAFETY: A counter may be read and released from any thread, and a sentry can be sent.
unsafe impl<T: Overflow> Send for Counter<T> {}

/// Makes a counter on the PMU of `cpu`.
fn create(
    event: Event,
    cpu: u32,
    period: u64,
    handler: *mut c_void,
) -> Result<NonNull<c_void>, Failure> {
    let result = create_by_type(event, cpu, period, handler);
    if event.kind != kind::RAW || result != Err(Failure::Absent) {
        return result;
    }
    // With two kinds of core, `PERF_TYPE_RAW` may name the PMU of just one. `cycles` finds the other.
    let cycles = Event {
        kind: kind::HARDWARE,
        code: 0,
        ..event
    };
    let probe = create_by_type(cycles, cpu, 0, core::ptr::null_mut())?.as_ptr();
    // SAFETY: The counter is valid until it is released here, which may sleep.
    let kind = unsafe {
        let kind = shim::rp_counter_pmu_type(probe);
        shim::rp_counter_release(probe);
        kind
    };
    create_by_type(Event { kind, ..event }, cpu, period, handler)
}

fn create_by_type(
    event: Event,
    cpu: u32,
    period: u64,
    handler: *mut c_void,
) -> Result<NonNull<c_void>, Failure> {
    let counter = shim::Counter {
        code: event.code,
        period,
        kind: event.kind,
        cpu,
        user: event.modes.include(true).into(),
        kernel: event.modes.include(false).into(),
    };
    // SAFETY: This may sleep. The handler is null, or `Counter::interrupting` keeps it valid.
    let event = from_err_ptr(unsafe { shim::rp_counter_create(&counter, handler) })?;
    NonNull::new(event).ok_or(Failure::Absent)
}

impl<T: Overflow> Counter<T> {
    /// A counter that only counts. Context: may sleep, but not under the CPU hotplug lock.
    pub(crate) fn counting(event: Event, cpu: u32) -> Result<Self, Failure> {
        // INVARIANT: The counter is new, and has no handler.
        Ok(Self {
            event: create(event, cpu, 0, core::ptr::null_mut())?,
            handler: None,
        })
    }

    /// A counter on the `gate`'s CPU that overflows every `period` events, if it
    /// [can](Counter::can_interrupt). Context: as for [`Counter::counting`].
    pub(crate) fn interrupting(
        event: Event,
        period: u64,
        (gate, index): (Arc<Gate<T>>, usize),
        sentry: T::Sentry,
    ) -> Result<Self, Failure> {
        let cpu = gate.cpu();
        let handler = Handler {
            overflow: Handler::<T>::overflow,
            deferred: Opaque::uninit(),
            gate,
            index,
            sentry: UnsafeCell::new(sentry),
        };
        let handler = KBox::into_raw(KBox::new(handler, platform::gfp()).map_err(Error::from)?);
        // SAFETY: The item is valid for writing, and does not move until it is freed.
        unsafe { rp_irq_work_init((*handler).deferred.get(), Handler::<T>::run_deferred) };
        let event = create(event, cpu, period, handler.cast()).inspect_err(|_| {
            // SAFETY: No counter is left that has the handler.
            unsafe { Handler::free(handler) }
        })?;
        // INVARIANT: Established just above.
        Ok(Self {
            event,
            handler: NonNull::new(handler),
        })
    }

    /// Whether its PMU has an interrupt. Context: any.
    pub(crate) fn can_interrupt(&self) -> bool {
        // SAFETY: The counter is valid by the invariant.
        unsafe { shim::rp_counter_interrupts(self.event.as_ptr()) }
    }

    /// Whether it was made to interrupt.
    pub(crate) fn has_handler(&self) -> bool {
        self.handler.is_some()
    }

    /// Whether it counts, which it never does again once its CPU has been offline. Context: any.
    pub(crate) fn is_active(&self) -> bool {
        // SAFETY: The counter is valid by the invariant.
        unsafe { shim::rp_counter_is_active(self.event.as_ptr()) }
    }

    /// The events up to its last overflow or update. Context: any.
    #[inline(always)]
    pub(crate) fn count(&self) -> u64 {
        // SAFETY: The counter is valid by the invariant.
        unsafe { shim::rp_counter_count(self.event.as_ptr()) }
    }

    /// Brings the count up to date, if this is its CPU. Context: any but NMI.
    pub(crate) fn update(&self) {
        // SAFETY: The counter is valid by the invariant.
        unsafe { shim::rp_counter_update(self.event.as_ptr()) }
    }
}

impl<T: Overflow> Drop for Counter<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant. Once the counter is released, no overflow is under way.
        unsafe {
            shim::rp_counter_release(self.event.as_ptr());
            if let Some(handler) = self.handler {
                Handler::free(handler.as_ptr());
            }
        }
    }
}

impl<T: Overflow> Handler<T> {
    /// # Safety
    ///
    /// `this` must be from a `KBox`, with its `irq_work` initialised, and no counter may have it.
    unsafe fn free(this: *mut Self) {
        // SAFETY: By this function's contract, nothing queues the item again.
        unsafe {
            rp_irq_work_sync((*this).deferred.get());
            drop(KBox::from_raw(this));
        }
    }

    /// # Safety
    ///
    /// Must be called by the shim, for an overflow of the counter that has the handler `this`.
    unsafe extern "C" fn overflow(
        this: *mut c_void,
        regs: *mut bindings::pt_regs,
        count: u64,
        is_nmi: bool,
    ) -> u64 {
        let mut place = MaybeUninit::uninit();
        // SAFETY: A handler outlives its counter. That overflows on one CPU, and never within its
        // own handler, so the sentry is this call's. `regs` are those of the code that is stopped.
        let (this, sentry, interrupt) = unsafe {
            let this = &*this.cast::<Self>();
            (
                this,
                &mut *this.sentry.get(),
                Interrupt::at(regs, &mut place),
            )
        };
        let now = board::now();
        let verdict = sentry.overflow(count, Stopped(interrupt), is_nmi, now);
        if !(is_nmi || verdict.is_deferred) {
            let mut end = now;
            // SAFETY: This is the gate's CPU with interrupts off. They were on in the code that is
            // stopped, or it took a page fault. Code that has the state disables faults, and then
            // they are not counted.
            unsafe { (this.gate).enter(|it| end = it.overflow(this.index, interrupt, now)) };
            sentry.charge_handler(end.wrapping_sub(now));
        } else {
            // SAFETY: The item is initialised, and `free` waits for it.
            unsafe { bindings::irq_work_queue(this.deferred.get()) };
        }
        verdict.period
    }

    /// # Safety
    ///
    /// `item` must be the `deferred` of a `Self`, being run.
    unsafe extern "C" fn run_deferred(item: *mut bindings::irq_work) {
        let mut place = MaybeUninit::uninit();
        // SAFETY: `free` waits until this returns. A hard item runs in an interrupt, on the CPU that
        // queued it, which is the gate's.
        unsafe {
            let this = &*container_of!(Opaque::cast_from(item), Self, deferred);
            let thread = Interrupt::resuming(&mut place);
            this.gate
                .enter(|it| it.finish_overflows(this.index, thread));
        }
    }
}
