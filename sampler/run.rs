// SPDX-License-Identifier: GPL-2.0

//! The part of a session that lasts only while it samples: its timers, and all that they use.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::calibration::SharedCalibration;
use super::family::Family;
use super::ledger::Ledger;
use super::overflows::Source;
use super::overhead::InterruptMeter;
use super::recorder::Recorder;
use super::session::{Session, Shared};
use super::stream::Stream;
use super::tick::Sampler;
use super::{Profiler, Refusal};
use crate::platform::gfp;
use crate::sys::{board, event::Event, forks, perf::Failure, timers::CpuTimers};
use crate::wire::books::Books;
use crate::wire::config::Config;
use crate::wire::packet::{Header, flag};

/// Context of its methods: may sleep.
pub(super) struct Run {
    timers: CpuTimers<Sampler>,
    _forks: Option<forks::Watch<Family>>,
    session: Arc<Shared>,
    config: Config,
    calibration: SharedCalibration,
}

fn cpus(config: &Config) -> impl Iterator<Item = u32> + '_ {
    board::present_cpus().filter(|&cpu| config.cpus.contains(cpu))
}

impl Run {
    /// Allocates all that sampling needs, so that a tick never has to. A run that the `profiler`
    /// does not have a reader for is the flight recorder's.
    pub(super) fn new(
        config: &Config,
        news: Arc<Event>,
        profiler: Option<Arc<Profiler>>,
        calibration: &SharedCalibration,
    ) -> Result<Self, Refusal<'static>> {
        if board::is_locked_down() {
            return Err(Refusal::LOCKED_DOWN);
        }
        config.check()?;
        let family = match config.pid {
            0 => None,
            pid => {
                let family = Family::new(forks::find_process(pid).ok_or(Refusal::NO_PROCESS)?)?;
                Some(Arc::new(family, gfp()).map_err(Error::from)?)
            }
        };
        let _forks = family.clone().map(forks::Watch::new).transpose()?;

        calibration.confirm_for(config);
        let header = Header {
            flags: if profiler.is_none() { flag::FLIGHT } else { 0 },
            session: board::random(),
            ..Header::default()
        };
        let start = board::now();
        let (stream, outlets) = Stream::new(config, cpus(config), header, start)?;
        let session = Session::new(header, start, stream, news, profiler)?;
        let plan = calibration.make_plan(config);
        let mut samplers = KVVec::with_capacity(outlets.len(), gfp()).map_err(Error::from)?;
        for outlet in outlets {
            let cpu = outlet.header.stream.into();
            let meter = InterruptMeter::new(config, &plan, calibration.get_overhead(cpu)?);
            let recorder = Recorder::new(config, meter, outlet, &session, family.clone())?;
            let sampler = Sampler::new(
                config,
                &plan,
                recorder,
                session.clone(),
                calibration.clone(),
            )?;
            samplers.push((cpu, sampler), gfp()).map_err(Error::from)?;
        }
        let timers = CpuTimers::new(samplers)?;
        Ok(Self {
            timers,
            _forks,
            session,
            config: *config,
            calibration: calibration.clone(),
        })
    }

    /// Starts the counters and the timers, and returns a ledger with room for their books.
    pub(super) fn start(&mut self) -> Result<Ledger, Refusal<'static>> {
        let (session, owner) = (self.session.id, current!().group_leader().pid() as u32);
        let mut ledger = Ledger {
            session,
            owner,
            ..Ledger::default()
        };
        for cpu in self.cpus() {
            let pushed = ledger.cpus.push((cpu, Books::default()), gfp());
            pushed.map_err(Error::from)?;
        }
        self.make_counters(|_| {})?;
        self.restart()?;
        Ok(ledger)
    }

    /// Gives each CPU that is online the counters that it lacks. Going offline ends a CPU's, and
    /// making one takes the hotplug lock, so its callbacks cannot do this.
    pub(super) fn mend(&mut self) -> Result<(), Refusal<'static>> {
        // What a counter has counted before it is in place happened nobody knows where.
        self.make_counters(Sampler::book_unsampled)
    }

    /// Puts in place all the counters that can be made, and shows `then` the CPUs that got some.
    fn make_counters(&mut self, then: fn(&mut Sampler)) -> Result<(), Refusal<'static>> {
        let room = self.cpus().count().saturating_mul(self.config.event.len());
        let mut wanted = KVVec::with_capacity(room, gfp()).map_err(Error::from)?;
        self.timers.for_each(|cpu, sampler| {
            for index in sampler.events.iter().flat_map(|events| events.lacking()) {
                _ = wanted.push_within_capacity((cpu, index, None));
            }
        });
        let (plan, mut outcome) = (self.calibration.make_plan(&self.config), Ok(()));
        let mut first_absent = None;
        for (cpu, index, source) in wanted.iter_mut() {
            let gate = self.timers.gate(*cpu).ok_or(ENODEV)?;
            let event = self.config.event.get(*index).copied().unwrap_or_default();
            match Source::new(&self.config, (gate, *index), &plan) {
                Ok(made) => *source = Some(made),
                Err(Failure::Offline) => {}
                Err(failure) => {
                    if failure == Failure::Absent && outcome.is_ok() {
                        first_absent = Some((*cpu, *index, event));
                    }
                    outcome = outcome.and(Err(Refusal::Counter(event, failure)));
                }
            }
        }
        // Where another CPU has the event, the board has two kinds of core.
        if let Some((cpu, index, event)) = first_absent {
            if wanted.iter().any(|it| it.1 == index && it.2.is_some()) {
                outcome = Err(Refusal::CounterOnCpu(event, cpu));
            }
        }
        self.timers.for_each(|cpu, sampler| {
            for (_, index, source) in wanted.iter_mut().filter(|wanted| wanted.0 == cpu) {
                let events = sampler.events.iter_mut();
                events.for_each(|events| events.install(*index, source));
                then(sampler);
            }
        });
        outcome
    }

    fn restart(&mut self) -> Result {
        self.timers
            .restart(|sampler| sampler.configure(&self.config))
    }

    /// The CPUs that it samples.
    pub(super) fn cpus(&self) -> impl Iterator<Item = u32> + '_ {
        self.timers.cpus()
    }

    /// As [`CpuTimers::for_each`].
    pub(super) fn for_each(&mut self, visit: impl FnMut(u32, &mut Sampler) + Send) {
        self.timers.for_each(visit);
    }

    /// The rest of the session.
    pub(super) fn session(&self) -> &Arc<Shared> {
        &self.session
    }

    /// Ticks a second.
    pub(super) fn rate(&self) -> u32 {
        self.config.rate
    }

    /// Goes on at another rate, which must be one that a `Config` has held.
    pub(super) fn set_rate(&mut self, rate: u32) -> Result {
        self.config.rate = rate;
        self.restart()?;
        self.session.announce(&self.config);
        Ok(())
    }

    /// Brings `ledger` up to date.
    pub(super) fn copy_books(&mut self, ledger: &mut Ledger) {
        ledger.rate = self.config.rate;
        let mut places = ledger.cpus.iter_mut();
        self.timers.for_each(|cpu, sampler| {
            if let Some(place) = places.next() {
                *place = (cpu, sampler.recorder.books());
            }
        });
    }

    /// Stops the timers, and ends their streams.
    pub(super) fn finish(&mut self) {
        self.timers.stop();
        self.timers.for_each(|_, sampler| sampler.finish());
        self.session.end();
        // What the notes hold on to should not wait for a reader.
        self.session.work_soon();
    }
}
