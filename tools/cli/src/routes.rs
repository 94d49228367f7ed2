// SPDX-License-Identifier: MIT OR Apache-2.0

//! The three routes by which packets reach the host.

pub(crate) mod files;

use std::fmt::Display;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use rprof_board::catalog::Catalog;
use rprof_link::client::{Answer, Client};
use rprof_link::{address, datagrams::Listener};
use rprof_record::{Camera, Error, Local, Source, Stop, describe_books};
use rprof_wire::config::Config;

use crate::reading::warn;
use crate::remote::Board;
use files::Files;

/// A source of packets that may also have the board's files.
pub(crate) trait Route: Source {
    /// The files that the session refers to, if this route carries any.
    fn files(&self) -> Option<Arc<dyn Files>>;
}

fn failure(place: &str, error: impl Display) -> Error {
    Error::Source(format!("{place}: {error}"))
}

/// This machine's own module.
#[derive(Default)]
pub(crate) struct ThisMachine {
    local: Local,
    catalog: Arc<Mutex<Catalog>>,
}

impl Source for ThisMachine {
    fn is_local(&self) -> bool {
        true
    }

    fn start(&mut self, config: &Config) -> Result<Stop, Error> {
        self.local.start(config)
    }

    fn camera(&self) -> Result<Camera, Error> {
        self.local.camera()
    }

    fn read(&mut self) -> Result<&[u8], Error> {
        let packets = self.local.read()?;
        files::lock(&self.catalog).note(packets);
        Ok(packets)
    }

    fn finish(&mut self) -> Option<String> {
        self.local.finish()
    }
}

impl Route for ThisMachine {
    fn files(&self) -> Option<Arc<dyn Files>> {
        Some(self.catalog.clone())
    }
}

/// A board that runs `rprofd serve`.
pub(crate) struct Agent {
    name: String,
    answer: Option<Answer>,
    client: Arc<Client>,
}

impl Agent {
    pub(crate) fn new(board: &Board) -> anyhow::Result<Self> {
        Ok(Self {
            client: board.connect()?.into(),
            answer: None,
            name: board.name.clone(),
        })
    }
}

impl Source for Agent {
    fn start(&mut self, config: &Config) -> Result<Stop, Error> {
        let started = self.client.record(config);
        let (answer, stopper) = started.map_err(|e| failure(&self.name, e))?;
        self.answer = Some(answer);
        Ok(Box::new(move || stopper.stop()))
    }

    fn camera(&self) -> Result<Camera, Error> {
        let (client, name) = (self.client.clone(), self.name.clone());
        let take = move || client.snapshot().map_err(|error| failure(&name, error));
        Ok(Box::new(take))
    }

    fn read(&mut self) -> Result<&[u8], Error> {
        let packets = self.answer.as_mut().expect("the source was started").read();
        packets.map_err(|error| failure(&self.name, error))
    }

    fn finish(&mut self) -> Option<String> {
        self.answer.take()?.books().map(describe_books)
    }
}

impl Route for Agent {
    fn files(&self) -> Option<Arc<dyn Files>> {
        Some(self.client.clone())
    }
}

/// A board that forwards `/proc/profile/data`.
pub(crate) struct Datagrams(Listener);

impl Datagrams {
    pub(crate) fn bind(address: &str) -> anyhow::Result<Self> {
        let address = address::local(address)?;
        let listener = Listener::bind(address);
        Ok(Self(
            listener.with_context(|| format!("cannot listen on {address}"))?,
        ))
    }
}

impl Source for Datagrams {
    fn is_passive(&self) -> bool {
        true
    }

    fn start(&mut self, _: &Config) -> Result<Stop, Error> {
        let address = self
            .0
            .address()
            .map_err(|error| failure("the socket", error))?;
        warn(&format!("listening on {address}"));
        Ok(Box::new(self.0.stopper()))
    }

    fn read(&mut self) -> Result<&[u8], Error> {
        self.0.read().map_err(|error| failure("the socket", error))
    }

    fn lost_packets(&self) -> u64 {
        self.0.tally().lost()
    }

    fn finish(&mut self) -> Option<String> {
        Some(self.0.tally().to_string())
    }
}

impl Route for Datagrams {
    fn files(&self) -> Option<Arc<dyn Files>> {
        None
    }
}
