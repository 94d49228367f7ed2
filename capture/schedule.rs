// SPDX-License-Identifier: GPL-2.0 OR MIT

//! When one CPU's ticks are due.
//!
//! Time is cut into periods, and each period's tick falls anywhere in it with equal chance. The
//! rate is then exact, and no periodic load can hide between ticks. A throttled schedule fires
//! once in each *span* of several periods.
//!
//! The profiler's own time is cut out of the schedule, and its periods count as throttled. So a
//! thread whose samples cost more gets no more of them.

/// A tick that comes this late, and later than a span, is missed: it would show the place that
/// turned interrupts on, not the code that ran when it was due.
const PATIENCE_NS: u64 = 2_000_000;

/// How fast a timer runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    /// Nanoseconds from one tick that is due to the next.
    pub period: u64,
    /// How many periods there are to a tick that fires.
    pub stride: u64,
    /// The least time from one interrupt to the next, so that the CPU always gets on.
    pub gap: u64,
}

/// What became of the ticks up to an interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Passed {
    /// Whether the interrupt came soon enough to take a sample.
    pub in_time: bool,
    /// Ticks that should have fired and did not.
    pub missed: u64,
    /// Ticks that were never meant to fire, or stand for the profiler's own time.
    pub throttled: u64,
}

/// One CPU's ticks. Times are nanoseconds of a monotonic clock.
pub struct Schedule {
    pace: Pace,
    /// When tick zero would have been due, had the timer always run at this pace.
    origin: u64,
    /// The first period of the span that the timer is set for.
    index: u64,
    expiry: u64,
    random: u64,
    /// The profiler's own time that is not yet counted as throttled ticks.
    overhead_ns: u64,
}

impl Schedule {
    /// A schedule that has not started.
    pub fn new(pace: Pace, seed: u64) -> Self {
        Self {
            pace,
            origin: 0,
            index: 0,
            expiry: 0,
            random: seed,
            overhead_ns: 0,
        }
    }

    /// Changes the pace of a schedule that is not running.
    pub fn set_pace(&mut self, pace: Pace) {
        self.pace = pace;
    }

    /// Takes the stride and the gap of `pace`, also while it is running.
    pub fn set_stride(&mut self, pace: Pace) {
        (self.pace.stride, self.pace.gap) = (pace.stride, pace.gap);
    }

    /// Starts or resumes. No tick was due while it stood still.
    pub fn start(&mut self, now: u64) {
        self.origin = now.wrapping_sub(self.index.wrapping_mul(self.pace.period));
        self.choose_expiry(now);
    }

    /// When the timer is to fire.
    #[inline(always)]
    pub fn expiry(&self) -> u64 {
        self.expiry
    }

    /// How many ticks were due before the span that the timer is set for.
    #[inline(always)]
    pub fn due(&self) -> u64 {
        self.index
    }

    /// Moves on from the tick that has just fired.
    #[inline(always)]
    pub fn advance(&mut self, now: u64) -> Passed {
        let late = now.saturating_sub(self.expiry);
        self.index = self.index.wrapping_add(self.pace.stride);
        let (mut in_time, mut skipped_spans) = (true, 0);
        if late >= self.span() {
            (in_time, skipped_spans) = (late < PATIENCE_NS, self.skip_spans(now));
        }
        let mut passed = Passed {
            in_time,
            missed: skipped_spans.wrapping_add((!in_time).into()),
            throttled: (skipped_spans.wrapping_add(1))
                .wrapping_mul(self.pace.stride.wrapping_sub(1)),
        };
        if self.overhead_ns >= self.pace.period {
            passed.throttled = passed.throttled.wrapping_add(self.take_overhead_periods());
        }
        self.choose_expiry(now);
        passed
    }

    /// Postpones every tick by `duration_ns`, for which the profiler itself ran.
    #[inline(always)]
    pub fn exclude_overhead(&mut self, duration_ns: u64) {
        self.origin = self.origin.wrapping_add(duration_ns);
        self.expiry = self.expiry.wrapping_add(duration_ns);
        self.overhead_ns = self.overhead_ns.wrapping_add(duration_ns);
    }

    /// Makes the whole periods of overhead due, and returns how many they are.
    #[cold]
    fn take_overhead_periods(&mut self) -> u64 {
        let count = self.overhead_ns.checked_div(self.pace.period).unwrap_or(0);
        let duration_ns = count.wrapping_mul(self.pace.period);
        self.overhead_ns = self.overhead_ns.wrapping_sub(duration_ns);
        self.origin = self.origin.wrapping_sub(duration_ns);
        self.index = self.index.wrapping_add(count);
        count
    }

    /// Keeps the next tick a gap away from `now`, after an interrupt that took long.
    #[inline(always)]
    pub fn rest_after(&mut self, now: u64) {
        self.expiry = self.expiry.max(now.wrapping_add(self.pace.gap));
    }

    /// Skips the spans whose ticks have passed by `now`, and returns their number.
    #[cold]
    fn skip_spans(&mut self, now: u64) -> u64 {
        // The tick of the span that is under way has passed with the chance that its share has.
        let behind = now
            .saturating_sub(self.span_start())
            .saturating_add(self.jitter());
        let spans = behind.checked_div(self.span()).unwrap_or(0);
        self.index = self
            .index
            .wrapping_add(spans.wrapping_mul(self.pace.stride));
        spans
    }

    #[inline(always)]
    fn span(&self) -> u64 {
        self.pace.period.wrapping_mul(self.pace.stride)
    }

    #[inline(always)]
    fn span_start(&self) -> u64 {
        self.origin
            .wrapping_add(self.index.wrapping_mul(self.pace.period))
    }

    /// A random time within a span.
    #[inline(always)]
    fn jitter(&mut self) -> u64 {
        // Knuth's linear congruential generator, whose high bits are the good ones.
        self.random = self
            .random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.random >> 40).wrapping_mul(self.span()) >> 24
    }

    #[inline(always)]
    fn choose_expiry(&mut self, now: u64) {
        self.expiry = self.span_start().wrapping_add(self.jitter());
        self.rest_after(now);
    }
}
