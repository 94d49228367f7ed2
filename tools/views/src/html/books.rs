// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the page says of the whole recording, in the words of the text report.

use rprof_analysis::{Filter, Profile};
use rprof_wire::cpus::Cpus;
use serde::Serialize;

use crate::summary::{self, MODES, Summary};
use crate::totals::Totals;
use crate::wording::{number, share};
use crate::{counters, notes};

#[derive(Serialize)]
pub(super) struct Books {
    title: String,
    /// What heads a text report: labels, and their lines.
    lines: Vec<(&'static str, String)>,
    /// The options that select the page's samples. Empty if there are none.
    filter: String,
    notes: Vec<String>,
    tables: Vec<Table>,
}

#[derive(Serialize)]
struct Table {
    title: &'static str,
    /// So many of the first columns hold numbers.
    numbers: usize,
    /// The headings, then the rows.
    rows: Vec<Vec<String>>,
}

impl Books {
    pub(super) fn of(profile: &Profile) -> Self {
        let summary = Summary::of(profile);
        let mut notes = notes::notes(profile, &summary, &Totals::new(profile));
        notes.extend_from_slice(&profile.warnings);
        let mut tables = vec![
            ticks(profile),
            missed(profile, &summary),
            truncations(profile, &summary),
            Table {
                title: "Counters",
                numbers: 4,
                rows: counters::table(profile),
            },
            settings(profile),
        ];
        tables.retain(|table| table.rows.len() > 1);
        Self {
            title: summary::title(profile),
            lines: summary::header(profile, &summary),
            filter: format_filter(&profile.filter),
            notes,
            tables,
        }
    }
}

impl Table {
    fn new<const N: usize>(
        title: &'static str,
        numbers: usize,
        headings: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Self {
        let rows = [headings.map(String::from)].into_iter().chain(rows);
        Self {
            title,
            numbers,
            rows: rows.map(Vec::from).collect(),
        }
    }
}

/// Formats `filter` as command-line options, such as `--process db --time 2-6`.
fn format_filter(filter: &Filter) -> String {
    let format_seconds = |nanoseconds: u64| match nanoseconds {
        u64::MAX => String::new(),
        _ => (nanoseconds as f64 / 1e9).to_string(),
    };
    let modes = Vec::from_iter(filter.modes.iter().map(|&mode| MODES[mode as usize]));
    let cpus = (filter.cpus != Cpus::ALL).then(|| filter.cpus.to_string());
    let time =
        (filter.time.as_ref()).map(|time| [time.start, time.end].map(format_seconds).join("-"));
    let options = [
        ("process", filter.processes.join(",")),
        ("thread", filter.threads.join(",")),
        ("cpu", cpus.unwrap_or_default()),
        ("mode", modes.join(",")),
        ("time", time.unwrap_or_default()),
    ];
    let options = options.iter().filter(|(_, value)| !value.is_empty());
    Vec::from_iter(options.map(|(name, value)| format!("--{name} {value}"))).join(" ")
}

fn ticks(profile: &Profile) -> Table {
    let rows = (1..).zip(&profile.sessions).flat_map(|(place, session)| {
        session.cpus.iter().map(move |account| {
            let [due, recorded, filtered, missed, throttled, lost] =
                account.books.totals().map(number);
            let cpu = match profile.sessions.len() {
                1 => account.cpu.to_string(),
                _ => format!("{} (recording {place})", account.cpu),
            };
            let tail = if account.ended { "known" } else { "unknown" }.into();
            [cpu, due, recorded, filtered, missed, throttled, lost, tail]
        })
    });
    let headings = [
        "CPU",
        "Due",
        "Recorded",
        "Filtered",
        "Missed",
        "Throttled",
        "Lost",
        "Tail",
    ];
    Table::new("Ticks", 7, headings, rows)
}

fn missed(profile: &Profile, summary: &Summary) -> Table {
    let rows = profile.missed.iter().map(|&(function, count)| {
        let function = &profile.functions[function];
        [
            share(count, summary.books.due),
            number(count),
            function.name.clone(),
            profile.objects[function.object].name.clone(),
        ]
    });
    let headings = ["Of due", "Missed", "Interrupts came on again in", "File"];
    Table::new("Missed ticks", 2, headings, rows)
}

fn truncations(profile: &Profile, summary: &Summary) -> Table {
    let rows = summary.truncations.iter();
    let rows = rows.map(|it| {
        [
            number(it.samples),
            crate::advice::explain_truncation(profile, it),
        ]
    });
    Table::new("Truncated stacks", 1, ["Stacks", "Why"], rows)
}

fn settings(profile: &Profile) -> Table {
    let rows = (1..).zip(&profile.sessions).flat_map(|(place, session)| {
        (session.settings.iter()).map(move |it| [number(place), it.words.clone()])
    });
    Table::new("Settings", 1, ["Recording", "Words"], rows)
}
