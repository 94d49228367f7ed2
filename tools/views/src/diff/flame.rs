// SPDX-License-Identifier: MIT OR Apache-2.0

//! A differential flame graph: the second profile, red where it got slower and blue where faster.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use inferno::flamegraph;
use rprof_analysis::Profile;
use rprof_wire::sample::Mode;

use super::{Basis, Comparison, Verdict};
use crate::flame::draw_stacks;
use crate::folded::Stacks;
use crate::summary::{self, Summary};

/// Writes the picture. The second profile must have a sample that is not idle.
pub fn write(out: &mut dyn Write, comparison: &Comparison<'_>) -> io::Result<()> {
    let (matching, profiles) = (&comparison.matching, comparison.profiles);
    // Two builds of one program often have two names.
    let runs = |side: usize, name| {
        let mut threads = profiles[side].threads.iter();
        threads.any(|(_, thread)| thread.process.name == name)
    };
    let renamed = main_program(profiles[0]).zip(main_program(profiles[1]));
    let renamed = renamed.filter(|&(old, new)| !runs(1, old) && !runs(0, new));
    let (mut stacks, mut counts) = (Stacks::default(), BTreeMap::<_, [u64; 2]>::new());
    for (side, profile) in profiles.into_iter().enumerate() {
        let keys = stacks.add(
            profile,
            |function| matching.names(matching.key(side, function)).0,
            |name| renamed.filter(|it| it.0 == name).map_or(name, |it| it.1),
        );
        for (key, (sample, count)) in keys.into_iter().zip(&profile.samples) {
            if sample.mode != Mode::Idle {
                counts.entry(key).or_default()[side] += count;
            }
        }
    }

    // A real change may be spread over too many stacks to show in any one.
    let mut leaves = HashMap::<_, [u64; 2]>::default();
    for (&stack, samples) in &counts {
        let sum = leaves.entry(stacks.leaf(stack)).or_default();
        *sum = [sum[0] + samples[0], sum[1] + samples[1]];
    }
    let scale = comparison.scale.among(counts.len() + leaves.len());
    let drawn = counts.iter().filter(|(_, [_, after])| *after > 0);
    let rows = drawn.map(|(&stack, &[before, after])| {
        let own = scale.change([before, after]);
        let is_real = own.verdict != Verdict::Noise || {
            let leaf = scale.change(leaves[&stacks.leaf(stack)]);
            leaf.verdict != Verdict::Noise && leaf.change * own.change > 0.0
        };
        let before = if is_real {
            scale.convert(before)
        } else {
            after
        };
        (stack, [before, after])
    });
    let rows: Vec<_> = rows.collect();

    let mut options = flamegraph::Options::default();
    let colours = match comparison.basis {
        Basis::Shares => "red has a larger share, blue a smaller one",
        _ => "red is slower, blue faster",
    };
    options.title = format!("After, without idle time: {colours}, grey within noise");
    let [before, after] = profiles.map(|it| summary::books(it, &Summary::of(it)).1);
    options.subtitle = Some(format!("Before: {before}. After: {after}."));
    draw_stacks(out, options, &stacks, &rows)
}

/// The name of the process that has nine tenths of the busy samples, if one has.
fn main_program(profile: &Profile) -> Option<&str> {
    let mut counts = HashMap::<_, u64>::default();
    let samples = profile.samples.iter();
    for (sample, count) in samples.filter(|(sample, _)| sample.mode != Mode::Idle) {
        let name = &profile.threads[sample.thread].process.name;
        *counts.entry(name.as_str()).or_default() += count;
    }
    let all: u64 = counts.values().sum();
    let mut counts = counts.into_iter();
    Some(counts.find(|&(_, count)| count >= all - all / 10)?.0)
}
