// SPDX-License-Identifier: MIT OR Apache-2.0

//! Folded stacks: a line of `process;outermost;…;leaf COUNT` for each distinct stack.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::iter;

use rprof_analysis::Profile;
use rprof_analysis::profile::Function;
use rprof_analysis::table::{Id, Table};

use crate::export::{is_truncated, visible};

/// The outermost frame of a stack that does not reach its thread's entry.
pub const TRUNCATED: &str = "[truncated]";

/// A stack as this format sees it, where functions of one name are one.
#[derive(PartialEq, Eq, Hash)]
struct Path {
    caller: Option<Id<Path>>,
    name: Id<String>,
}

/// One line's stack.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stack {
    process: Id<String>,
    truncated: bool,
    path: Id<Path>,
}

/// The result of [`Stacks::prune`].
pub(crate) struct Pruning {
    /// The lowest sample count of a frame that is kept.
    pub(crate) min_samples: u64,
    /// For each path, its longest prefix that is kept, or else its outermost frame.
    kept: Vec<Id<Path>>,
}

impl Pruning {
    /// Returns `stack` without its pruned frames.
    pub(crate) fn truncate(&self, stack: Stack) -> Stack {
        let path = self.kept[stack.path.index()];
        Stack { path, ..stack }
    }
}

/// The stacks of any number of profiles.
#[derive(Default)]
pub(crate) struct Stacks {
    names: Table<String>,
    paths: Table<Path>,
}

impl Stacks {
    /// The stack of each of a profile's samples, under these names for functions and processes.
    pub(crate) fn add<'a>(
        &mut self,
        profile: &'a Profile,
        function: impl Fn(Id<Function>) -> &'a str,
        process: impl Fn(&'a str) -> &'a str,
    ) -> Vec<Stack> {
        let mut intern = |name: &str| self.names.intern(field(name));
        let functions = profile.functions.iter();
        let functions: Vec<_> = functions.map(|(id, _)| intern(function(id))).collect();
        let threads = profile.threads.iter();
        let processes = threads.map(|(_, thread)| intern(process(&thread.process.name)));
        let processes: Vec<_> = processes.collect();

        let mut path_of = Vec::new();
        for (_, node) in profile.nodes.iter() {
            path_of.push(self.paths.intern(Path {
                caller: node.caller.map(|caller| path_of[caller.index()]),
                name: functions[profile.frames[node.frame].function.index()],
            }));
        }
        let stacks = profile.samples.iter().map(|(sample, _)| Stack {
            process: processes[sample.thread.index()],
            truncated: is_truncated(sample),
            path: path_of[sample.stack.index()],
        });
        stacks.collect()
    }

    /// Chooses the frames to draw of `stacks`, each given with its sample count: those that have
    /// at least `min_samples`, or more if that would leave over `max_frames` below the outermost.
    pub(crate) fn prune(
        &self,
        stacks: impl Iterator<Item = (Stack, u64)>,
        mut min_samples: u64,
        max_frames: usize,
    ) -> Pruning {
        let mut under = vec![0; self.paths.count()];
        stacks.for_each(|(stack, count)| under[stack.path.index()] += count);
        for (id, path) in self.paths.iter().rev() {
            if let Some(caller) = path.caller {
                under[caller.index()] += under[id.index()];
            }
        }
        let callees = self.paths.iter().filter(|(_, path)| path.caller.is_some());
        let counts = callees.map(|(id, _)| under[id.index()]);
        let mut counts = Vec::from_iter(counts.filter(|&count| count >= min_samples.max(1)));
        if counts.len() > max_frames {
            let (_, largest_omitted, _) =
                counts.select_nth_unstable_by_key(max_frames, |&count| Reverse(count));
            min_samples = *largest_omitted + 1;
        }
        let mut kept = Vec::with_capacity(under.len());
        for (id, path) in self.paths.iter() {
            let caller = path.caller.filter(|_| under[id.index()] < min_samples);
            kept.push(caller.map_or(id, |caller| kept[caller.index()]));
        }
        Pruning { min_samples, kept }
    }

    /// The name of a stack's innermost frame.
    pub(crate) fn leaf(&self, stack: Stack) -> Id<String> {
        self.paths[stack.path].name
    }

    /// A line, without its count.
    pub(crate) fn text(&self, stack: Stack) -> String {
        let callers = iter::successors(Some(stack.path), |&path| self.paths[path].caller);
        let mut frames = Vec::with_capacity(64);
        frames.extend(callers.map(|path| self.names[self.paths[path].name].as_str()));
        frames.extend(stack.truncated.then_some(TRUNCATED));
        frames.push(&self.names[stack.process]);
        frames.reverse();
        frames.join(";")
    }
}

/// Writes the lines. Their counts sum to the recorded samples.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let (stacks, counts) = fold_profile(profile);
    let mut lines = counts.into_iter();
    lines.try_for_each(|(stack, count)| writeln!(out, "{} {count}", stacks.text(stack)))
}

/// Returns the distinct stacks of `profile` and their sample counts.
pub(crate) fn fold_profile(profile: &Profile) -> (Stacks, BTreeMap<Stack, u64>) {
    let (mut stacks, mut counts) = (Stacks::default(), BTreeMap::new());
    let keys = stacks.add(profile, |id| &profile.functions[id].name, |name| name);
    for (stack, (_, count)) in keys.into_iter().zip(&profile.samples) {
        *counts.entry(stack).or_default() += count;
    }
    (stacks, counts)
}

/// A name that no reader of the format takes for a separator, a comment or a count.
fn field(name: &str) -> String {
    let name = visible(name).replace(';', ":");
    let is_number = |word: &str| {
        word.bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    let name = match name.rsplit_once(' ') {
        Some((start, last)) if is_number(last) => format!("{start}_{last}"),
        _ => name,
    };
    match name.starts_with('#') {
        true => format!("\\{name}"),
        false => name,
    }
}
