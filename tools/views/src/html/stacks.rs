// SPDX-License-Identifier: MIT OR Apache-2.0

//! What ran, for the page: the flame graph's tree, and the distinct samples that weigh it.

use std::iter;

use foldhash::HashMap;
use rprof_analysis::Profile;
use rprof_analysis::profile::{Node, Object};
use rprof_analysis::table::Id;
use serde::Serialize;

use super::events::Event;
use super::numbers::Numbers;
use crate::export::is_truncated;
use crate::folded::TRUNCATED;

#[derive(Serialize)]
pub(super) struct Stacks<'a> {
    /// The name, the path and the kind of each file.
    objects: Vec<(&'a str, &'a str, &'static str)>,
    /// What boxes are called: the functions, and after them all else.
    names: Vec<&'a str>,
    /// Each function's file.
    owners: Numbers,
    /// Each thread's name and id, then its process's.
    threads: Vec<(&'a str, u32, &'a str, u32)>,
    /// For each box, how many boxes earlier its parent is. The first is the root.
    parents: Numbers,
    /// For each box, twice the index of its name, and one more if it is inlined.
    labels: Numbers,
    samples: Samples,
}

/// The samples of each event in turn, a column for each field.
#[derive(Serialize)]
struct Samples {
    events: Numbers,
    boxes: Numbers,
    threads: Numbers,
    cpus: Numbers,
    modes: Numbers,
    counts: Numbers,
}

impl<'a> Stacks<'a> {
    pub(super) fn of(profile: &'a Profile, events: &[Event<'_>]) -> Self {
        let mut tree = Tree::new(profile);
        let entries = || events.iter().flat_map(|event| event.samples);
        let samples = || entries().map(|(sample, _)| sample);
        let event_indexes = (0..).zip(events);
        let event_indexes =
            event_indexes.flat_map(|(index, event)| iter::repeat_n(index, event.samples.len()));
        let boxes = samples().map(|sample| {
            let mut base = tree.heading(0, &profile.threads[sample.thread].process.name);
            if is_truncated(sample) {
                base = tree.heading(base, TRUNCATED);
            }
            tree.stack(base, sample.stack).into()
        });
        let samples = Samples {
            events: event_indexes.collect(),
            boxes: boxes.collect(),
            threads: samples().map(|it| it.thread.index() as u64).collect(),
            cpus: samples().map(|it| it.cpu.into()).collect(),
            modes: samples().map(|it| it.mode as u64).collect(),
            counts: entries().map(|&(_, count)| count).collect(),
        };

        let objects = profile.objects.iter();
        let objects = objects.map(|(_, object)| (&*object.name, &*object.path, kind(object)));
        let functions = profile.functions.iter();
        let threads = profile.threads.iter().map(|(_, thread)| {
            let process = &thread.process;
            (&*thread.name, thread.tid, &*process.name, process.pid)
        });
        let boxes = (0..).zip(&tree.boxes);
        Self {
            objects: objects.collect(),
            owners: functions.map(|(_, it)| it.object.index() as u64).collect(),
            threads: threads.collect(),
            parents: boxes.map(|(at, it)| u64::from(at - it.0)).collect(),
            labels: tree.boxes.iter().map(|it| it.1 as u64).collect(),
            names: tree.names,
            samples,
        }
    }
}

/// What decides the colour of a file's functions.
fn kind(object: &Object) -> &'static str {
    match object.path.as_str() {
        "[vdso]" => "library",
        _ if object.is_kernel() => "kernel",
        _ if object.name.ends_with(".so") || object.name.contains(".so.") => "library",
        _ => "program",
    }
}

/// The profile's stacks under the same headings as folded stacks have.
struct Tree<'a> {
    profile: &'a Profile,
    names: Vec<&'a str>,
    /// Each one's parent and label.
    boxes: Vec<(u32, usize)>,
    headings: HashMap<(u32, &'a str), u32>,
    /// The index in `names` of each heading's text.
    heading_names: HashMap<&'a str, usize>,
    /// By the heading that they are under.
    frames: HashMap<(u32, Id<Node>), u32>,
    /// Scratch: the nodes of a stack that have no box yet.
    new: Vec<Id<Node>>,
}

impl<'a> Tree<'a> {
    fn new(profile: &'a Profile) -> Self {
        let functions = profile.functions.iter();
        let mut names: Vec<_> = functions.map(|(_, function)| &*function.name).collect();
        names.push("all");
        Self {
            profile,
            boxes: vec![(0, 2 * (names.len() - 1))],
            names,
            headings: HashMap::default(),
            heading_names: HashMap::default(),
            frames: HashMap::default(),
            new: Vec::new(),
        }
    }

    /// The box under `parent` that stands for no function.
    fn heading(&mut self, parent: u32, name: &'a str) -> u32 {
        *self.headings.entry((parent, name)).or_insert_with(|| {
            let name_index = *self.heading_names.entry(name).or_insert_with(|| {
                self.names.push(name);
                self.names.len() - 1
            });
            self.boxes.push((parent, 2 * name_index));
            self.boxes.len() as u32 - 1
        })
    }

    /// The box of a stack's innermost frame, under the heading `base`.
    fn stack(&mut self, base: u32, innermost: Id<Node>) -> u32 {
        let profile = self.profile;
        let (mut next, mut parent) = (Some(innermost), base);
        while let Some(node) = next {
            if let Some(&known) = self.frames.get(&(base, node)) {
                parent = known;
                break;
            }
            self.new.push(node);
            next = profile.nodes[node].caller;
        }
        while let Some(node) = self.new.pop() {
            let frame = &profile.frames[profile.nodes[node].frame];
            let label = 2 * frame.function.index() + usize::from(frame.inlined);
            self.boxes.push((parent, label));
            parent = self.boxes.len() as u32 - 1;
            self.frames.insert((base, node), parent);
        }
        parent
    }
}
