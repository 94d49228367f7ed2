// SPDX-License-Identifier: MIT OR Apache-2.0

//! Lets the thread that reads a session keep up among hundreds of busy ones.
//!
//! Its work is a small part of the session's budget, but its fair share of a CPU may be less still.

use std::sync::{Arc, Mutex, Weak};

use rustix::process::{Pid, getpriority_process, setpriority_process};

/// About nine ordinary threads' share.
pub(crate) const NICENESS: i32 = -10;

/// Raises a thread's priority until it is dropped.
#[derive(Debug)]
pub(crate) struct Haste {
    thread: Pid,
}

impl Haste {
    /// Raises the caller's. Sessions that overlap share it, so that the last one restores it.
    pub(crate) fn begin() -> Option<Arc<Self>> {
        static CURRENT: Mutex<Weak<Haste>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock().ok()?;
        current.upgrade().or_else(|| {
            let thread = rustix::thread::gettid();
            // Whoever has run this through `nice` has had a reason.
            getpriority_process(Some(thread))
                .ok()
                .filter(|&it| it == 0)?;
            setpriority_process(Some(thread), NICENESS).ok()?;
            let haste = Arc::new(Self { thread });
            *current = Arc::downgrade(&haste);
            Some(haste)
        })
    }
}

impl Drop for Haste {
    fn drop(&mut self) {
        // Giving priority up needs no privilege.
        let _ = setpriority_process(Some(self.thread), 0);
    }
}
