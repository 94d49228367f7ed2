// SPDX-License-Identifier: GPL-2.0

//! One CPU's timer: when it samples, and the chores that it does in between.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::calibration::SharedCalibration;
use super::events::Events;
use super::overflows::Watcher;
use super::recorder::{Recorder, Sink};
use super::session::Shared;
use crate::capture::budget::Plan;
use crate::capture::schedule::{Pace, Passed, Schedule};
use crate::memory::counters;
use crate::platform::gfp;
use crate::sys::interrupt::Interrupt;
use crate::sys::{board, perf::Overflow, timer::Tick, timers::CpuTick};
use crate::wire::config::Config;
use crate::wire::sample::Worth;

/// How often a table is looked at, to see whether it should be swapped.
const TABLE_CHORES_NS: u64 = 100_000_000;
/// How often the flight recorder sees to it that its notes are being described.
const FLIGHT_CHORES_NS: u64 = 20_000_000;
/// The most time between ticks that only do chores.
const LONGEST_IDLE_NS: u64 = 200_000_000;
/// The work of reading the counters, sealing a packet, and waking the reader and the worker.
const HOUSEKEEPING_WORK: i32 = 14_000;
const NEVER: u64 = 1 << 62;

/// All that one CPU's timer and counters work with.
pub(super) struct Sampler {
    schedule: Schedule,
    pub(super) recorder: Recorder,
    /// Unless the timer alone samples.
    pub(super) events: Option<KBox<Events>>,
    session: Arc<Shared>,
    /// The most time from one flush to the next.
    latency: u64,
    /// When the next is due.
    deadline: u64,
    /// The earlier of that and the time to read the counters.
    chores: u64,
    /// The expiry whose tick, or the housekeeping before it, has been postponed once.
    postponed_expiry: u64,
    /// The timer is set for housekeeping alone, for which the last tick had no work left.
    has_housekeeping_interrupt: bool,
    calibration: SharedCalibration,
    config: KBox<Config>,
    /// Whether its plan leaves ticks out, which a better calibration may change.
    is_throttled: bool,
}

impl Sampler {
    /// It must be configured before it starts. Context: may sleep.
    #[inline(never)]
    pub(super) fn new(
        config: &Config,
        plan: &Plan,
        recorder: Recorder,
        session: Arc<Shared>,
        calibration: SharedCalibration,
    ) -> Result<Self> {
        let latency = match recorder.sink {
            Sink::Table(_) => TABLE_CHORES_NS,
            Sink::Packets(..) if session.is_flight => FLIGHT_CHORES_NS,
            Sink::Packets(..) => u64::from(config.latency_ms).saturating_mul(1_000_000),
        };
        Ok(Self {
            schedule: Schedule::new(plan.pace, board::random().into()),
            recorder,
            events: Events::new(config)?,
            session,
            latency,
            deadline: 0,
            chores: 0,
            postponed_expiry: 0,
            has_housekeeping_interrupt: false,
            calibration,
            config: KBox::new(*config, gfp())?,
            is_throttled: false,
        })
    }

    /// Takes up `config`, which may differ in its rate. Context: the timer is stopped.
    pub(super) fn configure(&mut self, config: &Config) {
        *self.config = *config;
        let Pace { period, stride, .. } = self.apply_plan().pace;
        if let Sink::Packets(packer, _) = &mut self.recorder.sink {
            packer.suit_units_to(period.saturating_mul(stride));
        }
    }

    /// Takes up the plan of the latest calibration, and returns it.
    fn apply_plan(&mut self) -> Plan {
        let plan = self.calibration.make_plan(&self.config);
        let mut pace = plan.pace;
        if self.events.as_ref().is_some_and(|it| !it.need_ticks()) {
            // Jitter can put two ticks nearly two periods apart.
            (pace.period, pace.stride) = (self.latency.min(LONGEST_IDLE_NS) / 2, 1);
        }
        self.is_throttled = pace.stride > 1;
        self.schedule.set_pace(pace);
        (self.recorder.meter).apply_plan(&plan, self.events.is_some());
        plan
    }

    /// Books as missed what its counters have counted since their last samples.
    pub(super) fn book_unsampled(&mut self) {
        if let Some(events) = &mut self.events {
            events.pause(&mut self.recorder);
        }
    }

    /// Ends the stream. Context: the timer is stopped for good.
    pub(super) fn finish(&mut self) {
        let events = self.events.as_ref().map(|it| it.books());
        self.recorder.finish(&events.unwrap_or_default());
    }

    /// Does what must be done before the next tick.
    #[inline(never)]
    fn do_chores(&mut self, now: u64) {
        if self.is_throttled {
            self.calibration.request_retry(now);
            let plan = self.calibration.make_plan(&self.config);
            if plan.interrupt_ns != self.recorder.meter.get_interrupt_ns() {
                self.schedule.set_stride(plan.pace);
                self.is_throttled = plan.pace.stride > 1;
                (self.recorder.meter).apply_plan(&plan, self.events.is_some());
            }
        }
        let mut counters_due = u64::MAX;
        if let Sink::Packets(packer, _) = &mut self.recorder.sink {
            let is_mine;
            (is_mine, counters_due) = self.session.claim_counters(self.schedule.expiry());
            if is_mine {
                packer.readings(packer.closing.0, counters::values());
            }
        }
        if self.schedule.expiry() >= self.deadline {
            self.flush(now, false);
        }
        self.recorder.send_wakeups(&self.session);
        self.chores = self.deadline.min(counters_due);
        self.recorder.meter.finish_housekeeping(HOUSEKEEPING_WORK);
    }

    /// Lets the reader have what is due to it, or all if this is the last chance for long.
    fn flush(&mut self, now: u64, all: bool) {
        let events = self.events.as_ref().map(|it| it.books());
        let events = events.unwrap_or_default();
        let is_news = match &mut self.recorder.sink {
            Sink::Table(counting) => {
                counting.swap_if_due(now.wrapping_sub(self.session.start), all, &events)
            }
            Sink::Packets(packer, _) if self.session.is_flight => {
                if self.recorder.notes.call_the_roll() {
                    packer.end_group();
                }
                // A panic waits with interrupts on, and would overwrite what led to it.
                if board::has_panicked() {
                    self.schedule.rest_after(NEVER);
                }
                false
            }
            Sink::Packets(packer, _) => {
                packer.flush(&events);
                true
            }
        };
        if is_news {
            self.session.wake_soon();
        }
        self.deadline = self.schedule.expiry().wrapping_add(self.latency);
    }
}

/// The ticks of the timer up to one interrupt.
#[derive(Clone, Copy)]
pub(super) struct Ticks {
    /// How many the schedule moved on by.
    due: u64,
    /// The rest is as in [`Passed`].
    pub(super) in_time: bool,
    missed: u64,
    throttled: u64,
}

impl Ticks {
    /// Samples, and enters them all in the books.
    #[inline(always)]
    pub(super) fn record(
        self,
        recorder: &mut Recorder,
        now: u64,
        interrupt: Option<&Interrupt>,
        worth: Option<Worth>,
    ) {
        let (mut missed, mut fate) = (self.missed, None);
        if let Some(interrupt) = interrupt {
            if missed > 0 {
                recorder.report_missed(now, interrupt, missed);
            }
            if self.in_time {
                fate = Some(recorder.sample(now, interrupt, None, worth));
            }
        } else {
            missed = missed.wrapping_add(self.in_time.into());
        }
        let books = recorder.totals_at(now);
        if let Some(fate) = fate {
            fate.enter(books, 1);
        }
        books.due = books.due.wrapping_add(self.due);
        books.missed = books.missed.wrapping_add(missed);
        books.throttled = books.throttled.wrapping_add(self.throttled);
    }
}

impl Tick for Sampler {
    fn start(&mut self, now: u64) -> u64 {
        if self.events.as_mut().is_some_and(|events| !events.resume()) {
            self.session.mend_soon();
        }
        self.recorder.meter.take_overhead_ns();
        self.schedule.start(now);
        (self.chores, self.has_housekeeping_interrupt) = (0, false);
        self.deadline = self.schedule.expiry().wrapping_add(self.latency);
        self.schedule.expiry()
    }

    #[inline(always)]
    fn tick(&mut self, now: u64, interrupt: Option<&Interrupt>) -> u64 {
        // After another handler of the same interrupt, little work may be left for a stack.
        if let Some(busy_until) = self.recorder.meter.start_interrupt(now) {
            let expiry = self.schedule.expiry();
            if core::mem::replace(&mut self.postponed_expiry, expiry) != expiry {
                return busy_until;
            }
        }
        if self.has_housekeeping_interrupt {
            (self.has_housekeeping_interrupt, self.postponed_expiry) = (false, 0);
            self.do_chores(now);
            self.schedule.rest_after(now);
            return self.schedule.expiry();
        }
        let before = self.schedule.due();
        let Passed {
            in_time,
            missed,
            throttled,
        } = self.schedule.advance(now);
        // Made in each branch, so that the common one keeps it in registers.
        let ticks = || Ticks {
            due: self.schedule.due().wrapping_sub(before),
            in_time,
            missed,
            throttled,
        };
        match &mut self.events {
            None => ticks().record(&mut self.recorder, now, interrupt, None),
            Some(events) => events.tick(&mut self.recorder, now, interrupt, ticks()),
        }
        let end = self.recorder.meter.finish_interrupt(now);
        let overhead_ns = self.recorder.meter.take_overhead_ns();
        if overhead_ns != 0 {
            self.schedule.exclude_overhead(overhead_ns);
        }
        if end != now {
            self.schedule.rest_after(end);
        }
        if self.schedule.expiry() >= self.chores || self.recorder.has_wakeups() {
            if self.recorder.meter.work.remaining() < HOUSEKEEPING_WORK {
                (self.has_housekeeping_interrupt, self.postponed_expiry) = (true, 0);
                return self.recorder.meter.get_busy_until().max(end);
            }
            self.do_chores(now);
        }
        self.schedule.expiry()
    }
}

impl CpuTick for Sampler {
    fn pause(&mut self) {
        self.book_unsampled();
        self.flush(board::now(), true);
        self.recorder.send_wakeups(&self.session);
    }
}

impl Overflow for Sampler {
    type Sentry = Watcher;

    fn overflow(&mut self, index: usize, interrupt: &Interrupt, now: u64) -> u64 {
        let end = match &mut self.events {
            Some(events) => events.overflow(&mut self.recorder, index, interrupt, now),
            None => now,
        };
        if self.recorder.has_wakeups() {
            self.recorder.send_wakeups(&self.session);
        }
        end
    }

    fn finish_overflows(&mut self, index: usize, thread: &Interrupt) {
        if let Some(events) = &mut self.events {
            events.finish_overflows(&mut self.recorder, index, thread);
        }
        self.recorder.send_wakeups(&self.session);
    }
}
