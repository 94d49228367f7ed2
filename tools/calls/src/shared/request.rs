// SPDX-License-Identifier: MIT OR Apache-2.0

//! How a thread asks the collector for something, and waits.
//!
//! A thread cannot find out whether a system call would get it killed. So it spins until the
//! collector, which can see its seccomp state, allows it to sleep.

use core::hint;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use core::time::Duration;

use rustix::io::Errno;
use rustix::thread::futex;

use super::get_header;
use crate::{clock, syscall};

/// The time that the collector gets to complete a request.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(30);
/// The interval at which a sleeping thread checks that the collector is alive.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);
/// The longest scheduler tick. A longer step of the coarse clock means that the thread did not run.
const MAX_TICK: Duration = Duration::from_millis(10);

/// The collector's `poll_time` at the start of the last wait that timed out. While it has not polled
/// since then, nothing waits for it.
static STALLED_POLL_TIME: AtomicU64 = AtomicU64::new(0);

/// The bits of a request's options.
pub(crate) mod option {
    /// To a save: the process is exiting.
    pub(crate) const EXITING: u32 = 1 << 0;
    /// To an export: only the requesting thread's counts.
    pub(crate) const ONLY_THREAD: u32 = 1 << 1;
    /// To a save: the program has called its first hook.
    pub(crate) const FIRST_CALL: u32 = 1 << 2;
}

/// One thread's requests of one kind. They are numbered, so a signal handler may nest another.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Request {
    submitted_sequence: AtomicU32,
    accepted_sequence: AtomicU32,
    completed_sequence: AtomicU32,
    options: AtomicU32,
    /// Nonzero if the thread had no seccomp filter beyond those that the program started with.
    allows_syscalls: AtomicU32,
    errno: AtomicU32,
    reply_start: AtomicPtr<u8>,
    reply_length: AtomicUsize,
}

/// A request that the collector has to complete.
#[derive(Clone, Copy)]
pub(crate) struct PendingRequest {
    sequence: u32,
    pub(crate) options: u32,
}

fn has_reached(counter: u32, sequence: u32) -> bool {
    counter.wrapping_sub(sequence) as i32 >= 0
}

fn check_collector() -> Result<(), Errno> {
    match get_header().collector_futex.load(Acquire) & libc::FUTEX_OWNER_DIED {
        0 => Ok(()),
        _ => Err(Errno::SRCH),
    }
}

/// Spins until `condition` holds, for at most `timeout` of the caller's own CPU time.
pub(super) fn spin_until(timeout: Duration, condition: impl Fn() -> bool) -> Result<(), Errno> {
    let get_poll_time = || get_header().poll_time.load(Relaxed);
    // Unlike the precise clocks, the coarse ones never fall back from the vDSO to a system call.
    let read_clock = || clock::read(libc::CLOCK_MONOTONIC_COARSE);
    let initial_poll_time = get_poll_time();
    let mut elapsed = Duration::ZERO;
    let mut previous_time = read_clock();
    while !condition() {
        check_collector()?;
        if STALLED_POLL_TIME.load(Relaxed) == get_poll_time() {
            return Err(Errno::TIMEDOUT);
        }
        if elapsed > timeout {
            STALLED_POLL_TIME.store(initial_poll_time, Relaxed);
            return Err(Errno::TIMEDOUT);
        }
        (0..64).for_each(|_| hint::spin_loop());
        let time = read_clock();
        elapsed += Duration::from_nanos(time.saturating_sub(previous_time)).min(MAX_TICK);
        previous_time = time;
    }
    Ok(())
}

// The requesting thread's side.
impl Request {
    /// Submits a request and waits for it, with no system call unless the collector allows them.
    ///
    /// After `accept_timeout` it fails with `ETIMEDOUT`; the collector still serves the request.
    pub(crate) fn call_sandboxed(
        &self,
        options: u32,
        accept_timeout: Duration,
    ) -> Result<(), Errno> {
        let sequence = self.submit(options);
        let is_accepted = || has_reached(self.accepted_sequence.load(Acquire), sequence);
        spin_until(accept_timeout, is_accepted)?;
        if self.allows_syscalls() {
            return self.sleep_until_completed(sequence);
        }
        self.spin_until_completed(sequence, COMPLETION_TIMEOUT)
    }

    /// Submits a request and waits for it for at most `timeout`, with no system call at all.
    pub(crate) fn call_spinning(&self, options: u32, timeout: Duration) -> Result<(), Errno> {
        self.spin_until_completed(self.submit(options), timeout)
    }

    /// Submits a request, wakes the collector and sleeps. Returns the reply, which is valid until
    /// the next request.
    pub(crate) fn call(&self, options: u32) -> Result<&[u8], Errno> {
        let sequence = self.submit(options);
        syscall::notify_futex(&get_header().wakeup_futex);
        self.sleep_until_completed(sequence)?;
        let start = self.reply_start.load(Relaxed);
        super::get_bytes(start, self.reply_length.load(Relaxed)).ok_or(Errno::FAULT)
    }

    /// Whether the collector allowed system calls when it accepted the last request.
    pub(crate) fn allows_syscalls(&self) -> bool {
        self.allows_syscalls.load(Relaxed) != 0
    }

    fn submit(&self, options: u32) -> u32 {
        self.allows_syscalls.store(0, Relaxed);
        self.options.fetch_or(options, Relaxed);
        let previous_sequence = self.submitted_sequence.fetch_add(1, Release);
        previous_sequence.wrapping_add(1)
    }

    fn spin_until_completed(&self, sequence: u32, timeout: Duration) -> Result<(), Errno> {
        let is_completed = || has_reached(self.completed_sequence.load(Acquire), sequence);
        spin_until(timeout, is_completed)?;
        self.get_result()
    }

    fn sleep_until_completed(&self, sequence: u32) -> Result<(), Errno> {
        let deadline = clock::get_monotonic_time() + COMPLETION_TIMEOUT;
        loop {
            let completed_sequence = self.completed_sequence.load(Acquire);
            if has_reached(completed_sequence, sequence) {
                return self.get_result();
            }
            check_collector()?;
            if clock::get_monotonic_time() > deadline {
                return Err(Errno::TIMEDOUT);
            }
            clock::wait_on_futex(
                &self.completed_sequence,
                completed_sequence,
                LIVENESS_INTERVAL,
            );
        }
    }

    fn get_result(&self) -> Result<(), Errno> {
        match self.errno.load(Relaxed) {
            0 => Ok(()),
            errno => Err(Errno::from_raw_os_error(errno as i32)),
        }
    }
}

// The collector's side.
impl Request {
    /// Returns the latest request, if it has not been accepted.
    pub(crate) fn take_submitted(&self) -> Option<PendingRequest> {
        let sequence = self.submitted_sequence.load(Acquire);
        (sequence != self.accepted_sequence.load(Relaxed)).then(|| PendingRequest {
            sequence,
            options: self.options.swap(0, Relaxed),
        })
    }

    pub(crate) fn accept(&self, request: PendingRequest, allows_syscalls: bool) {
        self.allows_syscalls.store(allows_syscalls.into(), Relaxed);
        self.accepted_sequence.store(request.sequence, Release);
    }

    /// Wakes the thread with `result`, whose bytes must be in shared memory.
    pub(crate) fn complete(&self, request: PendingRequest, result: Result<&[u8], Errno>) {
        let errno = result.err().map_or(0, Errno::raw_os_error);
        let reply = result.unwrap_or_default();
        self.errno.store(errno as u32, Relaxed);
        self.reply_start.store(reply.as_ptr().cast_mut(), Relaxed);
        self.reply_length.store(reply.len(), Relaxed);
        self.completed_sequence.store(request.sequence, Release);
        _ = futex::wake(&self.completed_sequence, futex::Flags::empty(), 1);
    }
}
