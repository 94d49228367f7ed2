// SPDX-License-Identifier: MIT OR Apache-2.0

//! One function's samples, beside its source lines and its instructions.

mod code;
mod disassembly;
mod sources;
mod text;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::io::{self, Write};

use rprof_analysis::Profile;
use rprof_analysis::profile::{Frame, Function, Node};
use rprof_analysis::table::Id;
use serde::Serialize;

use crate::totals::{Row, Totals};
use code::Code;
pub use sources::{Place, Sources};
pub use text::write;

/// The default of [`Layout::context`].
const CONTEXT: usize = 3;

/// How much to show.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The lines, or instructions, on each side of one that has samples. By default there are
    /// a few, and a short function has all its instructions.
    pub context: Option<usize>,
    /// Show source lines.
    pub source: bool,
    /// Show instructions.
    pub instructions: bool,
}

/// A function with its listings. `Documentation/annotate.md` describes the fields.
#[derive(Serialize)]
pub struct Annotation<'a> {
    name: &'a str,
    object: &'a str,
    #[serde(flatten)]
    count: Count,
    /// Samples in its code where that is inlined, which a report gives to the host.
    inlined: u64,
    hottest: Vec<Hot<'a>>,
    files: Vec<Listing<'a>>,
    code: Vec<Code>,
    notes: Vec<String>,
}

/// The samples that ran a line or an instruction, and those with it anywhere on their stack.
#[derive(Clone, Copy, Default, Serialize)]
struct Count {
    #[serde(rename = "self")]
    own: u64,
    total: u64,
}

impl<K> From<&Row<K>> for Count {
    fn from(&Row { own, total, .. }: &Row<K>) -> Self {
        Self { own, total }
    }
}

/// A line that was running: the function's own, or that of one inlined into it.
#[derive(Serialize)]
struct Hot<'a> {
    name: &'a str,
    source: &'a str,
    #[serde(flatten)]
    line: Line,
}

/// The lines of one source file.
#[derive(Serialize)]
struct Listing<'a> {
    /// Null for the code that has no line.
    source: Option<&'a str>,
    found: Option<String>,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    line: u32,
    #[serde(flatten)]
    count: Count,
    text: Option<String>,
}

/// The function in its profile.
struct Subject<'a> {
    profile: &'a Profile,
    totals: Totals<'a>,
    function: Id<Function>,
}

impl Subject<'_> {
    fn frame(&self, node: Id<Node>) -> &Frame {
        &self.profile.frames[self.profile.nodes[node].frame]
    }

    /// The function's frame, if a stack was running its code or code that is inlined into that.
    fn running(&self, node: Id<Node>) -> Option<&Frame> {
        let mut frames = self.profile.stack(node);
        let frame = frames.find(|frame| frame.function == self.function || !frame.inlined);
        frame.filter(|frame| frame.function == self.function)
    }

    /// The samples of each `key` of the function's frames.
    fn count<K: Copy + Hash + Eq>(&self, key: impl Fn(&Frame) -> K) -> Vec<(K, Count)> {
        let own_frame = |node| Some(self.frame(node)).filter(|it| it.function == self.function);
        let rows = self.totals.by_node(
            |node| own_frame(node).map(&key),
            |node| self.running(node).map(&key),
        );
        let rows = rows.iter().filter(|row| row.total > 0);
        rows.filter_map(|row| Some((row.key?, row.into())))
            .collect()
    }
}

impl<'a> Annotation<'a> {
    /// Annotates a function of a profile that was made with lines, and with its addresses.
    pub fn of(
        profile: &'a Profile,
        function: Id<Function>,
        layout: Layout,
        sources: &mut Sources,
    ) -> Self {
        let subject = Subject {
            profile,
            totals: Totals::new(profile),
            function,
        };
        let whole = subject.count(|_| ()).pop().unwrap_or_default().1;
        let samples = profile.samples.iter();
        let own = samples.filter(|(sample, _)| profile.running(sample.stack) == function);
        let own = own.map(|(_, count)| count).sum();
        let function = &profile.functions[function];
        let mut annotation = Self {
            name: &function.name,
            object: &profile.objects[function.object].name,
            count: Count { own, ..whole },
            inlined: whole.own - own,
            hottest: Vec::new(),
            files: Vec::new(),
            code: Vec::new(),
            notes: Vec::new(),
        };
        if layout.source {
            annotation.hottest = hottest(&subject, sources);
            annotation.files = listings(&subject, layout.context.unwrap_or(CONTEXT), sources);
        }
        if layout.instructions {
            annotation.code = code::of(&subject, layout.context, sources);
        }
        annotation.explain(sources);
        annotation
    }

    /// Says what is missing, and how to get it.
    fn explain(&mut self, sources: &Sources) {
        let file = match self.object {
            "[kernel]" => "the kernel's vmlinux",
            object => object,
        };
        let lacks_lines = matches!(self.files[..], [Listing { source: None, .. }]);
        let lacks_code = self.code.iter().any(|code| !code.is_decoded());
        if file.starts_with('[') {
            let note = format!("rprof reads no source lines or instructions of {file}.");
            self.notes.extend(lacks_code.then_some(note));
        } else {
            self.notes.extend(lacks_lines.then(|| {
                format!(
                    "No source lines: pass {file} built with -g, or its debug file, with --symbols."
                )
            }));
            self.notes.extend(lacks_code.then(|| {
                format!("No instructions, only addresses: pass {file} itself with --symbols.")
            }));
        }
        let paths = self.files.iter().filter_map(|file| file.source);
        self.notes
            .extend(paths.filter_map(|path| sources.problem(path)));
    }
}

/// Writes annotations as JSON.
pub fn write_json(out: &mut dyn Write, annotations: &[Annotation<'_>]) -> io::Result<()> {
    crate::json::write_pretty(out, &annotations)
}

fn hottest<'a>(subject: &Subject<'a>, sources: &mut Sources) -> Vec<Hot<'a>> {
    let profile = subject.profile;
    let innermost = |node| {
        let frame = subject.running(node).map(|_| subject.frame(node))?;
        Some((frame.function, frame.line?))
    };
    let rows = subject.totals.by_node(innermost, innermost);
    let hot = rows.iter().filter(|row| row.own > 0).filter_map(|row| {
        let (function, (source, line)) = row.key?;
        let source = &profile.sources[source];
        Some(Hot {
            name: &profile.functions[function].name,
            source,
            line: Line {
                line,
                count: row.into(),
                text: sources.line(source, line),
            },
        })
    });
    hot.collect()
}

fn listings<'a>(subject: &Subject<'a>, context: usize, sources: &mut Sources) -> Vec<Listing<'a>> {
    let mut files = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (place, count) in subject.count(|frame| frame.line) {
        let (source, line) = place.unzip();
        let lines = files.entry(source).or_default();
        lines.insert(line.unwrap_or(0) as usize, count);
    }
    let listings = files.into_iter().map(|(source, counts)| {
        let source = source.map(|source| subject.profile.sources[source].as_str());
        let found = source.and_then(|source| sources.find(source));
        let (found, length) = found.map(|it| (it.path.clone(), it.length())).unzip();
        let shown = around(counts.keys().copied(), context, 1..length.unwrap_or(0) + 1);
        let lines = shown.into_iter().map(|line| Line {
            line: line as u32,
            count: counts.get(&line).copied().unwrap_or_default(),
            text: source.and_then(|source| sources.line(source, line as u32)),
        });
        Listing {
            source,
            found,
            lines: lines.collect(),
        }
    });
    let mut listings: Vec<_> = listings.collect();
    listings.sort_by_key(|it| Reverse(it.lines.iter().map(|it| it.count.total).sum::<u64>()));
    listings
}

/// The rising `marks`, and all of `range` that is within `context` of one.
fn around(
    marks: impl Iterator<Item = usize>,
    context: usize,
    range: std::ops::Range<usize>,
) -> Vec<usize> {
    let mut shown: Vec<usize> = Vec::new();
    for mark in marks {
        let near = match range.contains(&mark) {
            true => {
                let last = mark.saturating_add(context).min(range.end - 1);
                (mark.saturating_sub(context).max(range.start), last)
            }
            false => (mark, mark),
        };
        let next = shown.last().map_or(0, |last| last + 1);
        shown.extend(near.0.max(next)..=near.1);
    }
    shown
}
