// SPDX-License-Identifier: MIT OR Apache-2.0

//! What reports say of the events in a recording that was not sampled by the timer alone.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use rprof_analysis::Profile;
use rprof_analysis::event::Event;
use serde_json::{Value, json};

use crate::json::books;
use crate::totals::{Row, Totals};
use crate::wording::{counted, number, share};

/// A line for each event: what a sample stands for, and how much was counted.
pub(crate) fn lines(profile: &Profile) -> impl Iterator<Item = String> + '_ {
    profile.events.iter().map(|it| {
        let (event, books) = (it.event, &it.books);
        let mut line = format!("{event}: {}", counted(books.recorded, "sample"));
        if it.count > 1 {
            let total = number(books.recorded.saturating_mul(it.count));
            line += &format!(" of {} each, {total} in all", number(it.count));
        }
        let absent = (books.missed.saturating_add(books.throttled)).saturating_add(books.lost);
        if absent > 0 {
            line += &format!("; {} not sampled", share(absent, books.due));
        }
        if it.is_polled {
            line += "; its counter was read from the timer, not by its own interrupt";
        }
        line
    })
}

/// The events other than the profile's own, each with its samples added up.
pub(crate) fn others(profile: &Profile) -> impl Iterator<Item = (&Event, Totals<'_>)> {
    let events = profile.events.iter().enumerate();
    events
        .filter(|&(index, _)| index != profile.shown_event)
        .map(|(_, event)| (event, Totals::of(profile, &event.samples)))
}

/// One of those events in a table: its own samples in each row.
pub(crate) struct Column<K> {
    /// Hottest first.
    keys: Vec<K>,
    own: HashMap<K, u64>,
    whole: u64,
}

impl<K: Copy + Eq + Hash> Column<K> {
    pub(crate) fn new(event: &Event, mut rows: Vec<Row<K>>) -> Self {
        rows.retain(|row| row.own > 0);
        Self {
            keys: rows.iter().map(|row| row.key).collect(),
            own: rows.iter().map(|row| (row.key, row.own)).collect(),
            whole: event.books.recorded,
        }
    }

    /// The share of the event that these rows have together.
    pub(crate) fn share(&self, rows: &[Row<K>]) -> String {
        let own = rows.iter().filter_map(|row| self.own.get(&row.key));
        share(own.sum(), self.whole)
    }
}

/// Adds the rows that only other events have. Then makes the first `limit` rows the hottest of each
/// event in turn, though still in their order.
pub(crate) fn bring_forward<K: Copy + Eq + Hash>(
    rows: &mut Vec<Row<K>>,
    columns: &[Column<K>],
    limit: usize,
) {
    if columns.is_empty() {
        return;
    }
    let mut known: HashSet<_> = rows.iter().map(|row| row.key).collect();
    let keys = columns.iter().flat_map(|column| &column.keys);
    rows.extend(keys.filter(|&&key| known.insert(key)).map(|&key| Row {
        key,
        own: 0,
        total: 0,
    }));
    let by_turns = rows.iter().enumerate().flat_map(|(rank, row)| {
        let others = columns.iter().filter_map(move |it| it.keys.get(rank));
        let own = (row.total > 0).then_some(&row.key);
        own.into_iter().chain(others)
    });
    let mut chosen = HashSet::default();
    for &key in by_turns {
        if chosen.len() < limit {
            chosen.insert(key);
        }
    }
    rows.sort_by_key(|row| !chosen.contains(&row.key));
}

/// The events as JSON, each with the functions that it was sampled in.
pub(crate) fn json(profile: &Profile) -> Vec<Value> {
    let events = profile.events.iter().enumerate();
    let describe = |(index, it): (usize, &Event)| {
        let shown = index == profile.shown_event;
        let samples = if shown { &profile.samples } else { &it.samples };
        let rows = Totals::of(profile, samples).functions().into_iter();
        let functions = rows.map(|row| {
            let function = &profile.functions[row.key];
            let object = &profile.objects[function.object].name;
            json!({"name": function.name, "object": object, "self": row.own, "total": row.total})
        });
        json!({
            "name": it.event.to_string(), "count": it.count, "polled": it.is_polled, "shown": shown,
            "total": it.books.recorded.saturating_mul(it.count), "samples": books(&it.books),
            "functions": functions.collect::<Vec<_>>(),
        })
    };
    events.map(describe).collect()
}
