// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gathers the dumps of call counts in the inputs, and chooses among those of one process.

use std::cmp::Reverse;
use std::mem;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rprof_wire::bytes::Malformed;
use rprof_wire::calls::{Arc, Clock, Record};
use rprof_wire::packet::{Packet, stream};

use crate::books::Packets;
use crate::catalog::Catalog;
use crate::order::{Order, Position};
use crate::survey::Survey;

/// No process comes near this sum of calls or ticks, and many such sums do not overflow.
const MOST: u64 = 1 << 50;

/// The records of one session.
#[derive(Default)]
pub(crate) struct Dump {
    /// Empty if its first record is missing.
    run: Vec<u8>,
    has_all_threads: bool,
    pub(super) time: u64,
    pub(super) is_last: bool,
    pub(super) uncounted: u64,
    pub(super) clocks: Vec<Clock>,
    pub(super) arcs: Vec<Arc>,
    pub(super) order: Order,
    pub(crate) catalog: Catalog,
    /// What became of the packets of its descriptions.
    pub(super) descriptions: Packets,
    sum: u64,
}

impl Dump {
    fn read(&mut self, packet: &Packet<'_>) -> Result<(), Malformed> {
        let mut records = packet.records();
        while let Some(record) = Record::read(&mut records)? {
            match record {
                Record::Dump(dump) => {
                    self.run = dump.run.into();
                    (self.time, self.uncounted) = (dump.time, dump.uncounted.min(MOST));
                    (self.has_all_threads, self.is_last) = (dump.whole != 0, dump.last != 0);
                }
                Record::Clock(clock) => {
                    self.admit(&[clock.due, clock.outside])?;
                    self.clocks.push(clock);
                }
                Record::Arc(arc) => {
                    self.admit(&[arc.calls, arc.own, arc.total])?;
                    self.arcs.push(arc);
                }
            }
        }
        Ok(())
    }

    fn admit(&mut self, counts: &[u64]) -> Result<(), Malformed> {
        let sum = (counts.iter()).try_fold(self.sum, |sum, &count| sum.checked_add(count));
        self.sum = sum.filter(|&sum| sum < MOST).ok_or(Malformed)?;
        Ok(())
    }
}

/// Every dump, by its session.
#[derive(Default)]
pub(crate) struct Dumps(IndexMap<u32, Dump, RandomState>);

impl Dumps {
    pub(crate) fn add(&mut self, packet: &Packet<'_>, position: Position) {
        let dump = self.0.entry(packet.header.session).or_default();
        if dump.order.note(&packet.header, position) && dump.read(packet).is_err() {
            dump.order.note_malformed();
        }
    }
}

/// Takes the dumps, with their descriptions, from among the sessions of a survey.
pub(crate) fn take(survey: &mut Survey) -> Vec<Dump> {
    let mut dumps = mem::take(&mut survey.dumps.0);
    for (&session, dump) in &mut dumps {
        let catalog = survey.catalogs.get_mut(&session).map(mem::take);
        dump.catalog = catalog.unwrap_or_else(|| Catalog::new(session));
        let order = survey.orders.get(&(session, stream::DESCRIPTIONS));
        dump.descriptions = order.map(Order::packets).unwrap_or_default();
    }
    (survey.catalogs).retain(|session, _| !dumps.contains_key(session));
    (survey.orders).retain(|(session, _), _| !dumps.contains_key(session));
    latest(dumps.into_values().collect())
}

/// Counts are running totals, so this leaves each thread only in the last dump that has it.
fn latest(mut dumps: Vec<Dump>) -> Vec<Dump> {
    dumps.sort_by_key(|dump| Reverse(dump.time));
    // For each process: whether all its threads have been taken, or else which.
    let mut taken = HashMap::<Vec<u8>, (bool, HashSet<u64>)>::default();
    dumps.retain_mut(|dump| {
        if dump.run.is_empty() {
            return true;
        }
        let (all, threads) = taken.entry(dump.run.clone()).or_default();
        dump.clocks.retain(|clock| !threads.contains(&clock.thread));
        dump.arcs.retain(|arc| !threads.contains(&arc.thread));
        let is_outdated = *all || (dump.clocks.is_empty() && !threads.is_empty());
        threads.extend(dump.clocks.iter().map(|clock| clock.thread));
        *all |= dump.has_all_threads;
        !is_outdated
    });
    dumps
}
