// SPDX-License-Identifier: MIT OR Apache-2.0

//! Prepares the process for hundreds of connections that come and go.

/// Each QUIC endpoint has a zeroed buffer of 3 MB, and touches little of it. Once one such block
/// has been freed, glibc would take the next from its heap and clear it, making it all resident.
#[allow(unsafe_code)]
pub(super) fn allow_many_connections() {
    #[cfg(target_env = "gnu")]
    // SAFETY: It takes only numbers, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
