// SPDX-License-Identifier: GPL-2.0

//! Tells an observer of every process and its parent: those that exist, and those to come.
//!
//! Process ids are those of the initial namespace.
//!
//! Unregistering a tracepoint probe, and registering one again, both wait for an SRCU grace period.
//! That needs per-CPU workers, which a real-time task can starve. So the first [`Watch`] registers
//! the probe, and it stays until the module is unloaded.

use core::cell::UnsafeCell;
use core::ptr::{self, NonNull, null_mut};
use core::sync::atomic::{AtomicPtr, Ordering};

use kernel::bindings::{self, task_struct, tracepoint};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::{compat::EOPNOTSUPP, shim};

/// Whether this kernel can tell of forks. If not, it lacks the functions that [`Watch`] calls.
pub(crate) const CAN_WATCH: bool = cfg!(CONFIG_TRACEPOINTS);

/// Context of its methods: may not sleep.
pub(crate) trait Observer: Send + Sync {
    /// `child` exists, and is `parent`'s. Parents are told of before their children.
    fn exists(&self, parent: u32, child: u32);
    /// `parent` has made `child`, which has not run yet.
    fn forked(&self, parent: u32, child: u32);
}

/// The process that has the thread which the caller knows as `pid`. Context: a system call.
pub(crate) fn find_process(pid: u32) -> Option<u32> {
    // SAFETY: Any number may be looked up.
    Some(unsafe { shim::rp_find_process(pid) }).filter(|&process| process != 0)
}

/// One more than the highest id that a process can ever get.
pub(crate) fn pid_limit() -> u32 {
    // SAFETY: It has no preconditions.
    unsafe { shim::rp_pid_limit() }
}

/// One for a session, and one each for the flight recorder and its replacement.
const MAX_OBSERVERS: usize = 3;

type ObserverSlots = [Option<NonNull<dyn Observer>>; MAX_OBSERVERS];

/// # Invariants
///
/// The slots are accessed only under the shim's raw spinlock, and point to valid observers.
struct Observers(UnsafeCell<ObserverSlots>);

// SAFETY: The lock serialises access, and observers can be shared.
unsafe impl Sync for Observers {}

static OBSERVERS: Observers = Observers(UnsafeCell::new([None; MAX_OBSERVERS]));
/// The tracepoint that has the probe, or null.
static TRACEPOINT: AtomicPtr<tracepoint> = AtomicPtr::new(null_mut());

const PROBE: *mut c_void = handle_fork as *mut c_void;

/// Calls `function`, which may not sleep, with the observers locked. Context: a task.
fn with_observers<R>(function: impl FnOnce(&mut ObserverSlots) -> R) -> R {
    // SAFETY: The lock is released below.
    unsafe { shim::rp_fork_observers_lock() };
    // SAFETY: The lock is held, as the invariant requires.
    let result = function(unsafe { &mut *OBSERVERS.0.get() });
    // SAFETY: Locked above.
    unsafe { shim::rp_fork_observers_unlock() };
    result
}

/// Observes until it is dropped.
///
/// # Invariants
///
/// One slot of [`OBSERVERS`] points to `observer`.
pub(crate) struct Watch<T: Observer> {
    observer: Arc<T>,
}

impl<T: Observer + 'static> Watch<T> {
    /// Starts observing. Context: may sleep.
    pub(crate) fn new(observer: Arc<T>) -> Result<Self> {
        register_probe()?;
        with_observers(|slots| -> Result {
            let slot = slots.iter_mut().find(|slot| slot.is_none()).ok_or(EBUSY)?;
            // INVARIANT: `drop` clears the slot before it releases the observer.
            *slot = Some(NonNull::from(&*observer as &dyn Observer));
            Ok(())
        })?;
        // Only now, so that no process is missed by both the list and the probe.
        let data = Arc::as_ptr(&observer).cast_mut().cast();
        // SAFETY: `data` points to a `T`, and `visit` is not called after this returns.
        unsafe { shim::rp_for_each_process(Self::visit, data) };
        Ok(Self { observer })
    }

    /// # Safety
    ///
    /// `data` must point to a `T`.
    unsafe extern "C" fn visit(data: *mut c_void, parent: u32, child: u32) {
        // SAFETY: By this function's contract.
        unsafe { &*data.cast::<T>() }.exists(parent, child);
    }
}

impl<T: Observer> Drop for Watch<T> {
    fn drop(&mut self) {
        let observer = Arc::as_ptr(&self.observer);
        with_observers(|slots| {
            for slot in slots {
                slot.take_if(|other| ptr::addr_eq(other.as_ptr(), observer));
            }
        });
    }
}

/// Unregisters the probe when it is dropped, which may sleep. It must outlive every [`Watch`].
pub(crate) struct ProbeGuard;

impl Drop for ProbeGuard {
    fn drop(&mut self) {
        let tracepoint = TRACEPOINT.swap(null_mut(), Ordering::Relaxed);
        if CAN_WATCH && !tracepoint.is_null() {
            // SAFETY: The probe is registered with this tracepoint, and with no data.
            unsafe {
                bindings::tracepoint_probe_unregister(tracepoint, PROBE, null_mut());
                shim::rp_probes_synchronize();
            }
        }
    }
}

/// Registers the probe, unless it is registered already. Context: may sleep.
fn register_probe() -> Result {
    if !CAN_WATCH {
        return Err(EOPNOTSUPP);
    }
    // Pairs with the store below.
    if !TRACEPOINT.load(Ordering::Acquire).is_null() {
        return Ok(());
    }
    let mut found: *mut tracepoint = null_mut();
    // SAFETY: `find` gets what it asks for, and is not called after this returns.
    unsafe { bindings::for_each_kernel_tracepoint(Some(find), (&raw mut found).cast()) };
    if found.is_null() {
        return Err(EOPNOTSUPP);
    }
    let priority = bindings::TRACEPOINT_DEFAULT_PRIO as c_int;
    // SAFETY: The shim checks that the tracepoint's probes have this type, and `ProbeGuard`
    // unregisters it before the module is freed.
    let status = unsafe {
        bindings::tracepoint_probe_register_prio_may_exist(found, PROBE, null_mut(), priority)
    };
    // A session and the flight recorder can start at the same time.
    if status != EEXIST.to_errno() {
        to_result(status)?;
    }
    TRACEPOINT.store(found, Ordering::Release);
    Ok(())
}

/// # Safety
///
/// `parent` and `child` must be valid.
unsafe extern "C" fn handle_fork(
    _data: *mut c_void,
    parent: *mut task_struct,
    child: *mut task_struct,
) {
    // SAFETY: By this function's contract; a task's process id never changes.
    // CAST: Process ids are not negative.
    let (parent, child) = unsafe { ((*parent).tgid as u32, (*child).tgid as u32) };
    // A new thread is no new process.
    if parent == child {
        return;
    }
    with_observers(|slots| {
        for observer in slots.iter().flatten() {
            // SAFETY: The observer is valid while the lock is held, by the invariant.
            unsafe { observer.as_ref() }.forked(parent, child);
        }
    });
}

/// # Safety
///
/// `tracepoint` must be valid, and `found` must point to a pointer that may be written.
unsafe extern "C" fn find(tracepoint: *mut tracepoint, found: *mut c_void) {
    // SAFETY: By this function's contract; a tracepoint's name is a static string.
    unsafe {
        if CStr::from_char_ptr((*tracepoint).name) == c"sched_process_fork" {
            *found.cast() = tracepoint;
        }
    }
}
