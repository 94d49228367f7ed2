// SPDX-License-Identifier: GPL-2.0

//! Limits the work of each interrupt, and measures the time that the profiler takes from a CPU.
//!
//! A session's timer, its counters and the flight recorder's timer can all fall due at once. The
//! interrupted code sees that as one interrupt, so they share one work limit.

use core::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use kernel::sync::Arc;

use crate::capture::budget::{Budget, Plan};
use crate::capture::work::{ORDINARY_WORK, WORK_LIMIT, WorkMeter, cost};
use crate::sys::board;
use crate::wire::config::Config;

/// An interrupt takes less than so many bare ones. Any longer, and a hypervisor or firmware had the
/// CPU.
const MAX_DURATION_FACTOR: u64 = 64;
/// After so many times a bare interrupt's duration, the interrupted code has run again. An expensive
/// interrupt allows for the wake-ups and the scheduler's tick that may follow it.
const ORDINARY_REST_FACTOR: u64 = 2;
const EXPENSIVE_REST_FACTOR: u64 = 12;
/// About how much work takes as long as a bare interrupt. It is a power of two.
const BARE_INTERRUPT_WORK: i32 = 2048;
/// The duration of up to this much work is estimated, since reading the clock would add a tenth.
const MAX_ESTIMATED_WORK: i32 = 512;
/// What a sample with a stack takes besides the work that it charges.
const STACK_SAMPLE_WORK: i32 = 900;
/// How much work of untimed interrupts is counted as overhead at once.
const UNTIMED_WORK_BATCH: i32 = 16 * BARE_INTERRUPT_WORK;

/// What all of the profiler's interrupts on one CPU share. Only that CPU samples with it, with interrupts off.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct CpuOverhead {
    /// An interrupt that starts before this has left the interrupted code no time to run.
    busy_until: AtomicU64,
    /// The work that the last timed interrupt left.
    remaining_work: AtomicI32,
    /// The work that every interrupt leaves to those of counters, which nothing can postpone.
    reserved_work: AtomicI32,
    /// The duration of all interrupts that count as the profiler's own time.
    total_ns: AtomicU64,
}

/// One session's on one CPU. Context of its methods: that CPU, with interrupts off.
pub(super) struct InterruptMeter {
    pub(super) work: WorkMeter,
    pub(super) budget: Budget,
    shared: Arc<CpuOverhead>,
    /// This session's part of `shared.reserved_work`.
    reserved_work: i32,
    /// The work limit of the current interrupt, had none come just before it.
    limit: i32,
    /// An interrupt that does more work than this is timed.
    timing_threshold: i32,
    /// Whether the duration of any other is estimated, since even that may count as overhead.
    estimates_duration: bool,
    /// The work of those, their entry and exit included, that has not been counted yet.
    untimed_work: i32,
    interrupt_ns: u64,
    overhead_threshold_ns: u64,
    /// How much of `shared.total_ns` has been taken.
    taken_ns: u64,
}

impl InterruptMeter {
    pub(super) fn new(config: &Config, plan: &Plan, shared: Arc<CpuOverhead>) -> Self {
        let counters = config
            .event
            .iter()
            .filter(|it| !it.is_clock() && !config.poll);
        let reserved_work = match counters.count() as i32 {
            0 => 0,
            count => cost::COUNTER_OVERFLOW
                .saturating_mul(count)
                .saturating_add(cost::COUNTER_INTERRUPT),
        };
        shared.reserved_work.fetch_add(reserved_work, Relaxed);
        Self {
            reserved_work,
            limit: WORK_LIMIT,
            work: WorkMeter::default(),
            budget: plan.budget,
            shared,
            timing_threshold: 0,
            estimates_duration: false,
            untimed_work: 0,
            interrupt_ns: 0,
            overhead_threshold_ns: 0,
            taken_ns: 0,
        }
    }

    /// Takes up `plan`. With `has_events`, every interrupt is timed, since they come in bursts.
    pub(super) fn apply_plan(&mut self, plan: &Plan, has_events: bool) {
        self.timing_threshold = match has_events {
            true => i32::MIN,
            false => ORDINARY_WORK,
        };
        self.estimates_duration = plan.has_costly_ticks;
        (self.budget, self.interrupt_ns) = (plan.budget, plan.interrupt_ns);
        self.overhead_threshold_ns = plan.overhead_threshold_ns;
    }

    /// What its plan takes a bare interrupt to cost.
    pub(super) fn get_interrupt_ns(&self) -> u64 {
        self.interrupt_ns
    }

    /// When the interrupted code will have run again, after the last timed interrupt.
    #[inline(always)]
    pub(super) fn get_busy_until(&self) -> u64 {
        self.shared.busy_until.load(Relaxed)
    }

    /// Starts an interrupt at `now`, with the work that any just before it have left. If there were
    /// any, returns [`Self::get_busy_until`].
    #[inline(always)]
    pub(super) fn start_interrupt(&mut self, now: u64) -> Option<u64> {
        self.start_fault();
        let busy_until = Some(self.get_busy_until()).filter(|&busy_until| now < busy_until)?;
        let remaining = self.shared.remaining_work.load(Relaxed);
        self.work.charge(self.limit.wrapping_sub(remaining));
        Some(busy_until)
    }

    /// Starts the sample of a page fault. The thread has run since any interrupt, or it could not
    /// have faulted.
    #[inline(always)]
    pub(super) fn start_fault(&mut self) {
        self.limit = WORK_LIMIT.wrapping_sub(self.shared.reserved_work.load(Relaxed));
        self.work.start_interrupt(self.limit);
    }

    #[inline(always)]
    fn get_spent_work(&self) -> i32 {
        self.limit.wrapping_sub(self.work.remaining())
    }

    /// Charges for the headers of an interrupt's samples, if it takes `sample_count` of them.
    #[inline(always)]
    pub(super) fn reserve_samples(&self, sample_count: usize) {
        (self.work).charge_each(sample_count.saturating_sub(1), cost::SAMPLE);
    }

    /// Whether the interrupt has done more than ordinary work.
    #[inline(always)]
    pub(super) fn is_expensive(&self) -> bool {
        self.get_spent_work() > ORDINARY_WORK
    }

    /// Ends the interrupt that started at `start`. Returns when it ended, as far as that was timed.
    #[inline(always)]
    pub(super) fn finish_interrupt(&mut self, start: u64) -> u64 {
        let spent = self.get_spent_work();
        if spent <= self.timing_threshold {
            if self.estimates_duration {
                let work = BARE_INTERRUPT_WORK.wrapping_add(spent);
                self.untimed_work = self.untimed_work.wrapping_add(work);
                if self.untimed_work >= UNTIMED_WORK_BATCH {
                    self.add_untimed_overhead();
                }
            }
            return start;
        }
        let end = match spent {
            0 => start,
            1..=MAX_ESTIMATED_WORK => {
                start.wrapping_add(self.estimate_ns(spent.wrapping_add(STACK_SAMPLE_WORK)))
            }
            _ => board::now().max(start),
        };
        let mut rest_factor = ORDINARY_REST_FACTOR;
        if self.is_expensive() {
            // The plan has paid for an ordinary interrupt.
            self.budget
                .charge(start.wrapping_add(self.interrupt_ns.wrapping_mul(2)), end);
            rest_factor = EXPENSIVE_REST_FACTOR;
        }
        let duration_ns = (end.wrapping_sub(start).wrapping_add(self.interrupt_ns))
            .min(self.interrupt_ns.wrapping_mul(MAX_DURATION_FACTOR));
        if duration_ns >= self.overhead_threshold_ns {
            self.add_overhead(duration_ns);
        }
        self.publish_remaining_work(end, rest_factor);
        end
    }

    /// Charges `cost` for housekeeping that has just ended the interrupt.
    pub(super) fn finish_housekeeping(&self, cost: i32) {
        self.work.charge(cost);
        self.publish_remaining_work(board::now(), EXPENSIVE_REST_FACTOR);
    }

    /// Limits any handler that starts within `rest_factor` bare interrupts of `end` to the work
    /// that this one has left.
    #[inline(always)]
    fn publish_remaining_work(&self, end: u64, rest_factor: u64) {
        let shared = &*self.shared;
        let busy_until = end.wrapping_add(self.interrupt_ns.wrapping_mul(rest_factor));
        shared.busy_until.store(busy_until, Relaxed);
        // Another handler in the same interrupt finds this one's fixed cost spent too.
        let remaining = self
            .work
            .remaining()
            .wrapping_sub(2 * cost::SAMPLE)
            .max(-WORK_LIMIT);
        shared.remaining_work.store(remaining, Relaxed);
    }

    #[cold]
    fn add_untimed_overhead(&mut self) {
        let work = core::mem::take(&mut self.untimed_work);
        self.add_overhead(self.estimate_ns(work));
    }

    /// About how long `work` takes.
    #[inline(always)]
    fn estimate_ns(&self, work: i32) -> u64 {
        self.interrupt_ns.wrapping_mul(work as u64) >> BARE_INTERRUPT_WORK.ilog2()
    }

    #[inline(always)]
    fn add_overhead(&self, duration_ns: u64) {
        let total_ns = self.shared.total_ns.load(Relaxed).wrapping_add(duration_ns);
        self.shared.total_ns.store(total_ns, Relaxed);
    }

    /// The profiler's own time on this CPU, in any session, since the last call.
    #[inline(always)]
    pub(super) fn take_overhead_ns(&mut self) -> u64 {
        let total_ns = self.shared.total_ns.load(Relaxed);
        total_ns.wrapping_sub(core::mem::replace(&mut self.taken_ns, total_ns))
    }
}

impl Drop for InterruptMeter {
    fn drop(&mut self) {
        self.shared
            .reserved_work
            .fetch_sub(self.reserved_work, Relaxed);
    }
}
