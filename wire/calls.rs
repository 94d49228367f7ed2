// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The records of a dump of call counts, which `librprof_calls` writes as a session of its own.
//!
//! Descriptions name its threads and code, as those of one address space on one CPU.

use super::bytes::{Malformed, Reader, Writer};
use super::records::{Field, records};

/// The unit of CPU time, in nanoseconds.
pub const TICK: u64 = 1_000_000;
/// The CPU that descriptions name.
pub const CPU: u16 = 0;
/// The address space that descriptions name.
pub const SPACE: u64 = 1;
/// The [`Arc::caller`] of a call that has no instrumented function under it.
pub const NO_CALLER: u64 = 0;
/// The [`Clock::thread`] of a process's CPU time that no other clock accounts for.
pub const NO_THREAD: u64 = 0;

records! {
    /// Any record of a dump.
    Record:

    /// What the dump covers. It comes first.
    0xd0 => Dump<'a> {
        /// Random bytes that all the dumps of one process share.
        run: &'a [u8],
        /// Nanoseconds since the process began to count.
        time: u64,
        /// 1 if it holds every thread, 0 if only one.
        whole: u8,
        /// 1 if the process was exiting.
        last: u8,
        /// Calls that were not counted, for want of memory.
        uncounted: u64,
    }

    /// The CPU time of a thread, in ticks. What its arcs do not account for was not sampled.
    0xd1 => Clock {
        /// A [`Thread::id`](super::description::Thread::id).
        thread: u64,
        /// All that it used while it was counting.
        due: u64,
        /// The part in which no instrumented function was on its stack.
        outside: u64,
    }

    /// The calls from one function to another in one thread.
    0xd2 => Arc {
        /// A [`Thread::id`](super::description::Thread::id).
        thread: u64,
        /// The start of the nearest instrumented function under the callee, or [`NO_CALLER`].
        caller: u64,
        /// The start of the function that was called.
        callee: u64,
        /// Zero, unless `caller` is inlined and may have been left without a word: then an address
        /// in the calling instruction.
        site: u64,
        /// How many calls.
        calls: u64,
        /// Ticks in which the callee was running.
        own: u64,
        /// Ticks in which this was the outermost call of the callee on the stack.
        total: u64,
    }
}
