// SPDX-License-Identifier: MIT OR Apache-2.0

//! The machine that is checked: this one, or a board behind its agent.

use std::sync::Arc;
use std::{thread, time::Duration};

use anyhow::Result;
use rprof_analysis::text;
use rprof_board::{facts, maps};
use rprof_link::client::{self, Client};
use rprof_link::message::Request;
use rprof_record::Source;
use rprof_wire::config::Config;

use crate::routes::{Route, ThisMachine, files::Files};

/// Far more than a kernel's options take.
pub(super) const MAX_FACT: usize = 4 << 20;

pub(super) enum Patient {
    ThisMachine,
    Board(Arc<Client>),
}

pub(super) enum Trial {
    Recorded(Vec<u8>, Arc<dyn Files>),
    /// Someone else has the profiler.
    Busy,
}

impl Patient {
    pub(super) fn bytes(&self, fact: &str) -> Result<Vec<u8>> {
        Ok(match self {
            Self::ThisMachine => facts::read(fact)?,
            Self::Board(client) => client.fetch(&Request::Fact(fact.into()), MAX_FACT as u64)?,
        })
    }

    /// A fact of one line, safe to print.
    pub(super) fn fact(&self, name: &str) -> Result<String> {
        Ok(text(self.bytes(name)?.trim_ascii()))
    }

    pub(super) fn snapshot(&self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::ThisMachine => maps::snapshot()?,
            Self::Board(client) => client.snapshot()?,
        })
    }

    /// Records for a while, unless that would take the profiler from anyone.
    pub(super) fn try_recording(&self, time: Duration) -> Result<Trial> {
        let (config, mut recording) = (Config::default(), Vec::new());
        let later = |stop: rprof_record::Stop| {
            thread::spawn(move || {
                thread::sleep(time);
                stop();
            })
        };
        match self {
            Self::ThisMachine => {
                let mut local = ThisMachine::default();
                match local.start(&config) {
                    Err(rprof_record::Error::Board(rprof_board::Error::Busy(_))) => {
                        return Ok(Trial::Busy);
                    }
                    started => later(started?),
                };
                while let packets @ [_, ..] = local.read()? {
                    recording.extend_from_slice(packets);
                }
                Ok(Trial::Recorded(
                    recording,
                    local.files().expect("they are here"),
                ))
            }
            Self::Board(client) => {
                let (mut answer, stopper) = match client.record_in_background(&config) {
                    Err(client::Error::Busy(_)) => return Ok(Trial::Busy),
                    started => started?,
                };
                later(Box::new(move || stopper.stop()));
                while let packets @ [_, ..] = answer.read()? {
                    recording.extend_from_slice(packets);
                }
                Ok(match answer.yielded_to() {
                    Some(_) => Trial::Busy,
                    None => Trial::Recorded(recording, client.clone()),
                })
            }
        }
    }
}
