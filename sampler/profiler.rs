// SPDX-License-Identifier: GPL-2.0

//! The one profiler: the settings that opening `data` uses, the session that is sampling, and
//! the flight recorder.

use kernel::prelude::*;
use kernel::sync::{Arc, Mutex, new_mutex};

use super::Refusal;
use super::calibration::{Calibration, SharedCalibration};
use super::flight::Flight;
use super::ledger::Ledger;
use super::run::Run;
use super::session::Shared;
use crate::sys::{board, event::Event, forks, modules};
use crate::wire::config::Config;
use crate::wire::ioctl::{Status, state};

struct State {
    defaults: Config,
    run: Option<Run>,
    ledger: Ledger,
}

impl State {
    fn current_ledger(&mut self) -> &Ledger {
        if let Some(run) = &mut self.run {
            run.copy_books(&mut self.ledger);
        }
        &self.ledger
    }
}

/// Context of its methods: a system call.
#[pin_data]
pub(crate) struct Profiler {
    #[pin]
    state: Mutex<State>,
    #[pin]
    flight: Mutex<Option<Flight>>,
    /// Serves every session, since an `epoll` stays on one queue while sessions come and go.
    news: Arc<Event>,
    calibration: SharedCalibration,
}

impl Profiler {
    /// A profiler that is not sampling.
    pub(crate) fn new() -> Result<Arc<Self>> {
        let news = Arc::pin_init(Event::new(), GFP_KERNEL)?;
        let calibration = Calibration::new()?;
        let state = State {
            defaults: Config::default(),
            run: None,
            ledger: Ledger::default(),
        };
        Arc::pin_init(
            pin_init!(Self {
                state <- new_mutex!(state),
                flight <- new_mutex!(None),
                news,
                calibration,
            }),
            GFP_KERNEL,
        )
    }

    /// `base` changed by `words`, if they are right and what they name exists.
    pub(crate) fn configure(base: Config, words: &[u8]) -> Result<Config, Refusal<'_>> {
        let config = base.with(text(words)?)?;
        if !config
            .cpus
            .listed()
            .all(|listed| board::present_cpus().any(|cpu| cpu == listed))
        {
            return Err(Refusal::NO_CPU);
        }
        if config.pid != base.pid && config.pid != 0 {
            forks::find_process(config.pid).ok_or(Refusal::NO_PROCESS)?;
        }
        if config.pid != 0 && !forks::CAN_WATCH {
            return Err(Refusal::NO_TRACEPOINTS);
        }
        Ok(config)
    }

    /// Is signalled when a session has something to read.
    pub(crate) fn news(&self) -> &Event {
        &self.news
    }

    /// What opening `data` starts.
    pub(crate) fn defaults(&self) -> Config {
        self.state.lock().defaults
    }

    /// Changes that by `key=value` words.
    pub(crate) fn set_defaults<'a>(&self, words: &'a [u8]) -> Result<(), Refusal<'a>> {
        let mut state = self.state.lock();
        state.defaults = Self::configure(state.defaults, words)?;
        Ok(())
    }

    /// The rate of the session that is sampling, or else the default.
    pub(crate) fn rate(&self) -> u32 {
        let state = self.state.lock();
        state.run.as_ref().map_or(state.defaults.rate, Run::rate)
    }

    /// Sets the default rate, and that of the session that is sampling.
    pub(crate) fn set_rate<'a>(&self, number: &'a [u8]) -> Result<(), Refusal<'a>> {
        let mut state = self.state.lock();
        state.defaults.set("rate", text(number)?)?;
        let rate = state.defaults.rate;
        match &mut state.run {
            Some(run) if run.rate() != rate => Ok(run.set_rate(rate)?),
            _ => Ok(()),
        }
    }

    /// Starts sampling. The caller keeps the watch for as long as the session can be read.
    pub(super) fn start(
        this: &Arc<Self>,
        config: &Config,
    ) -> Result<(Arc<Shared>, modules::Watch<Shared>), Refusal<'static>> {
        // Dropped after the lock is: the end of a session waits for its worker, which takes that.
        let (session, watch);
        let mut state = this.state.lock();
        if state.run.is_some() {
            return Err(Refusal::BUSY);
        }
        let (news, profiler) = (this.news.clone(), Some(this.clone()));
        let mut run = Run::new(config, news, profiler, &this.calibration)?;
        session = run.session().clone();
        watch = modules::Watch::new(session.clone())?;
        state.ledger = run.start()?;
        state.run = Some(run);
        Ok((session, watch))
    }

    /// Gives the CPUs that have come online their counters.
    pub(super) fn mend(&self) {
        if let Some(Err(refusal)) = self.state.lock().run.as_mut().map(Run::mend) {
            pr_warn!("a CPU goes unsampled: {}\n", format_args!("{refusal}"));
        }
    }

    /// Starts the flight recorder afresh with these settings, or stops it for the word `off`.
    pub(crate) fn set_flight<'a>(&self, words: &'a [u8]) -> Result<(), Refusal<'a>> {
        let mut flight = self.flight.lock();
        *flight = match words.trim_ascii().eq_ignore_ascii_case(b"off") {
            true => None,
            false => {
                let config = Self::configure(Config::default(), words)?;
                Some(Flight::new(&config, &self.calibration)?)
            }
        };
        Ok(())
    }

    /// A copy of what the flight recorder keeps.
    pub(crate) fn copy_flight(&self) -> Result<KVVec<u8>, Refusal<'static>> {
        if board::is_locked_down() {
            return Err(Refusal::LOCKED_DOWN);
        }
        let mut flight = self.flight.lock();
        Ok((*flight).as_mut().ok_or(Refusal::NO_FLIGHT)?.copy()?)
    }

    /// Stops sampling, if it is `session` that is.
    pub(super) fn stop(&self, session: &Arc<Shared>) {
        let mut state = self.state.lock();
        if let Some(mut run) = state.run.take_if(|run| Arc::ptr_eq(run.session(), session)) {
            run.finish();
            run.copy_books(&mut state.ledger);
        }
    }

    /// Shows `look` the books of the session that is sampling, or else of the last one.
    pub(crate) fn with_ledger<R>(&self, look: impl FnOnce(&Ledger) -> R) -> R {
        look(self.state.lock().current_ledger())
    }

    /// How the profiler stands, as the owner of `session` sees it.
    pub(super) fn status(&self, session: Option<&Arc<Shared>>) -> Status {
        let mut guard = self.state.lock();
        let state = match (&guard.run, session) {
            (None, _) => state::IDLE,
            (Some(run), Some(own)) if Arc::ptr_eq(run.session(), own) => state::SAMPLING,
            (Some(_), _) => state::BUSY,
        };
        let ledger = guard.current_ledger();
        let Ledger {
            session,
            owner,
            rate,
            ..
        } = *ledger;
        Status {
            state,
            rate,
            session,
            owner,
            books: ledger.total(),
        }
    }
}

fn text(bytes: &[u8]) -> Result<&str, Refusal<'static>> {
    core::str::from_utf8(bytes).map_err(|_| Refusal::NOT_TEXT)
}
