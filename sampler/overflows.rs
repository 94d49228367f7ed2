// SPDX-License-Identifier: GPL-2.0

//! Makes an event's counter, and does for its overflows the little that a PMU's interrupt may.
//!
//! An NMI may have stopped any writer, so it only leaves a *glimpse*, with the kernel's frames. An
//! ordinary interrupt, which comes as soon as it may, adds the user's frames and writes the sample.
//!
//! perf times every interrupt of a PMU, and lowers `perf_event_max_sample_rate` for good if they
//! average over 2.5 us. So one that is no NMI also leaves only a glimpse, unless time is to spare.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::kernel_stack::KernelWalker;
use super::threads::same;
use super::tick::Sampler;
use crate::capture::work::WorkMeter;
use crate::capture::{budget::Plan, governor::Governor, table::Chain};
use crate::sys::gate::Gate;
use crate::sys::interrupt::{Identity, Interrupt, Stopped};
use crate::sys::perf::{Counter, Failure, Sentry, Verdict};
use crate::sys::{board, ring};
use crate::wire::config::{Config, Stacks};
use crate::wire::events::{Event, kind};
use crate::wire::{sample::Mode, stack::chain_flag};

/// Whether a PMU's interrupt can be an NMI.
const HAS_NMIS: bool = cfg!(any(CONFIG_X86_64, CONFIG_ARM64_PSEUDO_NMI));
/// Room for 31 glimpses. The events of any more go to the next sample.
const GLIMPSES_BYTES: usize = 16 << 10;

/// The mean time that a PMU's interrupt may spend here. The rest of perf's limit is for the driver,
/// and for one sample that reaches the work limit.
const MAX_MEAN_HANDLER_NS: u64 = 1200;
/// perf averages over so many interrupts, and this does the same.
const AVERAGED_COUNT: u64 = 128;
/// The work limit of a glimpse, while there is time to spare.
const GLIMPSE_WORK: i32 = 12_000;

/// What an overflow found running.
pub(super) struct Glimpse {
    /// The counter's value.
    pub(super) count: u64,
    pub(super) thread: Identity,
    pub(super) mode: Mode,
    pub(super) pc: u64,
    /// The work that it took.
    pub(super) work: i32,
    frames: [u64; 52],
    length: usize,
    flags: u64,
}

impl Glimpse {
    fn new() -> Self {
        Self {
            count: 0,
            thread: Identity::default(),
            mode: Mode::Kernel,
            pc: 0,
            work: 0,
            frames: [0; 52],
            length: 0,
            flags: 0,
        }
    }

    /// Whether its thread is still the one that is interrupted.
    pub(super) fn is_of(&self, interrupt: &Interrupt) -> bool {
        same(&self.thread, interrupt.thread())
    }

    /// The kernel's frames. They are cut if the user's can no longer be had.
    pub(super) fn chain(&self, interrupt: &Interrupt) -> Chain<'_> {
        let is_cut = self.thread.mm != 0 && !self.is_of(interrupt);
        let flags = self.flags | if is_cut { chain_flag::CUT } else { 0 };
        (self.frames.get(..self.length).unwrap_or_default(), flags)
    }
}

/// What one counter's overflows have to themselves.
pub(super) struct Watcher {
    governor: Governor,
    is_hardware: bool,
    glimpses: Option<ring::Producer<Glimpse>>,
    walker: Option<KernelWalker>,
    /// [`AVERAGED_COUNT`] times the moving average of its handler's duration, if it takes stacks.
    running_ns: u64,
    /// Its share of what all counters may take, which may overflow in one interrupt.
    max_running_ns: u64,
    /// The average that a glimpse may reach in any case. It is higher on a CPU that is so slow that
    /// the driver alone exceeds perf's limit.
    walk_running_ns: u64,
}

impl Watcher {
    #[inline(always)]
    fn has_spare_time(&self) -> bool {
        self.running_ns <= self.max_running_ns
    }

    #[inline(always)]
    fn add_to_mean(&mut self, duration_ns: u64) {
        if self.walker.is_some() {
            let older_ns = self
                .running_ns
                .wrapping_sub(self.running_ns / AVERAGED_COUNT);
            self.running_ns = older_ns.wrapping_add(duration_ns);
        }
    }

    #[inline(never)]
    fn glimpse(&mut self, count: u64, nmi: Stopped<'_>) {
        let is_affordable = self.running_ns <= self.max_running_ns.max(self.walk_running_ns);
        let limit = if is_affordable { GLIMPSE_WORK } else { 0 };
        let Some(ring) = self.glimpses.as_mut().filter(|ring| ring.free() > 0) else {
            return;
        };
        let glimpse = ring.current();
        glimpse.count = count;
        (glimpse.thread, glimpse.mode, glimpse.pc) = nmi.place();
        glimpse.work = 0;
        if let Some(walker) = self.walker.as_mut().filter(|_| glimpse.mode != Mode::User) {
            let mut work = WorkMeter::default();
            work.start_interrupt(limit);
            let (frames, flags) = walker.walk(&nmi.kernel_stack(), glimpse.pc, &work);
            glimpse.work = limit.wrapping_sub(work.remaining());
            let places = glimpse.frames.iter_mut().zip(frames);
            glimpse.length = places.map(|(place, frame)| *place = *frame).count();
            let is_cut = glimpse.length < frames.len();
            glimpse.flags = flags | if is_cut { chain_flag::CUT } else { 0 };
        }
        ring.publish();
    }
}

impl Sentry for Watcher {
    #[inline(always)]
    fn overflow(&mut self, count: u64, stopped: Stopped<'_>, is_nmi: bool, now: u64) -> Verdict {
        let (_, _, pc) = stopped.place();
        if self.is_hardware {
            self.governor.watch_progress(now, pc, || stopped.digest());
        }
        let is_deferred = is_nmi || !self.has_spare_time();
        if is_deferred {
            self.glimpse(count, stopped);
            self.add_to_mean(board::now().saturating_sub(now));
        }
        Verdict {
            period: self.governor.next_period(now),
            is_deferred,
        }
    }

    #[inline(always)]
    fn charge_handler(&mut self, duration_ns: u64) {
        // Long samples count double, so that their mean leaves a margin for the next one.
        let excess_ns = duration_ns.saturating_sub(MAX_MEAN_HANDLER_NS);
        self.add_to_mean(duration_ns.wrapping_add(excess_ns));
    }
}

/// An event's counter on one CPU. Dropping it may sleep.
pub(super) struct Source {
    pub(super) counter: Counter<Sampler>,
    pub(super) glimpses: Option<ring::Consumer<Glimpse>>,
}

impl Source {
    /// Starts counting the event at `index` on the `gate`'s CPU, with interrupts as far apart as
    /// `plan` says, unless they are not wanted or not to be had. Context: as for [`Counter::counting`].
    pub(super) fn new(
        config: &Config,
        (gate, index): (Arc<Gate<Sampler>>, usize),
        plan: &Plan,
    ) -> Result<Self, Failure> {
        let (event, count) = config.events().nth(index).ok_or(Failure::Absent)?;
        let counter = Counter::counting(event, gate.cpu())?;
        if config.poll || !counter.can_interrupt() {
            let glimpses = None;
            return Ok(Self { counter, glimpses });
        }
        drop(counter);

        let is_hardware = event.kind != kind::SOFTWARE;
        // On Intel, branches with a period of one would go to the trace store and never overflow.
        let count = count.max(if is_hardware { 2 } else { 1 });
        let has_stacks = is_hardware && config.stacks != Stacks::None;
        let has_glimpses = has_stacks || (is_hardware && HAS_NMIS);
        let ring = has_glimpses.then(|| ring::new(GLIMPSES_BYTES, Glimpse::new));
        let (producer, glimpses) = ring.transpose()?.unzip();
        let walker = has_stacks.then(KernelWalker::new);
        let gap = plan.counter_gap;
        // A page fault costs no interrupt, and delays only the thread that takes it.
        let governor = match is_hardware {
            false => Governor::new(count, gap / 4, 16_384),
            true => Governor::new(count, gap, 256),
        };
        let hardware_events = config.event.iter().filter(|it| it.kind != kind::SOFTWARE);
        let max_running_ns = (AVERAGED_COUNT * MAX_MEAN_HANDLER_NS)
            .checked_div(hardware_events.count() as u64)
            .unwrap_or(0);
        let watcher = Watcher {
            governor,
            is_hardware,
            glimpses: producer,
            walker: walker.transpose()?,
            // perf's average outlasts a session, so there is no time to spare at first.
            running_ns: max_running_ns,
            max_running_ns,
            walk_running_ns: plan.interrupt_ns.saturating_mul(AVERAGED_COUNT / 2),
        };
        let counter = Counter::interrupting(event, count, (gate, index), watcher)?;
        Ok(Self { counter, glimpses })
    }
}

/// Whether the counter of `event` can interrupt, for each CPU that is online. Context: may sleep.
pub(crate) fn probe(event: Event) -> impl Iterator<Item = (u32, Result<bool, Failure>)> {
    let probe_cpu = move |cpu| match event.is_clock() {
        true => Ok(true),
        false => Counter::<Sampler>::counting(event, cpu).map(|it| it.can_interrupt()),
    };
    let results = board::present_cpus().map(move |cpu| (cpu, probe_cpu(cpu)));
    results.filter(|(_, result)| *result != Err(Failure::Offline))
}
