// SPDX-License-Identifier: MIT OR Apache-2.0

//! The list in which threads register, so that the collector and their own process find them.

use core::cell::UnsafeCell;
use core::mem;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use rustix::fd::OwnedFd;

use super::{Link, ListNode, Shareable, get_header};
use crate::thread::Thread;

/// The constants of one process, from its start or its fork.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ProcessInfo {
    /// Nonzero, and unique among the processes that share the memory.
    pub(crate) id: u64,
    /// In the process's own PID namespace.
    pub(crate) pid: i32,
    pub(crate) monotonic_start: u64,
    pub(crate) realtime_start: u64,
    /// The nanoseconds of CPU time that it used before it began to count.
    pub(crate) initial_cpu_time: u64,
    /// A `CLOCK_BOOTTIME` not later than its fork. Zero for the process that created the memory.
    pub(crate) min_fork_time: u64,
}

impl ProcessInfo {
    pub(crate) fn is_forked(&self) -> bool {
        self.min_fork_time != 0
    }
}

/// A robust mutex that one thread holds for ever. The kernel marks it when that thread exits, is
/// killed or calls `exec`, and neither side needs a system call.
#[repr(C)]
pub(crate) struct LivenessLock(UnsafeCell<libc::pthread_mutex_t>);

impl LivenessLock {
    pub(crate) fn new() -> Self {
        Self(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER))
    }

    /// Locks it for the calling thread. Call it once.
    pub(crate) fn acquire(&'static self) {
        // SAFETY: The attributes are initialised before use. The mutex does not move, and outlives
        // the calling thread.
        unsafe {
            let mut attributes = mem::zeroed();
            libc::pthread_mutexattr_init(&mut attributes);
            libc::pthread_mutexattr_setrobust(&mut attributes, libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(self.0.get(), &attributes);
            libc::pthread_mutex_trylock(self.0.get());
        }
    }

    /// Marks a lock that was never acquired as if its thread had ended.
    pub(crate) fn abandon(&self) {
        self.get_futex().store(libc::FUTEX_OWNER_DIED, Release);
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.get_futex().load(Acquire) & libc::FUTEX_OWNER_DIED == 0
    }

    fn get_futex(&self) -> &AtomicU32 {
        // SAFETY: In glibc's ABI the futex word is the mutex's first field.
        unsafe { AtomicU32::from_ptr(self.0.get().cast()) }
    }
}

/// An entry of the registry. It is reused, but never freed.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Slot {
    next: Link<Self>,
    /// Null if the slot is free.
    thread: Link<Thread>,
    /// The thread's [`ProcessInfo::id`], from its registration until it is known to have ended.
    process_id: AtomicU64,
    /// How many other threads are using the thread's data.
    pin_count: AtomicU32,
    /// Nonzero once the collector has taken the thread.
    is_tracked: AtomicU32,
}

// SAFETY: It has only atomics.
unsafe impl Shareable for Slot {}

impl ListNode for Slot {
    fn get_next(&self) -> &Link<Self> {
        &self.next
    }
}

impl Slot {
    /// Hides an ended thread from its process. [`poll_slots`] then frees it.
    pub(crate) fn unregister(&self) {
        self.process_id.store(0, SeqCst);
    }
}

/// Registers `thread`, unless there is no memory.
pub(crate) fn register(thread: &'static Thread) -> Option<()> {
    let header = get_header();
    let claim_slot =
        |slot: &&Slot| slot.thread.get().is_none() && slot.thread.replace(None, thread);
    let slot = header.slots.iter().find(claim_slot).or_else(|| {
        let slot = &*header.arena.store(Slot::default())?;
        slot.thread.set(Some(thread));
        header.slots.push(slot);
        Some(slot)
    })?;
    slot.process_id.store(thread.process.id, SeqCst);
    Some(())
}

/// Calls `visit` for each registered thread of the process `process_id`.
pub(crate) fn visit_threads(process_id: u64, mut visit: impl FnMut(&Thread)) {
    let is_member = |slot: &&Slot| slot.process_id.load(SeqCst) == process_id;
    for slot in get_header().slots.iter().filter(is_member) {
        slot.pin_count.fetch_add(1, SeqCst);
        if let Some(thread) = is_member(&slot).then(|| slot.thread.get()).flatten() {
            visit(thread);
        }
        slot.pin_count.fetch_sub(1, SeqCst);
    }
}

/// Offers each new thread to `track` until that succeeds, and frees the unregistered ones.
pub(crate) fn poll_slots(
    file: &OwnedFd,
    mut track: impl FnMut(&'static Slot, &'static Thread) -> Option<()>,
) {
    for slot in get_header().slots.iter() {
        let is_registered = slot.process_id.load(SeqCst) != 0;
        let is_tracked = slot.is_tracked.load(Relaxed) != 0;
        let Some(thread) = slot.thread.get() else {
            continue;
        };
        if is_registered && !is_tracked && track(slot, thread).is_some() {
            slot.is_tracked.store(1, Relaxed);
        } else if is_tracked && !is_registered && slot.pin_count.load(SeqCst) == 0 {
            thread.arena.free(file);
            slot.is_tracked.store(0, Relaxed);
            slot.thread.set(None);
        }
    }
}
