// SPDX-License-Identifier: MIT OR Apache-2.0

//! The Firefox Profiler's processed format: a track for each thread, and a graph of each counter.
//!
//! The `fxprof-processed-profile` crate writes an older version, which can show a counter only as
//! a rate or under the name "Memory", and repeats all tables for each thread.

mod tables;

use std::io::{self, Write};

use foldhash::HashMap;
use rprof_analysis::Profile;
use rprof_analysis::counter::Counter;
use serde::Serialize;
use serde_json::{Value, json};

use crate::export::{self, CREATOR, visible};
use crate::tracks::{self, Track};
use crate::unit::Unit;

/// The first in which a counter says how it is shown. The profiler upgrades it on loading.
const VERSION: u32 = 63;

#[derive(Serialize)]
struct File<'a> {
    meta: Value,
    libs: Value,
    shared: tables::Shared<'a>,
    threads: Vec<Thread<'a>>,
    counters: Vec<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Thread<'a> {
    name: &'a str,
    tid: String,
    is_main_thread: bool,
    process_name: &'a str,
    pid: String,
    /// What is the same for all.
    #[serde(flatten)]
    common: &'a Value,
    samples: Samples,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    length: usize,
    stack: Vec<usize>,
    time_deltas: Vec<f64>,
    weight: Vec<u64>,
    weight_type: &'static str,
    /// Without it, a thread is drawn as busy from each sample to its next.
    #[serde(rename = "threadCPUDelta", skip_serializing_if = "Option::is_none")]
    busy_microseconds: Option<Vec<u64>>,
}

/// Writes the file, from a profile that was made with its timeline.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let (shared, stacks) = tables::shared(profile);
    let period = Unit::of(profile).nanoseconds();
    let common = json!({
        "processType": "default", "processStartupTime": 0, "processShutdownTime": null,
        "registerTime": 0, "unregisterTime": null, "pausedRanges": [],
        "markers": {
            "length": 0, "name": [], "data": [], "category": [], "phase": [],
            "startTime": [], "endTime": [],
        },
    });
    let (mut pids, mut tids) = (Ids::default(), Ids::default());
    let (mut processes, mut threads) = (HashMap::default(), Vec::new());
    let tracks = tracks::tracks(profile, &profile.timeline);
    for track in &tracks {
        let process = &track.thread.process;
        let (pid, has_main) =
            (processes.entry(process)).or_insert_with(|| (pids.unique(process.pid), false));
        let is_main = !*has_main && track.thread.tid == process.pid;
        *has_main |= is_main;
        threads.push(Thread {
            name: &track.name,
            tid: tids.unique(track.thread.tid),
            is_main_thread: is_main,
            process_name: visible(&process.name),
            pid: pid.clone(),
            common: &common,
            samples: samples(track, &stacks, period),
        });
    }

    // Counters belong to the whole board, but the format hangs each under a process.
    let mut counters = Vec::new();
    if let Some(first) = threads.first() {
        for (session, start) in profile.sessions.iter().zip(tracks::starts(profile)) {
            let graphs = session.counters.iter();
            counters.extend(graphs.map(|it| counter(it, start, &first.pid)));
        }
    }
    let file = File {
        meta: meta(profile, period),
        libs: tables::libs(profile),
        shared,
        threads,
        counters,
    };
    export::write_json(out, &file)
}

fn meta(profile: &Profile, period: Option<u64>) -> Value {
    let categories = tables::CATEGORIES
        .map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]}));
    let heading = export::heading(profile).into_iter();
    let entries = heading.map(|(it, text)| json!({"label": it, "format": "string", "value": text}));
    let board = profile.sessions.first().and_then(|it| it.board.as_ref());
    json!({
        "preprocessedProfileVersion": VERSION, "version": 24, "importedFrom": CREATOR,
        "product": board.map_or("rprof", |board| visible(&board.name)),
        "startTime": milliseconds(board.map_or(0, |board| board.start)),
        "profilingStartTime": 0,
        "profilingEndTime": tracks::starts(profile).pop().map(milliseconds),
        "interval": period.map_or(1.0, milliseconds),
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
        "categories": categories, "markerSchema": [], "processType": 0, "stackwalk": 1,
        "symbolicated": true, "symbolicationNotSupported": true, "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "extra": [{"label": "Recording", "entries": entries.collect::<Vec<_>>()}],
    })
}

fn samples(track: &Track<'_>, stacks: &[usize], period: Option<u64>) -> Samples {
    let ticks = || track.ticks.iter();
    let mut last = 0;
    let deltas = ticks().map(|tick| {
        let microseconds = tick.time / 1000;
        (microseconds - std::mem::replace(&mut last, microseconds)) as f64 / 1000.0
    });
    let busy = period.map(|period| if track.is_idle { 0 } else { period / 1000 });
    Samples {
        length: track.ticks.len(),
        stack: ticks().map(|tick| stacks[tick.sample]).collect(),
        time_deltas: deltas.collect(),
        weight: ticks().map(|tick| tick.count).collect(),
        weight_type: "samples",
        busy_microseconds: busy
            .map(|busy| ticks().map(|it| it.count.saturating_mul(busy)).collect()),
    }
}

fn counter(counter: &Counter, start: u64, pid: &str) -> Value {
    // The profiler adds changes up, and passes over the first. So the first is from zero to zero.
    let (mut times, mut changes, mut last) = (Vec::new(), vec![0.0], 0.0);
    for reading in [&counter.first].into_iter().chain(&counter.series) {
        times.push(milliseconds(start.saturating_add(reading.time)));
    }
    for value in counter.series.iter().map(|reading| reading.value as f64) {
        changes.push(value - std::mem::replace(&mut last, value));
    }
    let (unit, format) = match counter.name.ends_with("_bytes") {
        true => ("bytes", "bytes"),
        false => ("", "number"),
    };
    let name = visible(&counter.name);
    json!({
        "name": name, "description": name, "category": "Board", "pid": pid, "mainThreadIndex": 0,
        "samples": {"length": times.len(), "time": times, "count": changes},
        "display": {
            "label": name, "graphType": "line-accumulated", "unit": unit, "color": "blue",
            "markerSchemaLocation": null, "sortWeight": 50,
            "tooltipRows": [
                {"type": "value", "source": "accumulated", "format": {"unit": format}, "label": name},
            ],
        },
    })
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

/// Tells apart the users of one id, as `7`, `7.1`, `7.2`.
#[derive(Default)]
struct Ids(HashMap<u32, u32>);

impl Ids {
    fn unique(&mut self, id: u32) -> String {
        match *self.0.entry(id).and_modify(|uses| *uses += 1).or_default() {
            0 => id.to_string(),
            uses => format!("{id}.{uses}"),
        }
    }
}
