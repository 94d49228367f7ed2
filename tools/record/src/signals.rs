// SPDX-License-Identifier: MIT OR Apache-2.0

//! The signals that end a recording.

use std::ffi::c_int;
use std::{mem, ptr};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Returns `SIGINT`, `SIGTERM` and, unless it is ignored as under `nohup`, `SIGHUP`.
pub fn get_stop_signals() -> &'static [c_int] {
    if is_ignored(SIGHUP) {
        &[SIGINT, SIGTERM]
    } else {
        &[SIGINT, SIGTERM, SIGHUP]
    }
}

#[allow(unsafe_code)]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: All zeroes are a valid `sigaction`. With a null new action, the call only writes the
    // current one to `action`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
