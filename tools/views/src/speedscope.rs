// SPDX-License-Identifier: MIT OR Apache-2.0

//! speedscope's format: a sampled profile for each thread, weighted in samples.

use std::io::{self, Write};

use rprof_analysis::Profile;
use rprof_analysis::profile::Sample;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::export::{self, CREATOR, is_truncated, visible};
use crate::folded::TRUNCATED;
use crate::tracks::{Track, tracks};

/// The format spells out the stack of every sample, so more than these outgrow a browser.
pub const MOST_IN_ORDER: u64 = 200_000;

#[derive(Serialize)]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    exporter: &'a str,
    name: String,
    shared: Value,
    profiles: Vec<Thread<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Thread<'a> {
    r#type: &'a str,
    name: String,
    unit: &'a str,
    start_value: u64,
    end_value: u64,
    samples: Vec<Stack<'a>>,
    weights: Vec<u64>,
}

/// Indices of frames, outermost first: a function's own, and the next for [`TRUNCATED`].
struct Stack<'a>(&'a Profile, &'a Sample);

impl Serialize for Stack<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(profile, sample) = self;
        let mut frames = Vec::with_capacity(64);
        frames.extend(profile.stack(sample.stack).map(|it| it.function.index()));
        frames.extend(is_truncated(sample).then_some(profile.functions.count()));
        serializer.collect_seq(frames.iter().rev())
    }
}

/// Whether [`write`] keeps the order of a profile's timeline, or counts equal samples together.
pub fn keeps_order(profile: &Profile) -> bool {
    profile.books().recorded <= MOST_IN_ORDER
}

/// Writes the file.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let heading = export::heading(profile).into_iter();
    let mut title: Vec<_> = heading.map(|(it, text)| format!("{it}: {text}")).collect();
    let mut lanes = &profile.timeline[..];
    if !keeps_order(profile) {
        title.insert(0, "Not in time order".into());
        lanes = &[];
    }
    let frames = profile.functions.iter().map(|(_, function)| {
        json!({"name": visible(&function.name), "file": profile.objects[function.object].path})
    });
    let frames: Vec<_> = frames.chain([json!({"name": TRUNCATED})]).collect();
    let tracks = tracks(profile, lanes).into_iter();
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        exporter: CREATOR,
        name: title.join(". "),
        shared: json!({ "frames": frames }),
        profiles: tracks.map(|track| thread(profile, &track)).collect(),
    };
    export::write_json(out, &file)
}

fn thread<'a>(profile: &'a Profile, track: &Track<'_>) -> Thread<'a> {
    let sample = |index: usize| &profile.samples[index].0;
    let stack = |index| (sample(index).stack, is_truncated(sample(index)));
    let runs = (track.ticks).chunk_by(|one, next| stack(one.sample) == stack(next.sample));
    let runs = runs.map(|run| {
        let count: u64 = run.iter().map(|tick| tick.count).sum();
        (Stack(profile, sample(run[0].sample)), count)
    });
    let (samples, weights) = runs.unzip();
    let (name, process) = (&track.name, &track.thread.process);
    Thread {
        r#type: "sampled",
        name: match track.thread.tid {
            0 => name.clone(),
            tid if tid == process.pid => format!("{name} {tid}"),
            tid => format!("{name} {tid} of {} {}", process.name, process.pid),
        },
        unit: "none",
        start_value: 0,
        end_value: track.samples,
        samples,
        weights,
    }
}
