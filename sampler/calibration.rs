// SPDX-License-Identifier: GPL-2.0

//! Measures what a timer interrupt takes from the code that it interrupts.
//!
//! Most of that lies before and after the callback, where no clock of ours runs. So a thread
//! watches the clock while a timer fires, and sees how far it leaps.
//!
//! Other interrupts or a hypervisor can make a measurement too high, but nothing makes it too low.
//! So it is repeated while it matters, and the least one counts.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use kernel::prelude::*;
use kernel::sync::Arc;

use super::overhead::CpuOverhead;
use crate::capture::budget::{self, Plan};
use crate::sys::board;
use crate::sys::defer::{Deferred, Handler};
use crate::sys::interrupt::Interrupt;
use crate::sys::timer::{Tick, Timer};
use crate::wire::config::Config;

const INTERRUPTS: u32 = 24;
/// Long enough for the slowest board to get back to the thread.
const INTERVAL_NS: u64 = 100_000;
/// Without high-resolution timers, interrupts come only with the scheduler's tick.
const GIVE_UP_NS: u64 = 50_000_000;

/// The least time between two measurements in the background. It doubles with each.
const FIRST_RETRY_NS: u64 = 250_000_000;

/// What the profiler costs on this board. All sessions share it.
pub(super) struct Calibration {
    /// What a bare timer interrupt takes.
    interrupt_ns: AtomicU64,
    /// When the next measurement in the background may be made, and the wait after that.
    retry_time: AtomicU64,
    retry_interval_ns: AtomicU64,
    /// By CPU number.
    overheads: KVVec<Arc<CpuOverhead>>,
}

/// A calibration, with the means for a timer to have it repeated.
pub(super) type SharedCalibration = Arc<Deferred<Calibration>>;

impl Calibration {
    /// Makes the first measurement. Context: may sleep.
    pub(super) fn new() -> Result<SharedCalibration> {
        let mut overheads = KVVec::new();
        for _ in 0..kernel::cpu::nr_cpu_ids() {
            overheads.push(Arc::new(CpuOverhead::default(), GFP_KERNEL)?, GFP_KERNEL)?;
        }
        let this = Self {
            interrupt_ns: AtomicU64::new(measure_interrupt()?),
            retry_time: AtomicU64::new(0),
            retry_interval_ns: AtomicU64::new(FIRST_RETRY_NS),
            overheads,
        };
        Arc::pin_init(Deferred::new(this), GFP_KERNEL)
    }

    /// What the profiler's interrupts on `cpu` share.
    pub(super) fn get_overhead(&self, cpu: u32) -> Result<Arc<CpuOverhead>> {
        self.overheads.get(cpu as usize).cloned().ok_or(ENODEV)
    }

    /// The plan for `config`, by the measurements so far. Context: any.
    pub(super) fn make_plan(&self, config: &Config) -> Plan {
        budget::plan(config, self.interrupt_ns.load(Relaxed))
    }

    /// Measures again, if the result would throttle a session with `config`. Context: may sleep.
    pub(super) fn confirm_for(&self, config: &Config) {
        if self.make_plan(config).has_costly_ticks {
            self.work();
            self.retry_interval_ns.store(FIRST_RETRY_NS, Relaxed);
            self.retry_time.store(0, Relaxed);
        }
    }
}

impl Deferred<Calibration> {
    /// Has the worker measure again, unless it has done so too recently by `now`. Context: any.
    pub(super) fn request_retry(&self, now: u64) {
        if now >= self.retry_time.load(Relaxed) {
            let interval_ns = self.retry_interval_ns.load(Relaxed);
            (self.retry_time).store(now.saturating_add(interval_ns), Relaxed);
            (self.retry_interval_ns).store(interval_ns.saturating_mul(2), Relaxed);
            self.work_soon();
        }
    }
}

impl Handler for Calibration {
    fn wake(&self) {}

    fn work(&self) {
        // Without the memory for a timer, the last result stands.
        if let Ok(interrupt_ns) = measure_interrupt() {
            self.interrupt_ns.fetch_min(interrupt_ns, Relaxed);
        }
    }
}

struct Counter(Arc<AtomicU32>);

impl Tick for Counter {
    fn start(&mut self, now: u64) -> u64 {
        now.wrapping_add(INTERVAL_NS)
    }

    fn tick(&mut self, now: u64, _: Option<&Interrupt>) -> u64 {
        // Should the board be too slow even for this, the interval grows until it is not.
        let fired = self.0.fetch_add(1, Relaxed);
        now.wrapping_add(INTERVAL_NS.saturating_mul((fired / INTERRUPTS).saturating_add(1).into()))
    }
}

/// The least that an interrupt was seen to take, in nanoseconds. Context: may sleep.
fn measure_interrupt() -> Result<u64> {
    let fired = Arc::new(AtomicU32::new(0), GFP_KERNEL)?;
    let mut timer = Timer::new(Counter(fired.clone()))?;
    Ok(board::on_this_cpu(|| {
        let start = board::now();
        timer.start();
        let (mut least, mut seen, mut observed, mut watched) = (INTERVAL_NS, 0u32, 0, 0u64);
        // An interrupt between two looks at the counter lies between these readings of the clock.
        let (mut earlier, mut later) = (start, start);
        // Time for which the thread is preempted tells nothing, so it counts toward neither limit.
        while observed < INTERRUPTS && watched < GIVE_UP_NS {
            let (count, now) = (fired.load(Relaxed), board::now());
            if count == seen.wrapping_add(1) {
                least = least.min(now.wrapping_sub(earlier));
                observed = observed.wrapping_add(1);
            }
            watched = watched.wrapping_add(now.wrapping_sub(later).min(INTERVAL_NS));
            (seen, earlier, later) = (count, later, now);
        }
        least
    }))
}
