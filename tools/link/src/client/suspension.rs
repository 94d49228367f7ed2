// SPDX-License-Identifier: MIT OR Apache-2.0

//! Detects that this process did not run for long enough that the board dropped its connection.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::transport::{IDLE_TIMEOUT, KEEP_ALIVE};

/// A shorter gap between two updates cannot have caused the board's idle timeout.
const MIN_SUSPENSION: Duration = IDLE_TIMEOUT.saturating_sub(KEEP_ALIVE);

/// Times are on `CLOCK_BOOTTIME`, which also counts while the machine sleeps.
#[derive(Default)]
struct State {
    last_update: Option<Duration>,
    /// The end and the length of the latest suspension.
    suspension: Option<(Duration, Duration)>,
}

impl State {
    /// Returns the length of a suspension that can explain a connection failure at `now`.
    fn update(&mut self, now: Duration) -> Option<Duration> {
        let gap = now.saturating_sub(self.last_update.replace(now).unwrap_or(now));
        if gap >= MIN_SUSPENSION {
            self.suspension = Some((now, gap));
        }
        // Datagrams that were queued during the suspension restart this end's idle timeout.
        let (end, length) = self.suspension?;
        (now.saturating_sub(end) < 2 * IDLE_TIMEOUT).then_some(length)
    }
}

#[derive(Clone, Default)]
pub(super) struct SuspensionDetector(Arc<Mutex<State>>);

impl SuspensionDetector {
    /// Updates the detector for as long as the runtime exists.
    pub(super) async fn run(self) {
        loop {
            self.find_recent_suspension();
            tokio::time::sleep(KEEP_ALIVE).await;
        }
    }

    /// Returns the length of a suspension that can explain a connection failure now.
    pub(super) fn find_recent_suspension(&self) -> Option<Duration> {
        let mut state = self.0.lock().ok()?;
        state.update(clock_gettime(ClockId::Boottime).try_into().ok()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update_at(times_s: impl IntoIterator<Item = u64>) -> Option<Duration> {
        let mut state = State::default();
        times_s
            .into_iter()
            .map(Duration::from_secs)
            .fold(None, |_, now| state.update(now))
    }

    #[test]
    fn a_recent_long_gap_is_a_suspension() {
        assert_eq!(
            update_at((100..105).chain(120..133)),
            Some(Duration::from_secs(16))
        );
    }

    #[test]
    fn a_short_gap_is_no_suspension() {
        assert_eq!(update_at([100, 105, 106]), None);
    }

    #[test]
    fn an_old_suspension_explains_no_failure() {
        assert_eq!(update_at((100..105).chain(120..160)), None);
    }
}
