// SPDX-License-Identifier: MIT OR Apache-2.0

//! This machine's module as a source of packets.

use std::sync::Arc;

use rprof_board::{READ_SIZE, Session, maps};
use rprof_wire::config::Config;

use crate::{Camera, Error, Source, Stop, describe_books};

/// Samples this machine.
#[derive(Debug, Default)]
pub struct Local {
    session: Option<Arc<Session>>,
    buffer: Vec<u8>,
}

impl Source for Local {
    fn is_local(&self) -> bool {
        true
    }

    fn start(&mut self, config: &Config) -> Result<Stop, Error> {
        self.buffer = vec![0; READ_SIZE];
        // Weak, so that a watcher which is still waiting does not keep the rings.
        let session = Arc::downgrade(self.session.insert(Session::start(config)?.into()));
        Ok(Box::new(move || {
            if let Some(session) = session.upgrade() {
                session.stop();
            }
        }))
    }

    fn camera(&self) -> Result<Camera, Error> {
        Ok(Box::new(|| Ok(maps::snapshot()?)))
    }

    fn read(&mut self) -> Result<&[u8], Error> {
        let session = self.session.as_ref().expect("the source was started");
        let count = session.read(&mut self.buffer);
        Ok(&self.buffer[..count.map_err(rprof_board::Error::Device)?])
    }

    fn finish(&mut self) -> Option<String> {
        self.session.take()?.books().as_ref().map(describe_books)
    }
}
