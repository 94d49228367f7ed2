// SPDX-License-Identifier: MIT OR Apache-2.0

//! Adds up exact call counts, and says what they cover and what they lack.

pub(crate) mod json;
pub(crate) mod tables;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::HashMap;
use rprof_analysis::Profile;
use rprof_analysis::calls::{Arc, Run};
use rprof_analysis::profile::Function;
use rprof_analysis::table::Id;
use rprof_wire::calls::TICK;

use crate::summary::{MOST_LINES, architecture, first_few};
use crate::totals::{self, Row, Totals};
use crate::wording::{counted, number};

/// The orders of rows that only counts have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Most calls first.
    Calls,
    /// By self time for each call.
    PerCall,
    /// By total time for each call.
    TotalPerCall,
}

/// The calls of one thing, and their time in ticks.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Count {
    pub(crate) calls: u64,
    pub(crate) own: u64,
    pub(crate) total: u64,
}

impl Count {
    /// Nanoseconds for each call, if there was one. A call may have begun before counting did.
    pub(crate) fn each(&self, ticks: u64) -> Option<f64> {
        (self.calls > 0).then(|| nanoseconds(ticks) / self.calls as f64)
    }
}

/// A caller, if there is an instrumented one, and its callee.
pub(crate) type Call = (Option<Id<Function>>, Id<Function>);

/// The arcs added up by `key`: most self time first, then most total time, then most calls.
pub(crate) fn by<K: Copy + Hash + Eq>(
    profile: &Profile,
    key: impl Fn(&Arc) -> K,
) -> Vec<(K, Count)> {
    let (mut rows, mut places) = (Vec::new(), HashMap::default());
    for arc in &profile.calls.arcs {
        let place = *places.entry(key(arc)).or_insert_with(|| {
            rows.push((key(arc), Count::default()));
            rows.len() - 1
        });
        let count = &mut rows[place].1;
        count.calls = count.calls.saturating_add(arc.calls);
        count.own = count.own.saturating_add(arc.own);
        count.total = count.total.saturating_add(arc.total);
    }
    rows.sort_by_key(|(_, count)| Reverse((count.own, count.total, count.calls)));
    rows
}

/// By function. One that began before counting did is there too, if it has called another since.
pub(crate) fn functions(profile: &Profile) -> Vec<(Id<Function>, Count)> {
    let mut rows = by(profile, |arc| arc.callee.function);
    let mut listed: BTreeSet<_> = rows.iter().map(|row| row.0).collect();
    let callers = profile.calls.arcs.iter().filter_map(|arc| arc.caller);
    let unlisted = callers.filter(|caller| listed.insert(caller.function));
    rows.extend(unlisted.map(|caller| (caller.function, Count::default())));
    rows
}

/// Each function's samples, hottest first, and its count if it has one.
pub(crate) fn beside_functions(
    profile: &Profile,
    totals: &Totals<'_>,
) -> Vec<(Row<Id<Function>>, Option<Count>)> {
    beside(profile, totals.functions(), functions(profile))
}

/// Each call's samples as its total, most first, and its count if it has one.
pub(crate) fn beside_calls(
    profile: &Profile,
    totals: &Totals<'_>,
) -> Vec<(Row<totals::Call>, Option<Count>)> {
    let sampled = totals.calls().into_iter();
    let sampled = sampled.map(|(key, total)| Row { key, own: 0, total });
    let counts = calls(profile).into_iter();
    let counts = counts.filter_map(|((caller, callee), count)| Some(((caller?, callee), count)));
    let mut rows = beside(profile, sampled.collect(), counts.collect());
    rows.sort_by_key(|(row, _)| Reverse(row.total));
    rows
}

fn beside<K: Copy + Hash + Eq>(
    profile: &Profile,
    mut sampled: Vec<Row<K>>,
    counts: Vec<(K, Count)>,
) -> Vec<(Row<K>, Option<Count>)> {
    // Samples that were made of the counts' ticks have no stacks, and so lack the totals.
    let are_the_samples = profile.calls.are_the_samples;
    sampled.retain(|_| !are_the_samples);
    let mut unlisted: HashMap<_, _> = counts.iter().copied().collect();
    let rows = sampled
        .into_iter()
        .map(|row| (row, unlisted.remove(&row.key)));
    let mut rows: Vec<_> = rows.collect();
    let rest = counts.into_iter().filter(|it| unlisted.contains_key(&it.0));
    rows.extend(rest.map(|(key, count)| {
        let Count { own, total, .. } = if are_the_samples {
            count
        } else {
            Count::default()
        };
        (Row { key, own, total }, Some(count))
    }));
    rows
}

/// By caller and callee, most calls first.
pub(crate) fn calls(profile: &Profile) -> Vec<(Call, Count)> {
    let caller = |arc: &Arc| arc.caller.map(|caller| caller.function);
    let mut rows = by(profile, |arc| (caller(arc), arc.callee.function));
    rows.sort_by_key(|(_, count)| Reverse(count.calls));
    rows
}

pub(crate) fn nanoseconds(ticks: u64) -> f64 {
    ticks as f64 * TICK as f64
}

/// `4.21 ns`, `12.0 ms`, `3,600 s`.
pub(crate) fn time(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us"), (1.0, "ns")];
    let fits = |(size, _): &(f64, _)| nanoseconds >= size * 0.9995;
    let (size, unit) = units.into_iter().find(fits).unwrap_or(units[3]);
    match nanoseconds / size {
        0.0 => "0".into(),
        value @ ..9.995 => format!("{value:.2} {unit}"),
        value @ ..99.95 => format!("{value:.1} {unit}"),
        value => format!("{} {unit}", number(value.round() as u64)),
    }
}

/// The labelled lines that head a report, if anything was counted.
pub(crate) fn header(profile: &Profile) -> Vec<(&'static str, String)> {
    let runs = &profile.calls.runs;
    if runs.is_empty() {
        return Vec::new();
    }
    let mut lines = first_few("Counted", runs.iter().map(headline));

    let all = by(profile, |_| ()).pop().unwrap_or_default().1;
    let arcs = counted(calls(profile).len() as u64, "arc");
    let threads = counted(by(profile, |arc| arc.thread).len() as u64, "thread");
    let calls = format!("{} along {arcs} in {threads}", number(all.calls));
    lines.extend([("Calls", calls), books(profile)]);
    lines
}

/// Where the instrumented threads' time went, as a labelled line.
pub(crate) fn books(profile: &Profile) -> (&'static str, String) {
    let books = profile.calls.books();
    let [due, inside, outside, missed] =
        [books.due, books.recorded, books.filtered, books.missed].map(number);
    let time =
        format!("{due} ms = {inside} in these calls + {outside} elsewhere + {missed} not sampled");
    ("CPU", time)
}

pub(crate) fn headline(run: &Run) -> String {
    let board = run.board.as_ref().map_or(String::new(), |board| {
        format!(" on {} ({})", board.name, architecture(board.machine))
    });
    let end = match run.exited {
        true => "until it exited",
        false => "while it still ran",
    };
    let seconds = run.duration as f64 / 1e9;
    format!("{seconds:.1} s of {}{board}, {end}", process(run))
}

fn process(run: &Run) -> String {
    run.process.as_ref().map_or("a process".into(), |process| {
        format!("{} (pid {})", process.name, process.pid)
    })
}

/// What the reader of counts should know.
pub(crate) fn notes(profile: &Profile, notes: &mut Vec<String>) {
    for run in &profile.calls.runs {
        if run.uncounted > 0 {
            let (calls, process) = (counted(run.uncounted, "call"), process(run));
            notes.push(format!(
                "{calls} of {process} could not be counted: it ran out of memory. \
                 Raise RPROF_CALLS_MEMORY_MB."
            ));
        }
        if !run.is_whole {
            let process = process(run);
            notes.push(format!(
                "Some of the counts of {process} are in packets that are missing."
            ));
        }
    }
    if profile.calls.escape_filter {
        notes.push("Counts have no CPU, mode or moment: only -p and -t choose among them.".into());
    }
    let objects = by(profile, |arc| profile.functions[arc.callee.function].object);
    let unnamed = objects.iter().filter_map(|(object, count)| {
        let (path, calls) = (&profile.objects[*object].path, counted(count.calls, "call"));
        let reason = profile.unavailable.get(object)?;
        Some(format!("No names for {path}, in {calls}: {reason}."))
    });
    notes.extend(unnamed.take(MOST_LINES));
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_have_three_digits_in_the_unit_that_fits() {
        let times = [0.0, 0.5, 9.996, 999.6, 12e6, 3.6e12].map(super::time);
        assert_eq!(
            times,
            ["0", "0.50 ns", "10.0 ns", "1.00 us", "12.0 ms", "3,600 s"]
        );
    }
}
