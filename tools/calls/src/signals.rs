// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps the signals that the library's own system calls raise from reaching the program.

use core::ffi::c_int;
use core::{mem, ptr};

/// Blocks every signal in the calling thread while it lives.
pub(crate) struct SignalGuard {
    old_mask: libc::sigset_t,
    discarded_signals: libc::sigset_t,
}

impl SignalGuard {
    /// Those of `discarded_signals` that are raised before the guard is dropped are not delivered.
    pub(crate) fn block_all(discarded_signals: &[c_int]) -> Self {
        // SAFETY: Zeros are an empty signal set, and the pointers are to local variables.
        unsafe {
            let mut guard: Self = mem::zeroed();
            let mut signals = mem::zeroed();
            libc::sigfillset(&mut signals);
            libc::pthread_sigmask(libc::SIG_SETMASK, &signals, &mut guard.old_mask);
            libc::sigpending(&mut signals);
            for &signal in discarded_signals {
                if libc::sigismember(&signals, signal) == 0 {
                    libc::sigaddset(&mut guard.discarded_signals, signal);
                }
            }
            guard
        }
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        const KERNEL_SIGSET_SIZE: usize = 8;
        // SAFETY: Zeros are a timeout, and the pointers are to this guard. Unlike `sigtimedwait`,
        // the system call is not a cancellation point.
        unsafe {
            let timeout: libc::timespec = mem::zeroed();
            let (number, signals) = (libc::SYS_rt_sigtimedwait, &self.discarded_signals);
            while libc::syscall(number, signals, 0usize, &timeout, KERNEL_SIGSET_SIZE) > 0 {}
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.old_mask, ptr::null_mut());
        }
    }
}
