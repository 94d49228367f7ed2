// SPDX-License-Identifier: GPL-2.0

//! Samples on one CPU's counters, and keeps each event's books.
//!
//! Whether an overflow or the timer leads to it, a sample weighs as many full counts as its counter
//! has gained since the last. So the samples add up to the counter, whenever they are taken.

use kernel::prelude::*;

use super::overflows::{Glimpse, Source};
use super::recorder::Recorder;
use super::tick::Ticks;
use crate::capture::work::cost;
use crate::platform::gfp;
use crate::sys::{board, interrupt::Interrupt};
use crate::wire::books::{Books, EventBooks};
use crate::wire::config::Config;
use crate::wire::events::{Event, PerEvent, kind};
use crate::wire::sample::{Mode, Worth};

/// One event on one CPU, apart from its counter.
struct Account {
    event: Event,
    /// How many events make a tick.
    count: u64,
    /// The value of the counter up to which its events are in the books.
    booked: u64,
    /// Its value when the current interrupt began, if that was read.
    interrupt_start: u64,
    /// The events that the profiler's own interrupts caused, less those counted as throttled.
    overhead: u64,
    books: EventBooks,
}

impl Account {
    /// The ticks that the counter has gained by `value`, which the caller must put in the books.
    fn claim(&mut self, value: u64) -> u64 {
        let ticks = value.saturating_sub(self.booked).checked_div(self.count);
        let ticks = ticks.unwrap_or(0);
        self.booked = self.booked.wrapping_add(ticks.wrapping_mul(self.count));
        ticks
    }

    /// Counts as throttled what the counter has gained during this interrupt, by `value`.
    fn exclude_overhead(&mut self, recorder: &mut Recorder, value: u64) {
        let gain = value.saturating_sub(self.interrupt_start);
        self.booked = self.booked.wrapping_add(gain);
        let overhead = self.overhead.wrapping_add(gain);
        let throttled = overhead.checked_div(self.count).unwrap_or(0);
        self.overhead = overhead.wrapping_sub(throttled.wrapping_mul(self.count));
        let books = Books {
            due: throttled,
            throttled,
            ..Books::default()
        };
        self.enter(recorder, |recorder| recorder.totals().add(&books));
    }

    /// Lets `record` enter ticks in the CPU's books, and enters them in the event's too.
    #[inline(always)]
    fn enter(&mut self, recorder: &mut Recorder, record: impl FnOnce(&mut Recorder)) {
        let before = *recorder.totals();
        record(recorder);
        self.books.books.add(&recorder.totals().since(&before));
    }

    /// Takes a sample for what the counter has gained by `value`.
    #[inline(never)]
    fn sample(
        &mut self,
        recorder: &mut Recorder,
        (now, value): (u64, u64),
        interrupt: &Interrupt,
        glimpse: Option<&Glimpse>,
    ) {
        // An interrupt can skid into the other mode. The events then wait for the next sample.
        let mode = glimpse.map_or(interrupt.mode(), |glimpse| glimpse.mode);
        if !self.event.modes.include(mode == Mode::User) {
            return;
        }
        let (event, weight) = (self.books.event, self.claim(value));
        if weight > 0 {
            self.enter(recorder, |recorder| {
                let worth = Some(Worth { event, weight });
                let fate = recorder.sample(now, interrupt, glimpse, worth);
                let books = recorder.totals_at(now);
                fate.enter(books, weight);
                books.due = books.due.wrapping_add(weight);
            });
        }
    }

    /// Takes the timer's own sample.
    fn tick(
        &mut self,
        recorder: &mut Recorder,
        now: u64,
        interrupt: Option<&Interrupt>,
        mut ticks: Ticks,
    ) {
        let modes = self.event.modes;
        let refused = interrupt.is_some_and(|it| !modes.include(it.mode() == Mode::User));
        let filtered = u64::from(refused && core::mem::take(&mut ticks.in_time));
        let worth = Worth {
            event: self.books.event,
            weight: 1,
        };
        self.enter(recorder, |recorder| {
            ticks.record(recorder, now, interrupt, Some(worth));
            let books = recorder.totals();
            books.filtered = books.filtered.wrapping_add(filtered);
        });
    }
}

/// Context of its methods: as a tick's.
pub(super) struct Events(KVec<(Account, Option<Source>)>);

impl Events {
    /// They have no counters yet. Returns `None` if there are no events. Context: may sleep.
    pub(super) fn new(config: &Config) -> Result<Option<KBox<Self>>> {
        let mut events = KVec::new();
        for (index, (event, count)) in (0..=u8::MAX).zip(config.events()) {
            let books = EventBooks {
                event: index,
                ..EventBooks::default()
            };
            let account = Account {
                event,
                count,
                booked: 0,
                interrupt_start: 0,
                overhead: 0,
                books,
            };
            events.push((account, None), gfp())?;
        }
        Ok(match events.is_empty() {
            true => None,
            false => Some(KBox::new(Self(events), gfp())?),
        })
    }

    /// The places of the events that lack a working counter.
    pub(super) fn lacking(&self) -> impl Iterator<Item = usize> + '_ {
        let lacks = |(account, source): &(Account, Option<Source>)| {
            !account.event.is_clock() && source.as_ref().is_none_or(|it| !it.counter.is_active())
        };
        (0..self.0.len()).filter(move |&index| self.0.get(index).is_some_and(lacks))
    }

    /// Exchanges an event's counter for `source`.
    pub(super) fn install(&mut self, index: usize, source: &mut Option<Source>) {
        if let Some((account, old)) = self.0.get_mut(index) {
            core::mem::swap(old, source);
            account.booked = 0;
            account.books.is_polled = old.as_ref().is_some_and(|it| !it.counter.has_handler());
        }
    }

    /// Whether the timer has more to do than chores.
    pub(super) fn need_ticks(&self) -> bool {
        // The counter that a CPU gets when it comes online may turn out to need them.
        let mut sources = self.0.iter().map(|(_, source)| source.as_ref());
        sources.any(|source| source.is_none_or(|it| !it.counter.has_handler()))
    }

    /// Each event's books.
    pub(super) fn books(&self) -> PerEvent<EventBooks> {
        let mut books = PerEvent::default();
        self.0.iter().for_each(|(it, _)| _ = books.push(it.books));
        books
    }

    /// Lets go of what was counted while the timer stood still. Returns whether all counters work.
    pub(super) fn resume(&mut self) -> bool {
        self.unsampled().for_each(drop);
        self.lacking().next().is_none()
    }

    /// Books as missed what has been counted since the last samples.
    pub(super) fn pause(&mut self, recorder: &mut Recorder) {
        for (account, missed) in self.unsampled() {
            let books = Books {
                due: missed,
                missed,
                ..Books::default()
            };
            account.enter(recorder, |recorder| recorder.totals().add(&books));
        }
    }

    fn unsampled(&mut self) -> impl Iterator<Item = (&mut Account, u64)> {
        self.0.iter_mut().filter_map(|(account, source)| {
            let counter = &source.as_ref()?.counter;
            counter.update();
            let ticks = account.claim(counter.count());
            Some((account, ticks))
        })
    }

    /// Reads every counter as an interrupt begins, so that none counts the taking of a sample.
    #[inline(always)]
    fn read_counters(&mut self) {
        for (account, source) in self.0.iter_mut() {
            if let Some(Source { counter, .. }) = source {
                counter.update();
                account.interrupt_start = counter.count();
            }
        }
    }

    /// Ends an interrupt that began with [`Events::read_counters`].
    #[inline(always)]
    fn exclude_overhead(&mut self, recorder: &mut Recorder) {
        if !recorder.meter.is_expensive() {
            return;
        }
        for (account, source) in self.0.iter_mut() {
            if let Some(Source { counter, .. }) = source {
                counter.update();
                account.exclude_overhead(recorder, counter.count());
            }
        }
    }

    /// Samples for the events that go by the timer.
    #[inline(never)]
    pub(super) fn tick(
        &mut self,
        recorder: &mut Recorder,
        now: u64,
        interrupt: Option<&Interrupt>,
        ticks: Ticks,
    ) {
        self.read_counters();
        recorder.meter.reserve_samples(self.0.len());
        for (account, source) in self.0.iter_mut() {
            match (source, interrupt) {
                (None, _) if account.event.is_clock() => {
                    account.tick(recorder, now, interrupt, ticks)
                }
                (Some(source), Some(interrupt)) if account.books.is_polled => {
                    account.sample(recorder, (now, source.counter.count()), interrupt, None);
                }
                _ => {}
            }
        }
        self.exclude_overhead(recorder);
        recorder.totals_at(now);
    }

    /// Samples for the event at `index`, whose counter overflowed at `now`. Returns when that ended.
    /// A PMU counts nothing while its driver handles the overflow.
    #[inline(always)]
    pub(super) fn overflow(
        &mut self,
        recorder: &mut Recorder,
        index: usize,
        at: &Interrupt,
        now: u64,
    ) -> u64 {
        let Some((account, Some(source))) = self.0.get_mut(index) else {
            return now;
        };
        match account.event.kind {
            kind::SOFTWARE => recorder.meter.start_fault(),
            _ => _ = recorder.meter.start_interrupt(now),
        }
        account.sample(recorder, (now, source.counter.count()), at, None);
        recorder.meter.finish_interrupt(now)
    }

    /// Samples for each glimpse that the overflows of the event at `index` have left.
    pub(super) fn finish_overflows(
        &mut self,
        recorder: &mut Recorder,
        index: usize,
        thread: &Interrupt,
    ) {
        let now = board::now();
        recorder.meter.start_interrupt(now);
        self.read_counters();
        self.sample_glimpses(recorder, index, thread, now);
        self.exclude_overhead(recorder);
        recorder.meter.finish_interrupt(now);
    }

    fn sample_glimpses(
        &mut self,
        recorder: &mut Recorder,
        index: usize,
        thread: &Interrupt,
        now: u64,
    ) {
        let Some((account, Some(source))) = self.0.get_mut(index) else {
            return;
        };
        let Some(glimpses) = &mut source.glimpses else {
            return;
        };
        // The events of any more go to the next sample.
        let count = glimpses.unread();
        let sample_count = count.min(recorder.meter.work.count_affordable(cost::SAMPLE).max(1));
        (sample_count..count).for_each(|_| glimpses.release());
        recorder.meter.reserve_samples(sample_count);
        let work = glimpses.oldest().map_or(0, |glimpse| glimpse.work);
        recorder.meter.work.charge(work);
        for _ in 0..sample_count {
            if let Some(glimpse) = glimpses.oldest() {
                let when = (now, glimpse.count);
                if glimpse.mode != Mode::User {
                    account.sample(recorder, when, thread, Some(glimpse));
                } else if glimpse.is_of(thread) {
                    // Should it have got a little further, its PC and its stack still agree.
                    account.sample(recorder, when, thread, None);
                }
            }
            glimpses.release();
        }
    }
}
