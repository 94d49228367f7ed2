// SPDX-License-Identifier: MIT OR Apache-2.0

//! When things happened, for the page. Times are microseconds since the start of their session.

use std::mem;

use rprof_analysis::Profile;
use rprof_analysis::books::Session;
use rprof_analysis::timeline;
use serde::Serialize;

use super::events::Event;
use super::numbers::Numbers;
use crate::summary;

#[derive(Serialize)]
pub(super) struct Times<'a> {
    /// The headline and the duration of each session.
    sessions: Vec<(String, u64)>,
    /// The start and the exclusive end of the time filter.
    filter: (u64, u64),
    lanes: Vec<Lane>,
    counters: Vec<Counter<'a>>,
}

#[derive(Serialize)]
struct Lane {
    event: usize,
    session: usize,
    cpu: u16,
    /// The CPU time of one sample. It has no meaning for an event that is not a clock.
    period: f64,
    /// The time from each sample to the next.
    steps: Numbers,
    /// Indexes into the samples of all events.
    samples: Numbers,
    weights: Numbers,
    /// The end time of each table. Empty unless the session was recorded with `--table`.
    tables: Numbers,
}

#[derive(Serialize)]
struct Counter<'a> {
    session: usize,
    name: &'a str,
    /// Each reading's time and value.
    readings: Vec<(u64, i64)>,
}

impl<'a> Times<'a> {
    pub(super) fn of(profile: &'a Profile, events: &[Event<'_>]) -> Self {
        let sessions = profile.sessions.iter();
        let counters = sessions.clone().enumerate().flat_map(|(index, session)| {
            session.counters.iter().map(move |counter| Counter {
                session: index,
                name: &counter.name,
                readings: (counter.series.iter())
                    .map(|reading| (reading.time / 1000, reading.value))
                    .collect(),
            })
        });
        let mut lanes = Vec::new();
        let mut first_sample = 0;
        for (event_index, event) in events.iter().enumerate() {
            for lane in event.timeline {
                if profile.filter.cpus.contains(lane.cpu.into()) {
                    lanes.push(Lane::of(profile, lane, event_index, first_sample));
                }
            }
            first_sample += event.samples.len() as u64;
        }
        let sessions = sessions.map(|it| (summary::headline(it), it.duration / 1000));
        let filter = profile.filter.time.clone().unwrap_or(0..u64::MAX);
        Self {
            sessions: sessions.collect(),
            filter: (filter.start / 1000, filter.end.div_ceil(1000)),
            lanes,
            counters: counters.collect(),
        }
    }
}

impl Lane {
    /// `first_sample` is the index of the event's first sample among those of all events.
    fn of(profile: &Profile, lane: &timeline::Lane, event: usize, first_sample: u64) -> Self {
        // The page searches these by halves, so they must not fall, even in a forged recording.
        let steps = lane.times.iter().scan(0, |last: &mut u64, time| {
            let time = (time / 1000).max(*last);
            Some(time - mem::replace(last, time))
        });
        let samples = lane.samples.iter();
        Self {
            event,
            session: lane.session,
            cpu: lane.cpu,
            period: get_period(&profile.sessions[lane.session], lane.cpu),
            steps: steps.collect(),
            samples: samples.map(|&it| first_sample + u64::from(it)).collect(),
            weights: lane.weights.iter().copied().collect(),
            tables: lane.table_times.iter().map(|time| time / 1000).collect(),
        }
    }
}

/// The timer's period in microseconds, or its mean on `cpu` if the rate changed or is unknown.
fn get_period(session: &Session, cpu: u16) -> f64 {
    let mut rates = Vec::from_iter(session.configs().map(|config| config.rate));
    rates.dedup();
    if let [rate] = rates[..] {
        return 1e6 / f64::from(rate);
    }
    let account = session.cpus.iter().find(|account| account.cpu == cpu);
    let due_count = account.map_or(0, |account| account.books.due).max(1);
    session.duration as f64 / 1e3 / due_count as f64
}
