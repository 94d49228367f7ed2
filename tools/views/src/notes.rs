// SPDX-License-Identifier: MIT OR Apache-2.0

//! Says in sentences what a profile lacks, and how to get it next time.

use std::collections::BTreeSet;

use rprof_analysis::Profile;
use rprof_analysis::profile::ANONYMOUS_CODE;

use crate::advice::{JIT_MAP_REMEDY, explain_truncation};
use crate::events;
use crate::summary::Summary;
use crate::totals::Totals;
use crate::wording::{counted, number, share};

/// The most files that get a note of each kind.
const MOST_FILES: usize = 5;

/// What the reader of a profile should know. Most profiles have none.
pub fn notes(profile: &Profile, summary: &Summary, totals: &Totals<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    damage(profile, &mut notes);
    ticks(profile, summary, &mut notes);
    mixture(profile, summary, &mut notes);
    names(profile, summary, totals, &mut notes);
    add_jit_map_note(profile, summary, totals, &mut notes);
    crate::counts::notes(profile, &mut notes);
    let truncations = summary.truncations.iter();
    if matters(summary.truncated, summary.busy()) {
        let worst = truncations.filter(|truncation| 10 * truncation.samples >= summary.truncated);
        let worst = worst.count().clamp(1, MOST_FILES);
        notes.extend(summary.truncations.iter().take(worst).map(|truncation| {
            let stacks = counted(truncation.samples, "stack");
            format!(
                "{stacks} truncated: {}",
                explain_truncation(profile, truncation)
            )
        }));
    }
    notes
}

/// A hundredth is worth a sentence. Less still shows in the figures.
fn matters(part: u64, whole: u64) -> bool {
    part > 0 && part >= whole / 100
}

fn damage(profile: &Profile, notes: &mut Vec<String>) {
    for damage in &profile.damage {
        let (input, bytes) = (&damage.input, counted(damage.bytes, "byte"));
        notes.push(match (damage.places, damage.cut) {
            (1, true) => {
                format!("{input} is cut off inside a packet: its last {bytes} could not be used.")
            }
            (places, _) => format!(
                "{input} is damaged in {}: {bytes} could not be used, but every whole packet was.",
                counted(places, "place")
            ),
        });
    }
    let read_out = profile
        .sessions
        .iter()
        .filter(|it| it.overwritten.is_none());
    if read_out.flat_map(|it| &it.cpus).any(|cpu| !cpu.ended) {
        notes.push(
            "The recording has no end mark, as is usual with cat: any ticks after its last \
             packets are unknown, and not in the books."
                .into(),
        );
    }
    let lacks_descriptions = profile.sessions.iter().any(|session| {
        let packets = session.descriptions;
        packets.missing + packets.malformed > 0 || session.board.is_none()
    });
    if lacks_descriptions {
        notes.push(
            "Some of the board's descriptions are missing, so some code and threads may have no \
             names. `rprof record --board` sends lost packets again."
                .into(),
        );
    }
}

fn ticks(profile: &Profile, summary: &Summary, notes: &mut Vec<String>) {
    let books = &summary.books;
    let on_link = profile.accounts().fold(0, |sum: u64, account| {
        sum.saturating_add(account.lost_on_link)
    });
    if on_link > 0 {
        notes.push(format!(
            "{} lost in packets that are missing or damaged.",
            counted(on_link, "sample")
        ));
    }
    let on_board = books.lost.saturating_sub(on_link);
    if matters(on_board, books.due) {
        let mut configs = profile.sessions.iter().flat_map(|it| it.configs());
        let cause = match configs.any(|config| config.table != 0) {
            true => "whose tables overflowed: raise table",
            false => "whose reader fell behind: raise buffer_kb",
        };
        let samples = counted(on_board, "sample");
        notes.push(format!(
            "{samples} lost on the board, {cause} or lower the rate."
        ));
    }
    // The profiler's own time is a few percent on a slow CPU, and distorts no share.
    if books.throttled > books.due / 20 {
        notes.push(format!(
            "{} of the ticks were throttled: they were the profiler's own time, or beyond its \
             budget. Lower the rate.",
            share(books.throttled, books.due)
        ));
    }
    notes.extend(profile.accounts().filter_map(|account| {
        let (cpu, seconds) = (account.cpu, account.stopped? as f64 / 1e9);
        Some(format!(
            "CPU {cpu} took no tick in the last {seconds:.1} s: it hung with interrupts off, or \
             went offline. Its last samples are included, and `-C {cpu}` shows them alone."
        ))
    }));
    if let Some(account) = profile.accounts().find(|account| !account.books.balance()) {
        notes.push(format!(
            "The board's books for CPU {} do not balance: please report this.",
            account.cpu
        ));
    }
}

fn mixture(profile: &Profile, summary: &Summary, notes: &mut Vec<String>) {
    let configs = || profile.sessions.iter().flat_map(|it| it.configs());
    let rates = BTreeSet::from_iter(configs().map(|config| config.rate));
    if rates.len() > 1 && profile.counted_event().is_none() {
        notes.push(
            "Samples were taken at several rates, so shares are of samples, not of time.".into(),
        );
    }
    if summary.has_stacks() && summary.stackless() > 0 {
        let samples = counted(summary.stackless(), "sample");
        notes.push(format!(
            "Totals are too low by {samples} of a recording without stacks."
        ));
    }
}

fn names(profile: &Profile, summary: &Summary, totals: &Totals<'_>, notes: &mut Vec<String>) {
    if profile.unavailable.is_empty() || profile.calls.are_the_samples {
        return;
    }
    let others = events::others(profile).map(|(it, totals)| (totals.objects(), it.books.recorded));
    let (mut objects, mut seen) = (Vec::new(), BTreeSet::new());
    for (rows, whole) in [(totals.objects(), summary.busy())]
        .into_iter()
        .chain(others)
    {
        objects.extend(rows.into_iter().filter(|row| {
            profile.unavailable.contains_key(&row.key)
                && matters(row.total, whole)
                && seen.insert(row.key)
        }));
    }
    for row in objects.iter().take(MOST_FILES) {
        let (path, reason) = (
            &profile.objects[row.key].path,
            &profile.unavailable[&row.key],
        );
        notes.push(format!(
            "No names for {path}, in {}: {reason}.",
            counted(row.total, "sample")
        ));
    }
    if objects.len() > MOST_FILES {
        notes.push(format!(
            "No names for {} more files.",
            number((objects.len() - MOST_FILES) as u64)
        ));
    }
}

fn add_jit_map_note(
    profile: &Profile,
    summary: &Summary,
    totals: &Totals<'_>,
    notes: &mut Vec<String>,
) {
    let mut functions = profile.functions.iter();
    let Some((anonymous, _)) = functions.find(|(_, function)| function.name == ANONYMOUS_CODE)
    else {
        return;
    };
    let row = totals
        .functions()
        .into_iter()
        .find(|row| row.key == anonymous);
    if let Some(row) = row.filter(|row| matters(row.total, summary.busy())) {
        let samples = counted(row.total, "sample");
        notes.push(format!(
            "No names for generated code, in {samples}: no JIT map covers it. {JIT_MAP_REMEDY}"
        ));
    }
}
