// SPDX-License-Identifier: MIT OR Apache-2.0

//! Polls for conditions, so that tests do not depend on the host's speed.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(180);

/// Polls until `condition` is true. Panics with `description` after the timeout.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(
            Instant::now() < deadline,
            "timed out after {TIMEOUT:?} waiting for: {description}"
        );
        thread::sleep(Duration::from_millis(20));
    }
}

/// Waits until the file at `path` exists and is not empty.
#[track_caller]
pub fn wait_for_data(path: &Path) {
    let description = format!("data in {}", path.display());
    wait_until(&description, || {
        path.metadata().is_ok_and(|file| file.len() > 0)
    });
}
