// SPDX-License-Identifier: GPL-2.0

//! An open file that can own a session: closing it ends the session.

use kernel::prelude::*;
use kernel::sync::{Arc, Mutex, new_mutex};

use super::session::Shared;
use super::{Profiler, Refusal};
use crate::sys::{compat::ENODATA, modules};
use crate::wire::config::Config;
use crate::wire::ioctl::Status;

/// A session, which stops when its owner lets go of it.
struct Owned {
    profiler: Arc<Profiler>,
    session: Arc<Shared>,
    /// Outlasts the sampling, since addresses are named when they are read.
    _modules: modules::Watch<Shared>,
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.profiler.stop(&self.session);
    }
}

/// Context of its methods: may sleep.
#[pin_data]
pub(crate) struct Descriptor {
    profiler: Arc<Profiler>,
    #[pin]
    owned: Mutex<Option<Owned>>,
}

impl Descriptor {
    /// A descriptor with no session.
    pub(crate) fn new(profiler: Arc<Profiler>) -> impl PinInit<Self> {
        pin_init!(Self { profiler, owned <- new_mutex!(None) })
    }

    /// The profiler that it is open on.
    pub(crate) fn profiler(&self) -> &Profiler {
        &self.profiler
    }

    /// Its session, whether that is sampling or has stopped.
    pub(crate) fn session(&self) -> Option<Arc<Shared>> {
        self.owned
            .lock()
            .as_ref()
            .map(|owned| owned.session.clone())
    }

    /// Starts a session, in place of any that it has stopped.
    pub(crate) fn start(&self, config: &Config) -> Result<(), Refusal<'static>> {
        let mut owned = self.owned.lock();
        let (session, _modules) = Profiler::start(&self.profiler, config)?;
        *owned = Some(Owned {
            profiler: self.profiler.clone(),
            session,
            _modules,
        });
        Ok(())
    }

    /// Stops its session, if that is still sampling.
    pub(crate) fn stop(&self) -> Result {
        let owned = self.owned.lock();
        self.profiler.stop(&owned.as_ref().ok_or(ENODATA)?.session);
        Ok(())
    }

    /// How the profiler stands, as this descriptor sees it.
    pub(crate) fn status(&self) -> Status {
        self.profiler.status(self.session().as_ref())
    }
}
