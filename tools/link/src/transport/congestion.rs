// SPDX-License-Identifier: MIT OR Apache-2.0

//! The board's congestion control: CUBIC, which still lets it answer after an outage.
//!
//! With its window full and data waiting, quinn sends nothing, not even an acknowledgement, until
//! its next probe. Probes back off, so a host would give up on a link that had come back.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory, Cubic, CubicConfig};
use quinn_proto::RttEstimator;

/// A second's samples leave in one burst, at all but the highest rates.
const INITIAL_WINDOW: u64 = 96 << 10;
/// With no acknowledgement for this long, a full window says nothing of the link any more.
const SILENCE: Duration = Duration::from_secs(2);
/// Then one batch of datagrams may leave after each pause of this length.
const PAUSE: Duration = Duration::from_millis(400);

pub(super) struct Factory;

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let mut config = CubicConfig::default();
        config.initial_window(INITIAL_WINDOW);
        Box::new(Trickling {
            cubic: Cubic::new(config.into(), now, mtu),
            acknowledged: now,
            sent: now,
        })
    }
}

#[derive(Clone)]
struct Trickling {
    cubic: Cubic,
    acknowledged: Instant,
    sent: Instant,
}

impl Controller for Trickling {
    fn window(&self) -> u64 {
        let is_due = self.acknowledged.elapsed() > SILENCE && self.sent.elapsed() > PAUSE;
        // More than can be in flight.
        let extra = if is_due { 2 * super::SEND_WINDOW } else { 0 };
        self.cubic.window().saturating_add(extra)
    }

    fn on_sent(&mut self, now: Instant, _: u64, _: u64) {
        self.sent = now;
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, idle: bool, rtt: &RttEstimator) {
        self.acknowledged = now;
        self.cubic.on_ack(now, sent, bytes, idle, rtt);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, lasting: bool, lost: u64) {
        self.cubic.on_congestion_event(now, sent, lasting, lost);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.cubic.on_mtu_update(mtu);
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
