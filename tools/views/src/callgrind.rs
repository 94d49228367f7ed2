// SPDX-License-Identifier: MIT OR Apache-2.0

//! Callgrind's format, for KCachegrind: samples by source line, and by call.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use rprof_analysis::Profile;
use rprof_analysis::profile::Node;
use rprof_analysis::table::{Id, Table};

use crate::export::{self, CREATOR, Homes, is_truncated, visible};
use crate::folded::TRUNCATED;
use crate::totals::Totals;

/// Callgrind's word for a file that is not known.
const UNKNOWN: &str = "???";
/// The file of the functions that stand for processes.
const PROCESS: &str = "[process]";

/// A function, as the format tells them apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Routine<'a> {
    object: &'a str,
    source: &'a str,
    name: &'a str,
}

/// A line of a routine, and what it calls if anything.
type Site<'a> = (Id<Routine<'a>>, u32, Option<Id<Routine<'a>>>);

#[derive(Clone, Copy, Default)]
struct Cost {
    /// How often it is on a sample's stack. It stands in for the number of calls, which must not
    /// be zero.
    seen: u64,
    samples: u64,
}

#[derive(Default)]
struct Graph<'a> {
    routines: Table<Routine<'a>>,
    costs: HashMap<Site<'a>, Cost>,
}

impl<'a> Graph<'a> {
    fn of(profile: &'a Profile) -> Self {
        let (mut graph, homes) = (Self::default(), Homes::of(profile));
        let frames = profile.frames.iter().map(|(_, frame)| {
            let (function, (source, line)) =
                (&profile.functions[frame.function], homes.place(frame));
            let routine = graph.routines.intern(Routine {
                object: visible(&profile.objects[function.object].path),
                source: source.map_or(UNKNOWN, |source| visible(&profile.sources[source])),
                name: visible(&function.name),
            });
            (routine, line)
        });
        let frames: Vec<_> = frames.collect();
        let place = |node: Id<Node>| frames[profile.nodes[node].frame.index()];

        // Readers add up the calls to a function for its total. So a call to one that is on the
        // stack already costs nothing.
        let totals = Totals::new(profile);
        totals.visit(
            |node| place(node).0.index(),
            |node, weight, is_first| {
                let (routine, line) = place(node);
                graph.add((routine, line, None), weight.own, true);
                if let Some((caller, line)) = profile.nodes[node].caller.map(place) {
                    graph.add((caller, line, Some(routine)), weight.under, is_first);
                }
            },
        );
        graph.add_roots(profile, |node| place(node).0);
        graph
    }

    /// Gives each outermost frame a caller: its process, through [`TRUNCATED`] if need be.
    fn add_roots(&mut self, profile: &'a Profile, routine: impl Fn(Id<Node>) -> Id<Routine<'a>>) {
        let outermost = Vec::from_iter(profile.outermost().into_iter().map(routine));
        let mut stand_in = |source, name| {
            self.routines.intern(Routine {
                object: UNKNOWN,
                source,
                name,
            })
        };
        let threads = profile.threads.iter();
        let processes = threads.map(|(_, thread)| stand_in(PROCESS, visible(&thread.process.name)));
        let (processes, cut) = (processes.collect::<Vec<_>>(), stand_in(UNKNOWN, TRUNCATED));
        for (sample, count) in &profile.samples {
            let mut caller = processes[sample.thread.index()];
            let cut = is_truncated(sample).then_some(cut);
            for callee in cut.into_iter().chain([outermost[sample.stack.index()]]) {
                self.add((caller, 0, Some(callee)), *count, true);
                caller = callee;
            }
        }
    }

    fn add(&mut self, site: Site<'a>, samples: u64, counts: bool) {
        if samples > 0 {
            let cost = self.costs.entry(site).or_default();
            cost.seen += samples;
            cost.samples += if counts { samples } else { 0 };
        }
    }
}

/// Numbers the names of one kind. A name always follows its number, so it may start with anything.
#[derive(Default)]
struct Names<'a>(Table<&'a str>);

impl<'a> Names<'a> {
    fn write(&mut self, out: &mut dyn Write, key: &str, name: &'a str) -> io::Result<()> {
        let known = self.0.count();
        let index = self.0.intern(name).index();
        match index < known {
            true => writeln!(out, "{key}=({})", index + 1),
            false => writeln!(out, "{key}=({}) {name}", index + 1),
        }
    }
}

/// Writes the file. It has source lines if the profile was made with them.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    writeln!(out, "# callgrind format\nversion: 1\ncreator: {CREATOR}")?;
    for (label, text) in export::heading(profile) {
        writeln!(out, "desc: {label}: {text}")?;
    }
    let recorded = profile.books().recorded;
    writeln!(out, "positions: line\nevents: Samples\nsummary: {recorded}")?;

    let Graph { routines, costs } = Graph::of(profile);
    let (mut objects, mut sources, mut names): (Names, Names, Names) = Default::default();
    let mut current = None;
    for ((id, line, callee), cost) in costs.into_iter().collect::<BTreeMap<_, _>>() {
        let routine = routines[id];
        if current.replace(id) != Some(id) {
            writeln!(out)?;
            objects.write(out, "ob", routine.object)?;
            sources.write(out, "fl", routine.source)?;
            names.write(out, "fn", routine.name)?;
        }
        if let Some(callee) = callee.map(|callee| routines[callee]) {
            if callee.object != routine.object {
                objects.write(out, "cob", callee.object)?;
            }
            if callee.source != routine.source {
                sources.write(out, "cfi", callee.source)?;
            }
            names.write(out, "cfn", callee.name)?;
            writeln!(out, "calls={} 0", cost.seen)?;
        }
        writeln!(out, "{line} {}", cost.samples)?;
    }
    writeln!(out, "\ntotals: {recorded}")
}
