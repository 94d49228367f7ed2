// SPDX-License-Identifier: MIT OR Apache-2.0

//! Compares two profiles: what got slower or faster, and what may be only sampling noise.

mod basis;
pub mod flame;
mod matching;
mod noise;
pub mod report;

use std::borrow::Cow;
use std::collections::BTreeMap;

use rprof_analysis::Profile;
use rprof_wire::sample::Mode;
use serde::Serialize;

use crate::abbreviation::{MAX_NAME_WIDTH, abbreviate};
use crate::summary::Summary;
use crate::totals::Totals;
use crate::unit::Unit;
pub use basis::Basis;
use matching::Matching;
use noise::Scale;

/// Which of a function's times counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// While it ran.
    Own,
    /// While it was on the stack.
    Total,
}

/// What a change amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// An amount grew.
    Slower,
    /// An amount shrank.
    Faster,
    /// A share grew, which says nothing of the amount.
    Larger,
    /// A share shrank.
    Smaller,
    /// Sampling noise, or the ticks that were not observed, could explain it.
    Noise,
}

/// One figure in both profiles.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    /// Its samples in each.
    pub samples: [u64; 2],
    /// The same in percent, on the [`Basis`].
    pub percent: [f64; 2],
    /// The second less the first, in points.
    pub change: f64,
    /// About how many points of change sampling noise and unobserved ticks could explain.
    pub uncertainty: f64,
    /// Whether they could explain that.
    pub verdict: Verdict,
}

impl Change {
    fn is_growth(&self) -> bool {
        matches!(self.verdict, Verdict::Slower | Verdict::Larger)
    }
}

/// A function in either profile.
#[derive(Debug, Serialize)]
pub struct Function<'a> {
    /// Its name, less what differs from one build to the next.
    pub name: &'a str,
    /// Its file, in the second profile if it is there.
    pub object: &'a str,
    #[serde(rename = "self")]
    own: Change,
    total: Change,
}

impl Function<'_> {
    /// How one of its times changed.
    pub fn change(&self, time: Time) -> &Change {
        match time {
            Time::Own => &self.own,
            Time::Total => &self.total,
        }
    }
}

/// Two profiles side by side. Idle time is part of no function.
pub struct Comparison<'a> {
    profiles: [&'a Profile; 2],
    basis: Basis,
    time: Time,
    scale: Scale,
    /// What a sample of each profile amounts to, unless shares are compared.
    weights: Option<[f64; 2]>,
    matching: Matching<'a>,
    busy: Change,
    /// The largest change first.
    functions: Vec<Function<'a>>,
}

impl<'a> Comparison<'a> {
    /// Compares the second profile with the first, or says why that would mislead.
    pub fn of(profiles: [&'a Profile; 2], basis: Basis, time: Time) -> Result<Self, String> {
        let summaries = profiles.map(Summary::of);
        check_comparable(profiles)?;
        let weights = (basis != Basis::Shares).then(|| basis.weigh_samples(profiles));
        let weights = weights.transpose()?;
        let scale = basis::make_scale(&summaries, weights);
        if time == Time::Total && !summaries.iter().all(Summary::has_stacks) {
            return Err("total times need stacks in both recordings: compare self times".into());
        }
        let matching = Matching::of(profiles);
        let mut counts = vec![[[0; 2]; 2]; matching.len()];
        for (side, profile) in profiles.into_iter().enumerate() {
            let key = |function| matching.key(side, function);
            let rows = Totals::weighing(profile, |sample| sample.mode != Mode::Idle).by_node(
                |node| key(profile.frames[profile.nodes[node].frame].function),
                |node| key(profile.running(node)),
            );
            for row in rows {
                let [own, total] = &mut counts[row.key];
                (own[side], total[side]) = (row.own, row.total);
            }
        }

        let seen = || {
            (0..)
                .zip(&counts)
                .filter(|(_, [_, total])| *total != [0; 2])
        };
        // The total has half of the probability of a false alarm, and the functions share the rest.
        let mut busy_scale = scale.among(2);
        if basis != Basis::Shares {
            let [before, after] = profiles.map(estimate_busy_variance);
            busy_scale = busy_scale.with_relative_variance(before.max(after));
        }
        let busy = busy_scale.change(summaries.each_ref().map(Summary::busy));
        let scale = scale.among(2 * seen().count());
        let functions = seen().map(|(key, &[own, total])| {
            let (name, object) = matching.names(key);
            Function {
                name,
                object,
                own: scale.change(own),
                total: scale.change(total),
            }
        });
        let mut functions: Vec<_> = functions.collect();
        let rank = |function: &Function<'_>| {
            let change = function.change(time);
            (change.verdict == Verdict::Noise, -change.change.abs())
        };
        functions.sort_by(|one, other| {
            let ((noise, size), other) = (rank(one), rank(other));
            noise.cmp(&other.0).then(size.total_cmp(&other.1))
        });
        Ok(Self {
            profiles,
            basis,
            time,
            busy,
            scale,
            weights,
            matching,
            functions,
        })
    }

    /// What grew by more than `points` and by more than noise: all busy time, then functions.
    pub fn regressions(&self, points: f64) -> Vec<(Cow<'a, str>, Change)> {
        let functions = self.functions.iter();
        let changes = functions.map(|function| (function.name, *function.change(self.time)));
        let all = [("all busy time", self.busy)].into_iter().chain(changes);
        all.filter(|(_, it)| it.is_growth() && it.change > points)
            .map(|(name, change)| (abbreviate(name, MAX_NAME_WIDTH), change))
            .collect()
    }

    /// About the largest change, in points, that noise could hide.
    pub fn resolution(&self) -> f64 {
        let changes = self.functions.iter().map(|it| it.change(self.time));
        let changes = changes.chain([&self.busy]);
        changes.map(|change| change.uncertainty).fold(0.0, f64::max)
    }
}

/// The words for the two profiles.
pub const SIDES: [&str; 2] = ["before", "after"];

/// Returns the variance of the count of busy samples, relative to that of a Poisson count.
///
/// A CPU has a fixed number of ticks, so the count is binomial: the busier the CPU, the more exact.
fn estimate_busy_variance(profile: &Profile) -> f64 {
    if profile.counted_event().is_some() || profile.calls.are_the_samples {
        return 1.0;
    }
    let mut due_counts = BTreeMap::<u16, f64>::new();
    for account in profile.accounts() {
        *due_counts.entry(account.cpu).or_default() += account.books.due as f64;
    }
    let mut busy_counts = BTreeMap::<u16, f64>::new();
    for (sample, count) in profile
        .samples
        .iter()
        .filter(|(sample, _)| sample.mode != Mode::Idle)
    {
        *busy_counts.entry(sample.cpu).or_default() += *count as f64;
    }
    let variances = (busy_counts.iter()).map(|(cpu, busy)| busy * (1.0 - busy / due_counts[cpu]));
    match busy_counts.values().sum() {
        0.0 => 1.0,
        busy_count => variances.sum::<f64>() / busy_count,
    }
}

fn check_comparable(profiles: [&Profile; 2]) -> Result<(), String> {
    let [before, after] = profiles.map(|profile| Unit::of(profile).name);
    if before != after {
        return Err(format!(
            "one recording measures {before}, the other {after}"
        ));
    }
    let mut sides = SIDES.into_iter().zip(profiles);
    match sides.find(|(_, profile)| profile.books().recorded == 0) {
        Some((side, _)) => Err(format!(
            "the `{side}` recording has no samples to compare: `rprof report` shows what became \
             of its ticks"
        )),
        None => Ok(()),
    }
}
