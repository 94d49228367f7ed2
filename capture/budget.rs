// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Holds sampling to its share of a CPU, without favouring any thread.
//!
//! Skipping ticks after a dear sample would under-count the threads with deep stacks. So which
//! ticks fire depends only on the settings and on what an interrupt costs on this board. What
//! deep stacks cost beyond that is paid for by leaving stacks out, never samples.

use super::schedule::Pace;
use crate::wire::config::{Config, Stacks};

const SECOND: u64 = 1_000_000_000;
/// How far ahead of its share the taking of deep stacks may run.
const BURST_NS: u64 = 100_000_000;

/// One CPU's allowance for deep stacks.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Thousandths of the CPU that are left once ordinary ticks are paid for.
    share: u64,
    /// When the work so far will have been paid for.
    paid_until: u64,
}

/// How a CPU's share is spent.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// On the timer.
    pub pace: Pace,
    /// On each counter: the least mean time from one of its interrupts to the next.
    pub counter_gap: u64,
    /// On deep stacks.
    pub budget: Budget,
    /// What a bare timer interrupt takes, in nanoseconds.
    pub interrupt_ns: u64,
    /// The least duration of an interrupt that is excluded from the schedule: 1% of a span.
    pub overhead_threshold_ns: u64,
    /// Whether ordinary ticks may take that long.
    pub has_costly_ticks: bool,
}

/// Shares out the configured budget, given the nanoseconds that a bare timer interrupt takes.
pub fn plan(config: &Config, interrupt_ns: u64) -> Plan {
    let total = u64::from(config.budget).saturating_mul(10);
    // An ordinary tick in thousandths of a bare interrupt, as `make bench` finds it, and the
    // quarters of the budget that such ticks may use.
    let (weight, quarters) = match config.stacks {
        Stacks::None => (1000, 4),
        Stacks::FramePointers => (1500, 3),
        Stacks::Full => (3000, 3),
    };
    let ordinary = total.saturating_mul(quarters) / 4;
    let period = SECOND.checked_div(config.rate.into()).unwrap_or(SECOND);
    // Events share alike.
    let events = config.event.len().max(1) as u64;
    let tick = interrupt_ns.saturating_mul(weight).saturating_mul(events);
    let least_span = tick.div_ceil(ordinary.max(1));
    let stride = least_span.div_ceil(period.max(1)).max(1);
    let used = match config.event.is_empty() {
        true => tick.checked_div(period.saturating_mul(stride)).unwrap_or(0),
        false => ordinary,
    };
    let overhead_threshold_ns = period.saturating_mul(stride) / 100;
    Plan {
        interrupt_ns,
        overhead_threshold_ns,
        has_costly_ticks: tick / 1000 >= overhead_threshold_ns,
        pace: Pace {
            period,
            stride,
            gap: interrupt_ns.saturating_mul(2),
        },
        // A counter's interrupt, which may need a second to finish its work, is the dearer.
        counter_gap: least_span.saturating_mul(2),
        budget: Budget {
            share: total.saturating_sub(used),
            paid_until: 0,
        },
    }
}

impl Budget {
    /// Whether a stack may be taken now.
    #[inline(always)]
    pub fn allows(&self, now: u64) -> bool {
        self.paid_until <= now.wrapping_add(BURST_NS)
    }

    /// Pays for a deep stack that took from `start` to `end`.
    pub fn charge(&mut self, start: u64, end: u64) {
        let cost = end.saturating_sub(start).saturating_mul(1000);
        let wait = cost.checked_div(self.share).unwrap_or(SECOND);
        // A CPU that a hypervisor or firmware held up is not in debt for all that time.
        self.paid_until = self
            .paid_until
            .max(start)
            .saturating_add(wait.min(BURST_NS / 2));
    }
}
