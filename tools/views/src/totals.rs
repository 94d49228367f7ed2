// SPDX-License-Identifier: MIT OR Apache-2.0

//! Adds a profile's samples up by function, file, line, call, process, thread or CPU.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;
use rprof_analysis::Profile;
use rprof_analysis::profile::{Function, Node, Object, Process, Sample, Thread};
use rprof_analysis::table::{Id, Table};

/// The samples of one thing. Lists of these are hottest first, and their `own` sum to `recorded`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<K> {
    /// The thing.
    pub key: K,
    /// Samples in which it was running: its self time.
    pub own: u64,
    /// Samples with it anywhere on the stack, each counted once however deep the recursion.
    pub total: u64,
}

/// A caller and its callee.
pub type Call = (Id<Function>, Id<Function>);

/// A function, and a source file and line in it if they are known.
pub type Line = (Id<Function>, Option<(Id<String>, u32)>);

/// The samples at a node of the call tree, and those at or under it.
#[derive(Clone, Copy)]
pub(crate) struct Weight {
    pub(crate) own: u64,
    pub(crate) under: u64,
}

/// A profile's call tree, with the samples at and under each node.
pub struct Totals<'a> {
    profile: &'a Profile,
    samples: &'a [(Sample, u64)],
    own: Vec<u64>,
    under: Vec<u64>,
}

impl<'a> Totals<'a> {
    /// Weighs the tree.
    pub fn new(profile: &'a Profile) -> Self {
        Self::weighing(profile, |_| true)
    }

    /// Weighs the tree with only some samples. [`Totals::by_sample`] still counts them all.
    pub(crate) fn weighing(profile: &'a Profile, keep: impl Fn(&Sample) -> bool) -> Self {
        let samples = &profile.samples;
        Self::with(profile, samples, samples.iter().filter(|it| keep(&it.0)))
    }

    /// Weighs the tree with one of the profile's events' `samples`.
    pub(crate) fn of(profile: &'a Profile, samples: &'a [(Sample, u64)]) -> Self {
        Self::with(profile, samples, samples.iter())
    }

    fn with(
        profile: &'a Profile,
        samples: &'a [(Sample, u64)],
        weighed: impl Iterator<Item = &'a (Sample, u64)>,
    ) -> Self {
        let mut own = vec![0; profile.nodes.count()];
        for (sample, count) in weighed {
            own[sample.stack.index()] += count;
        }
        let mut under = own.clone();
        for (id, node) in profile.nodes.iter().rev() {
            if let Some(caller) = node.caller {
                under[caller.index()] += under[id.index()];
            }
        }
        Self {
            profile,
            samples,
            own,
            under,
        }
    }

    /// By function. Inlined code is the self time of the function that it was compiled into.
    pub fn functions(&self) -> Vec<Row<Id<Function>>> {
        let running = |node| self.profile.running(node);
        self.by_node(|node| self.function(node), running)
    }

    /// By program or library.
    pub fn objects(&self) -> Vec<Row<Id<Object>>> {
        let object = |node| self.profile.functions[self.function(node)].object;
        self.by_node(object, object)
    }

    /// By source line, in a profile that was made with lines.
    pub fn lines(&self) -> Vec<Row<Line>> {
        let line = |node| {
            let frame = &self.profile.frames[self.profile.nodes[node].frame];
            (frame.function, frame.line)
        };
        self.by_node(line, line)
    }

    /// Each call, with the samples that have it on their stack, most first.
    pub fn calls(&self) -> Vec<(Call, u64)> {
        let call = |node| {
            Some((
                self.function(self.profile.nodes[node].caller?),
                self.function(node),
            ))
        };
        let rows = self.by_node(call, call).into_iter();
        let mut calls: Vec<_> = rows.filter_map(|row| Some((row.key?, row.total))).collect();
        calls.sort_by_key(|&(_, total)| Reverse(total));
        calls
    }

    /// By process.
    pub fn processes(&self) -> Vec<Row<&'a Process>> {
        self.by_sample(|sample| &self.profile.threads[sample.thread].process)
    }

    /// By thread.
    pub fn threads(&self) -> Vec<Row<&'a Thread>> {
        self.by_sample(|sample| &self.profile.threads[sample.thread])
    }

    /// By any property of a sample, for which self and total are the same.
    pub fn by_sample<K: Copy + Hash + Eq>(&self, key: impl Fn(&Sample) -> K) -> Vec<Row<K>> {
        let (mut rows, mut places) = (Vec::new(), HashMap::default());
        for (sample, count) in self.samples {
            let key = key(sample);
            let place = *places.entry(key).or_insert_with(|| {
                rows.push(Row {
                    key,
                    own: 0,
                    total: 0,
                });
                rows.len() - 1
            });
            rows[place].own += count;
            rows[place].total += count;
        }
        hottest_first(rows)
    }

    fn function(&self, node: Id<Node>) -> Id<Function> {
        self.profile.frames[self.profile.nodes[node].frame].function
    }

    /// By the `key` of each node. A node's own samples go to its `owner`.
    pub(crate) fn by_node<K: Copy + Hash + Eq>(
        &self,
        key: impl Fn(Id<Node>) -> K,
        owner: impl Fn(Id<Node>) -> K,
    ) -> Vec<Row<K>> {
        let mut keys = Table::default();
        let nodes = || self.profile.nodes.iter().map(|(id, _)| id);
        let row_of: Vec<_> = nodes().map(|node| keys.intern(key(node)).index()).collect();
        let mut rows: Vec<_> = keys
            .iter()
            .map(|(_, &key)| Row {
                key,
                own: 0,
                total: 0,
            })
            .collect();
        for node in nodes().filter(|node| self.own[node.index()] > 0) {
            rows[keys.intern(owner(node)).index()].own += self.own[node.index()];
        }

        // Only the outermost node of a key on each path counts toward its total.
        let row = |node: Id<Node>| row_of[node.index()];
        self.visit(row, |node, weight, is_first| {
            rows[row(node)].total += if is_first { weight.under } else { 0 };
        });
        // The tree also has the stacks of samples that were not weighed.
        rows.retain(|row| row.total > 0);
        hottest_first(rows)
    }

    /// Shows `visit` each node, and whether none of its callers has its `key`, a small number.
    pub(crate) fn visit(
        &self,
        key: impl Fn(Id<Node>) -> usize,
        mut visit: impl FnMut(Id<Node>, Weight, bool),
    ) {
        let count = self.own.len();
        // The extra node is the caller of the outermost frames.
        let (mut next_callee, mut sibling) = (vec![None; count + 1], vec![None; count]);
        let mut keys = 0;
        for (id, node) in self.profile.nodes.iter() {
            let caller = node.caller.map_or(count, Id::index);
            sibling[id.index()] = next_callee[caller].replace(id);
            keys = keys.max(key(id) + 1);
        }
        let (mut path, mut on_path) = (Vec::new(), vec![0u32; keys]);
        loop {
            let caller = path.last().copied().map_or(count, Id::index);
            if let Some(node) = next_callee[caller] {
                next_callee[caller] = sibling[node.index()];
                let (own, under) = (self.own[node.index()], self.under[node.index()]);
                visit(node, Weight { own, under }, on_path[key(node)] == 0);
                on_path[key(node)] += 1;
                path.push(node);
            } else if let Some(node) = path.pop() {
                on_path[key(node)] -= 1;
            } else {
                return;
            }
        }
    }
}

fn hottest_first<K>(mut rows: Vec<Row<K>>) -> Vec<Row<K>> {
    rows.sort_by_key(|row| Reverse((row.own, row.total)));
    rows
}
