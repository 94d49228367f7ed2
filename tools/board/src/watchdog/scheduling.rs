// SPDX-License-Identifier: MIT OR Apache-2.0

//! Safe calls that change how this process's threads are scheduled. None of them allocates.

#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;

use libc::{c_int, sched_attr};
use rustix::fs::{Mode, OFlags, RawDir, open};
use rustix::process::{Pid, getpid, getpriority_process};

const EMPTY_ATTRIBUTES: sched_attr = sched_attr {
    size: size_of::<sched_attr>() as u32,
    sched_policy: 0,
    sched_flags: 0,
    sched_nice: 0,
    sched_priority: 0,
    sched_runtime: 0,
    sched_deadline: 0,
    sched_period: 0,
};

/// A scheduling policy with its parameters, apart from the niceness.
#[derive(Clone, Copy)]
pub(super) enum Policy {
    /// `SCHED_OTHER`, `SCHED_BATCH`, `SCHED_FIFO` or `SCHED_RR`.
    Priority { policy: u32, priority: u32 },
    /// `SCHED_DEADLINE`.
    Deadline { runtime_ns: u64, period_ns: u64 },
}

impl Policy {
    /// Returns the calling thread's policy. Fails unless that is a [`Policy::Priority`].
    pub(super) fn get_current() -> io::Result<Self> {
        let mut attributes = EMPTY_ATTRIBUTES;
        let size = attributes.size;
        // SAFETY: The kernel writes at most `size` bytes, and any bytes are a valid `sched_attr`.
        if unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let (policy, priority) = (attributes.sched_policy, attributes.sched_priority);
        match policy as c_int {
            libc::SCHED_OTHER | libc::SCHED_BATCH | libc::SCHED_FIFO | libc::SCHED_RR => {
                Ok(Self::Priority { policy, priority })
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Gives `thread` this policy, and keeps its niceness.
    pub(super) fn apply(self, thread: Pid) -> io::Result<()> {
        let attributes = match self {
            Self::Priority { policy, priority } => sched_attr {
                sched_policy: policy,
                sched_priority: priority,
                sched_nice: getpriority_process(Some(thread))?,
                ..EMPTY_ATTRIBUTES
            },
            Self::Deadline {
                runtime_ns,
                period_ns,
            } => sched_attr {
                sched_policy: libc::SCHED_DEADLINE as u32,
                // Without this flag, a deadline thread cannot spawn threads.
                sched_flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
                sched_runtime: runtime_ns,
                sched_deadline: period_ns,
                sched_period: period_ns,
                ..EMPTY_ATTRIBUTES
            },
        };
        let thread_id = thread.as_raw_pid();
        // SAFETY: The kernel reads `attributes.size` bytes, which is the size of `attributes`.
        if unsafe { libc::syscall(libc::SYS_sched_setattr, thread_id, &raw const attributes, 0) }
            != 0
        {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }
}

/// Calls `visit` with the ID of each thread of this process, starting with the main thread.
pub(super) fn for_each_thread(mut visit: impl FnMut(Pid)) {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(directory) = open(c"/proc/self/task", flags, Mode::empty()) else {
        return visit(getpid());
    };
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(directory, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let name = entry.file_name().to_str().unwrap_or_default();
        // A /proc of another PID namespace lists IDs that belong to other processes here.
        if let Some(thread) = name.parse().ok().and_then(Pid::from_raw) {
            if send_signal(thread, 0) {
                visit(thread);
            }
        }
    }
}

/// Interrupts the system call that `thread` is blocked in, so that it checks its condition again.
pub(super) fn restart_system_call(thread: Pid) {
    extern "C" fn ignore_signal(_: c_int) {}
    let handler: extern "C" fn(c_int) = ignore_signal;
    // SAFETY: The handler does nothing, and nothing else in this process uses `SIGURG`.
    unsafe { libc::signal(libc::SIGURG, handler as libc::sighandler_t) };
    send_signal(thread, libc::SIGURG);
}

/// Returns whether `thread` is a thread of this process. A `signal` of 0 only checks that.
fn send_signal(thread: Pid, signal: c_int) -> bool {
    let (process_id, thread_id) = (getpid().as_raw_pid(), thread.as_raw_pid());
    // SAFETY: `tgkill` takes no pointer.
    unsafe { libc::syscall(libc::SYS_tgkill, process_id, thread_id, signal) == 0 }
}

pub(super) fn call_at_exit(callback: extern "C" fn()) {
    // SAFETY: `callback` is a safe function of this program, so it stays mapped until the exit.
    unsafe { libc::atexit(callback) };
}
