// SPDX-License-Identifier: MIT OR Apache-2.0

//! A one-shot timer on `CLOCK_MONOTONIC` that one thread can postpone without waking another.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustix::io::{read, retry_on_intr};
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};

/// The expiry of a disarmed timer.
pub(super) const NEVER: u64 = u64::MAX;
const SECOND_NS: u64 = 1_000_000_000;

pub(super) struct Timer {
    descriptor: OwnedFd,
    expiry_ns: AtomicU64,
}

impl Timer {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            descriptor: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
            expiry_ns: AtomicU64::new(NEVER),
        })
    }

    pub(super) fn get_expiry_ns(&self) -> u64 {
        self.expiry_ns.load(SeqCst)
    }

    /// Replaces the expiry with the absolute time `expiry_ns`, or disarms the timer for `NEVER`.
    pub(super) fn set(&self, expiry_ns: u64) {
        self.expiry_ns.store(expiry_ns, SeqCst);
        let setting = Itimerspec {
            it_interval: make_timespec(0),
            it_value: make_timespec(if expiry_ns == NEVER { 0 } else { expiry_ns }),
        };
        // It fails only for an invalid descriptor or time.
        let _ = timerfd_settime(&self.descriptor, TimerfdTimerFlags::ABSTIME, &setting);
    }

    /// Blocks until the timer expires.
    pub(super) fn wait(&self) -> io::Result<()> {
        retry_on_intr(|| read(&self.descriptor, &mut [0; 8]))?;
        Ok(())
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

pub(super) fn get_time_ns() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * SECOND_NS + time.tv_nsec as u64
}

pub(super) fn make_timespec(time_ns: u64) -> Timespec {
    Timespec {
        tv_sec: (time_ns / SECOND_NS) as _,
        tv_nsec: (time_ns % SECOND_NS) as _,
    }
}
