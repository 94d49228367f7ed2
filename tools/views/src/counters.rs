// SPDX-License-Identifier: MIT OR Apache-2.0

//! The named counters of a profile, as a table and as JSON.

use std::io::{self, Write};

use num_format::{Locale, ToFormattedString};
use rprof_analysis::Profile;
use serde_json::{Value, json};

use crate::columns;

/// The headings, then a row for each counter of each session.
pub(crate) fn table(profile: &Profile) -> Vec<Vec<String>> {
    let headings = ["Minimum", "Maximum", "Mean", "Change/s", "Counter"];
    let mut table = vec![headings.map(String::from).to_vec()];
    for (number, session) in (1..).zip(&profile.sessions) {
        table.extend(session.counters.iter().map(|counter| {
            vec![
                counter.minimum.to_formatted_string(&Locale::en),
                counter.maximum.to_formatted_string(&Locale::en),
                rounded(counter.mean()),
                counter.rate().map_or("-".into(), rounded),
                match profile.sessions.len() {
                    1 => counter.name.clone(),
                    _ => format!("{} (recording {number})", counter.name),
                },
            ]
        }));
    }
    table
}

/// Writes the table, unless there are no counters.
pub(crate) fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let table = table(profile);
    if table.len() == 1 {
        return Ok(());
    }
    writeln!(out)?;
    columns::write(out, 4, &table)
}

/// Only a small number has a use for decimals.
fn rounded(value: f64) -> String {
    match value.abs() < 1000.0 && value.fract() != 0.0 {
        true => format!("{value:.2}"),
        false => (value.round() as i128).to_formatted_string(&Locale::en),
    }
}

pub(crate) fn json(profile: &Profile) -> Vec<Value> {
    let rows = profile.sessions.iter().flat_map(|session| {
        session.counters.iter().map(|counter| {
            json!({
                "session": session.id, "name": counter.name, "readings": counter.readings,
                "min": counter.minimum, "max": counter.maximum, "mean": counter.mean(),
                "first": counter.first.value, "last": counter.last.value, "rate": counter.rate(),
            })
        })
    });
    rows.collect()
}
