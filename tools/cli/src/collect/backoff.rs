// SPDX-License-Identifier: MIT OR Apache-2.0

//! How long to wait before trying a board or the server again.

use std::time::Duration;

pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Pauses that double.
pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) fn new() -> Self {
        Self(FIRST_PAUSE)
    }

    /// The next one. Chance shortens it, so that all who failed together do not come back together.
    pub(super) fn pause(&mut self) -> Duration {
        let pause = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = LONGEST_PAUSE.min(2 * self.0);
        pause
    }
}
