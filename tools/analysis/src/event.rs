// SPDX-License-Identifier: MIT OR Apache-2.0

//! The events that a recording was sampled on, and which of them a profile shows.

use rprof_wire::books::Books;
use rprof_wire::events;

use crate::Error;
use crate::catalog::Catalog;
use crate::profile::Sample;
use crate::timeline::Lane;

/// One event, at one period, in all the sessions that have it.
#[derive(Clone, Debug)]
pub struct Event {
    /// What was counted.
    pub event: events::Event,
    /// How many of it one sample stands for.
    pub count: u64,
    /// Whether the timer read its counter, rather than that interrupting.
    pub is_polled: bool,
    /// Its books, of all CPUs.
    pub books: Books,
    /// Its samples, if they were asked for and are not the profile's own.
    pub samples: Vec<(Sample, u64)>,
    /// The times of `samples`, as in [`Profile::timeline`](crate::Profile::timeline).
    pub timeline: Vec<Lane>,
}

/// Numbers the events of all sessions together.
pub(crate) struct Roster {
    pub(crate) events: Vec<Event>,
    /// The index of the one that the profile shows.
    pub(crate) shown: usize,
}

/// A session's events and their counts. Without any, it has the timer's ticks.
fn of_session(catalog: &Catalog) -> Vec<(events::Event, u64)> {
    let config = catalog.config();
    let clock = config.event.is_empty().then_some((events::Event::CLOCK, 1));
    config.events().chain(clock).collect()
}

impl Roster {
    /// Lists the events of `catalogs`, to show the one that is `wanted` or else the first.
    pub(crate) fn new<'a>(
        catalogs: impl Iterator<Item = &'a Catalog>,
        wanted: Option<events::Event>,
    ) -> Result<Self, Error> {
        let mut roster = Self {
            events: Vec::new(),
            shown: 0,
        };
        for (event, count) in catalogs.flat_map(of_session) {
            if roster.index(event, count).is_none() {
                roster.events.push(Event {
                    event,
                    count,
                    is_polled: false,
                    books: Books::default(),
                    samples: Vec::new(),
                    timeline: Vec::new(),
                });
            }
        }
        if let Some(wanted) = wanted {
            let all = || roster.events.iter().map(|it| it.event);
            let is_alike = |it: events::Event| (it.kind, it.code) == (wanted.kind, wanted.code);
            let bare = || all().position(|it| is_alike(it) && wanted.modes == Default::default());
            let found = all().position(|it| it == wanted).or_else(bare);
            roster.shown = found.ok_or_else(|| {
                let names: Vec<_> = all().map(|it| it.to_string()).collect();
                match names.is_empty() {
                    true => Error::NoEvent(wanted, "only call counts".into()),
                    false => Error::NoEvent(wanted, names.join(", ")),
                }
            })?;
        }
        Ok(roster)
    }

    fn index(&self, event: events::Event, count: u64) -> Option<usize> {
        let mut events = self.events.iter();
        events.position(|it| (it.event, it.count) == (event, count))
    }

    /// The index of each of a session's events.
    pub(crate) fn indices(&self, catalog: &Catalog) -> Vec<usize> {
        let events = of_session(catalog).into_iter();
        events
            .filter_map(|(event, count)| self.index(event, count))
            .collect()
    }
}
