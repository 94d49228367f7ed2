// SPDX-License-Identifier: MIT OR Apache-2.0

//! A profile as requests of Grafana Pyroscope's `push.v1` interface, within its default limits.
//!
//! Pyroscope makes a series of each value of a sample's label, and takes only 5,000 series. So
//! samples have no labels here, and a process is the outermost frame of its stacks.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flate2::{Compression, write::GzEncoder};
use prost::Message;
use rprof_analysis::Profile;
use rprof_analysis::profile::{Ending, Frame, Function, Node, Object, Process, Sample, Thread};
use rprof_analysis::table::Id;
use rprof_wire::sample::Mode;

use crate::export::is_truncated;
use crate::folded::TRUNCATED;
use crate::pprof;

/// The most distinct stacks that it takes in one profile.
const MAX_STACKS: usize = 16_000;
/// Half of the largest burst that its rate limiter ever lets through, before compression.
const MAX_BYTES: usize = 1 << 20;
/// Its v1 storage keeps only one of a series' profiles that start in the same millisecond.
const STEP: Duration = Duration::from_millis(1);

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<RawProfileSeries>,
}

#[derive(Message)]
struct RawProfileSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    raw_profile: Vec<u8>,
}

/// Its outermost frame, whether it is truncated, and the rest if there is more.
type Stack<'a> = (&'a str, bool, Option<Id<Node>>);

/// The body of each request, and the time that it is dated: `start`, or just after.
///
/// Ticks that gave no sample are stacks of their own, such as `[lost]`.
pub fn requests(
    profile: &Profile,
    labels: &BTreeMap<String, String>,
    start: SystemTime,
) -> Vec<(SystemTime, Vec<u8>)> {
    let books = profile.books();
    let missing = [
        ("[missed]", books.missed),
        ("[throttled]", books.throttled),
        ("[lost]", books.lost),
    ];
    let missing = missing.into_iter().filter(|&(_, count)| count > 0);
    let mut stacks = BTreeMap::from_iter(missing.map(|it| ((it.0, false, None), it.1)));
    for (sample, count) in &profile.samples {
        let process = &*profile.threads[sample.thread].process.name;
        let stack = (process, is_truncated(sample), Some(sample.stack));
        *stacks.entry(stack).or_default() += count;
    }

    let stacks = Vec::from_iter(stacks);
    let mut parts: Vec<_> = stacks.chunks(MAX_STACKS).collect();
    let (mut requests, mut time) = (Vec::new(), start);
    while let Some(part) = parts.pop() {
        let since_1970 = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let bytes = pprof::bare(&only(profile, part), since_1970.as_nanos() as u64);
        if bytes.len() > MAX_BYTES && part.len() > 1 {
            parts.extend(part.chunks(part.len().div_ceil(2)));
        } else {
            requests.push((time, request(labels, &bytes)));
            time += STEP;
        }
    }
    requests
}

/// A profile of just these stacks, with no name that they do not use.
fn only(whole: &Profile, stacks: &[(Stack<'_>, u64)]) -> Profile {
    let mut part = Profile {
        sessions: whole.sessions.clone(),
        ..Profile::default()
    };
    let nowhere = Object {
        name: String::new(),
        path: String::new(),
        build_id: Vec::new(),
    };
    // A bare profile says nothing of threads, CPUs and modes.
    let thread = part.threads.intern(Thread {
        process: Process {
            pid: 0,
            start: 0,
            name: String::new(),
        },
        tid: 0,
        name: String::new(),
    });
    let mut copies = vec![None; whole.functions.count()];
    for &((process, is_truncated, innermost), count) in stacks {
        let headings = [process]
            .into_iter()
            .chain(is_truncated.then_some(TRUNCATED));
        let mut frames: Vec<_> = headings
            .map(|it| (function(&mut part, it, &nowhere), false))
            .collect();
        let outermost = frames.len();
        for frame in innermost.into_iter().flat_map(|node| whole.stack(node)) {
            let Function { name, object } = &whole.functions[frame.function];
            let copy = copies[frame.function.index()]
                .get_or_insert_with(|| function(&mut part, name, &whole.objects[*object]));
            frames.push((*copy, frame.inlined));
        }
        frames[outermost..].reverse();

        let stack = frames
            .into_iter()
            .fold(None, |caller, (function, inlined)| {
                let frame = part.frames.intern(Frame {
                    function,
                    inlined,
                    line: None,
                    instruction: None,
                });
                Some(part.nodes.intern(Node { caller, frame }))
            });
        let sample = Sample {
            stack: stack.expect("there is a heading"),
            ending: Ending::Complete,
            responsible_object: None,
            thread,
            cpu: 0,
            mode: Mode::User,
        };
        part.samples.push((sample, count));
    }
    part
}

fn function(profile: &mut Profile, name: &str, object: &Object) -> Id<Function> {
    let (name, object) = (name.into(), profile.objects.intern(object.clone()));
    profile.functions.intern(Function { name, object })
}

fn request(labels: &BTreeMap<String, String>, pprof: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    let packed = packer.write_all(pprof).and_then(|()| packer.finish());
    let raw_profile = packed.expect("memory takes any bytes");
    let labels = labels.iter().map(|(name, value)| (&**name, &**value));
    let labels = [("__name__", "process_cpu")].into_iter().chain(labels);
    let labels = labels.map(|(name, value)| LabelPair {
        name: name.into(),
        value: value.into(),
    });
    let series = vec![RawProfileSeries {
        labels: labels.collect(),
        samples: vec![RawSample { raw_profile }],
    }];
    PushRequest { series }.encode_to_vec()
}
