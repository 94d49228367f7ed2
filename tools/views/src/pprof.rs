// SPDX-License-Identifier: MIT OR Apache-2.0

//! pprof's format: a gzipped protocol buffer, which continuous profilers take too.

mod message;

use std::io::{self, Write};
use std::iter;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message as _;
use rprof_analysis::Profile;
use rprof_analysis::profile::{Frame, Node, Sample};
use rprof_analysis::table::{Id, Table};

use crate::export::{self, Homes, visible};
use crate::folded::TRUNCATED;
use crate::summary::MODES;
use crate::unit::Unit;
use message::{Label, ValueType};

/// Samples are encoded this many at a time. Messages that follow one another read as one.
const BATCH: usize = 512;
/// The id of the location, and of the function, that ends a truncated stack.
const CUT: u64 = 1;

/// Writes the file. It has source lines if the profile was made with them.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut strings = Strings::new();
    let (unit, locations) = (Unit::of(profile), Locations::of(profile));
    let labeller = Labeller::new(profile, &mut strings);
    let heading = export::heading(profile).into_iter();
    let comments = heading.map(|(label, text)| strings.of(&format!("{label}: {text}")));
    let start = message::Profile {
        comment: comments.collect(),
        ..tables(profile, &unit, &locations, strings)
    };
    let mut out = GzEncoder::new(out, Compression::fast());
    out.write_all(&start.encode_to_vec())?;

    for batch in profile.samples.chunks(BATCH) {
        let samples = batch.iter().map(|counted| message::Sample {
            label: labeller.labels(&counted.0),
            ..locations.sample(&unit, counted)
        });
        let part = message::Profile {
            sample: samples.collect(),
            ..Default::default()
        };
        out.write_all(&part.encode_to_vec())?;
    }
    out.finish().map(drop)
}

/// The message with no labels, comments or compression, dated `start` nanoseconds after 1970.
pub(crate) fn bare(profile: &Profile, start: u64) -> Vec<u8> {
    let (unit, locations) = (Unit::of(profile), Locations::of(profile));
    let samples = profile.samples.iter();
    let whole = message::Profile {
        sample: samples.map(|it| locations.sample(&unit, it)).collect(),
        time_nanos: start,
        ..tables(profile, &unit, &locations, Strings::new())
    };
    whole.encode_to_vec()
}

/// All but the samples and the comments.
fn tables(
    profile: &Profile,
    unit: &Unit,
    locations: &Locations,
    mut strings: Strings,
) -> message::Profile {
    let mut value_type = |name, unit| ValueType {
        name: strings.of(name),
        unit: strings.of(unit),
    };
    let samples = value_type("samples", "count");
    let measured = unit.amount.map(|_| value_type(&unit.name, unit.unit));
    // Everything is named already, so no reader should look for the board's files.
    let mappings = profile.objects.iter().map(|(id, object)| message::Mapping {
        id: id.index() as u64 + 1,
        filename: strings.of(&object.path),
        build_id: strings.of(&hex::encode(&object.build_id)),
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
        has_inline_frames: true,
    });
    let mapping = mappings.collect();
    let (location, function) = locations.messages(profile, &mut strings);
    let sessions = profile.sessions.iter();
    let starts = (sessions.clone()).filter_map(|session| Some(session.board.as_ref()?.start));
    message::Profile {
        sample_type: iter::once(samples).chain(measured).collect(),
        sample: Vec::new(),
        mapping,
        location,
        function,
        comment: Vec::new(),
        string_table: strings.0.iter().map(|(_, text)| text.clone()).collect(),
        time_nanos: starts.min().unwrap_or(0),
        duration_nanos: sessions.fold(0, |sum, session| session.duration.saturating_add(sum)),
        period_type: Some(measured.unwrap_or(samples)),
        period: unit.amount.unwrap_or(1),
    }
}

struct Strings(Table<String>);

impl Strings {
    fn new() -> Self {
        let mut strings = Self(Table::default());
        strings.of("");
        strings
    }

    fn of(&mut self, text: &str) -> u64 {
        self.0.intern(text.into()).index() as u64
    }
}

/// A frame, and those that it is inlined into.
#[derive(PartialEq, Eq, Hash)]
struct Location {
    frame: Id<Frame>,
    host: Option<Id<Location>>,
}

/// The profile's stacks in pprof's terms, where inlined frames are part of their host's location.
struct Locations {
    table: Table<Location>,
    /// Each node's location, and the node that called that.
    steps: Vec<(Id<Location>, Option<Id<Node>>)>,
}

impl Locations {
    fn of(profile: &Profile) -> Self {
        let (mut table, mut steps) = (Table::default(), Vec::new());
        for (_, &Node { caller, frame }) in profile.nodes.iter() {
            let host = caller.filter(|_| profile.frames[frame].inlined);
            let (host, caller) = match host.map(|host| steps[host.index()]) {
                Some((host, caller)) => (Some(host), caller),
                None => (None, caller),
            };
            steps.push((table.intern(Location { frame, host }), caller));
        }
        Self { table, steps }
    }

    fn sample(&self, unit: &Unit, (sample, count): &(Sample, u64)) -> message::Sample {
        let measured = unit.amount.map(|amount| amount.saturating_mul(*count));
        message::Sample {
            location_id: self.stack(sample),
            value: iter::once(*count).chain(measured).collect(),
            label: Vec::new(),
        }
    }

    fn stack(&self, sample: &Sample) -> Vec<u64> {
        let step = |node: Id<Node>| self.steps[node.index()];
        let mut ids = Vec::with_capacity(64);
        let steps = iter::successors(Some(step(sample.stack)), |(_, caller)| caller.map(step));
        ids.extend(steps.map(|(location, _)| after_cut(location)));
        ids.extend(export::is_truncated(sample).then_some(CUT));
        ids
    }

    fn messages(
        &self,
        profile: &Profile,
        strings: &mut Strings,
    ) -> (Vec<message::Location>, Vec<message::Function>) {
        let (homes, mut functions) = (Homes::of(profile), Table::default());
        let mut locations = vec![message::Location {
            id: CUT,
            mapping_id: 0,
            line: vec![message::Line {
                function_id: CUT,
                line: 0,
            }],
        }];
        for (id, location) in self.table.iter() {
            let nest = iter::successors(Some(location), |inner| Some(&self.table[inner.host?]));
            let lines = nest.map(|location| {
                let frame = &profile.frames[location.frame];
                let (source, line) = homes.place(frame);
                message::Line {
                    function_id: after_cut(functions.intern((frame.function, source))),
                    line: line.into(),
                }
            });
            let object = profile.functions[profile.frames[location.frame].function].object;
            locations.push(message::Location {
                id: after_cut(id),
                mapping_id: object.index() as u64 + 1,
                line: lines.collect(),
            });
        }

        let named = functions.iter().map(|(id, &(function, source))| {
            let source = source.map_or("", |source| &profile.sources[source]);
            let name = visible(&profile.functions[function].name);
            (after_cut(id), name, source)
        });
        let functions = iter::once((CUT, TRUNCATED, "")).chain(named);
        let functions = functions.map(|(id, name, source)| message::Function {
            id,
            name: strings.of(name),
            filename: strings.of(source),
        });
        (locations, functions.collect())
    }
}

fn after_cut<T>(id: Id<T>) -> u64 {
    CUT + 1 + id.index() as u64
}

/// Labels, ready to be put together for each sample.
struct Labeller {
    threads: Vec<Vec<Label>>,
    modes: [Label; 4],
    cpu: Label,
}

impl Labeller {
    fn new(profile: &Profile, strings: &mut Strings) -> Self {
        let keys = ["pid", "tid", "cpu"].map(|key| strings.of(key));
        // pprof drops a zero that has no unit.
        let [pid, tid, cpu] = keys.map(|key| {
            move |number: u32| Label {
                key,
                text: 0,
                number: number.into(),
                unit: key,
            }
        });
        let mut text = |key: &str, text: &str| Label {
            key: strings.of(key),
            text: strings.of(text),
            ..Label::default()
        };
        let threads = profile.threads.iter().map(|(_, thread)| {
            let process = text("process", visible(&thread.process.name));
            let name = text("thread", visible(&thread.name));
            vec![process, name, pid(thread.process.pid), tid(thread.tid)]
        });
        Self {
            threads: threads.collect(),
            modes: MODES.map(|mode| text("mode", mode)),
            cpu: cpu(0),
        }
    }

    fn labels(&self, sample: &Sample) -> Vec<Label> {
        let number = sample.cpu.into();
        let cpu = Label { number, ..self.cpu };
        let thread = self.threads[sample.thread.index()].iter().copied();
        let mode = self.modes[sample.mode as usize];
        thread.chain([mode, cpu]).collect()
    }
}
