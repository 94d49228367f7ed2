// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads clocks, and waits with a timeout.

use core::sync::atomic::AtomicU32;
use core::time::Duration;

use rustix::thread::{Timespec, futex};

/// Returns the time of `clock` in nanoseconds, or 0 if it cannot be read.
pub(crate) fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: The call only fills `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(crate) fn get_monotonic_time() -> Duration {
    Duration::from_nanos(read(libc::CLOCK_MONOTONIC))
}

/// Sleeps while `word` is `value`, for at most `timeout`. It may return early.
pub(crate) fn wait_on_futex(word: &AtomicU32, value: u32, timeout: Duration) {
    let timeout = Timespec::try_from(timeout).ok();
    _ = futex::wait(word, futex::Flags::empty(), value, timeout.as_ref());
}
