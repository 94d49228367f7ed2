// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps a counter from interrupting too often, by having it count further between interrupts.
//!
//! Stopping the counter instead would leave out just the code where its event is commonest.

/// No counter that the kernel drives is troubled by a period of this size.
const LONGEST: u64 = 1 << 40;
/// So many interrupts in a row that find the same registers mean that nothing else runs.
const STUCK: u32 = 16;
/// How many gaps an interrupt may turn out to cost.
const DEAREST: u64 = 8;

/// The period of one counter on one CPU. Times are nanoseconds of a monotonic clock.
pub struct Governor {
    /// The period that was asked for, of which `period` is a multiple.
    count: u64,
    period: u64,
    /// The gap that was asked for.
    least_gap: u64,
    gap: u64,
    burst: u64,
    last: u64,
    /// When the interrupts so far would have ended, had each been a gap after the last.
    paid_until: u64,
    /// The instruction that was last interrupted, and how many times in a row.
    streak: (u64, u32),
    /// A digest of the registers, early in that streak.
    registers: u64,
}

impl Governor {
    /// Aims at an interrupt every `count` events, but on average no less than `gap` apart,
    /// once a `burst` of so many is over.
    pub fn new(count: u64, gap: u64, burst: u64) -> Self {
        Self {
            count,
            period: count,
            least_gap: gap,
            gap,
            burst,
            last: 0,
            paid_until: 0,
            streak: (0, 0),
            registers: 0,
        }
    }

    /// Takes note of an interrupt, and returns how many events should pass until the next.
    #[inline]
    pub fn next_period(&mut self, now: u64) -> u64 {
        let elapsed = now.saturating_sub(core::mem::replace(&mut self.last, now));
        let limit = now.saturating_add(self.gap.saturating_mul(self.burst));
        self.paid_until = self.paid_until.max(now).saturating_add(self.gap);
        if self.paid_until > limit {
            self.paid_until = limit;
            if elapsed < self.gap && self.period < LONGEST {
                self.period = self.period.wrapping_mul(2);
            }
        } else if self.period > self.count && elapsed > self.gap.saturating_mul(3) {
            self.period /= 2;
        }
        self.period
    }

    /// Comes before [`Governor::next_period`], if an interrupt's own work can cause the next.
    ///
    /// Interrupts that cost more than the gap would follow one another for ever and never seem too
    /// close. Then the time between them is their cost, and the gap is widened to suit for a while.
    /// A loop that only waits looks the same, and gets fewer and heavier samples.
    #[inline]
    pub fn watch_progress(&mut self, now: u64, pc: u64, registers: impl FnOnce() -> u64) {
        let relief = self.gap.saturating_sub(self.least_gap).div_ceil(64);
        self.gap = self.gap.saturating_sub(relief);
        let length = self.streak.1.wrapping_add(1) % STUCK;
        self.streak = (pc, if self.streak.0 == pc { length } else { 0 });
        let elapsed = now.saturating_sub(self.last);
        if self.streak.1 == 2 {
            self.registers = registers();
        } else if self.streak.1 == STUCK - 1
            && elapsed < self.least_gap.saturating_mul(DEAREST)
            && self.registers == registers()
        {
            self.gap = self.gap.max(elapsed.saturating_mul(8));
            self.paid_until = u64::MAX;
        }
    }
}
