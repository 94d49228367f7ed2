// SPDX-License-Identifier: MIT OR Apache-2.0

//! System call wrappers that both the program and the collector use.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Release};

use rustix::thread::futex;

/// Returns the calling thread's `errno`.
pub(crate) fn get_errno() -> c_int {
    // SAFETY: The pointer is to this thread's variable.
    unsafe { *libc::__errno_location() }
}

/// Ends the process with `status`, without exit handlers or the interposed `_exit`.
pub(crate) fn exit_group(status: c_int) -> ! {
    loop {
        // SAFETY: The call takes no pointer.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

/// Increments `counter` and wakes one thread that waits on it.
pub(crate) fn notify_futex(counter: &AtomicU32) {
    counter.fetch_add(1, Release);
    _ = futex::wake(counter, futex::Flags::empty(), 1);
}
