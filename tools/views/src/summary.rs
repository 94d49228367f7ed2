// SPDX-License-Identifier: MIT OR Apache-2.0

//! The few figures that head every view: what was recorded, the books, how whole the stacks are.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use rprof_analysis::Profile;
use rprof_analysis::books::Session;
use rprof_analysis::profile::{Cause, Ending, Object};
use rprof_analysis::table::Id;
use rprof_wire::books::Books;
use rprof_wire::config::Config;
use rprof_wire::description::machine;
use rprof_wire::sample::Mode;

use crate::events;
use crate::wording::{counted, number, share};

/// The most sessions, processes or files that get a line each.
pub(crate) const MOST_LINES: usize = 5;

/// The names of the modes, in the order of their numbers.
pub const MODES: [&str; 4] = ["user", "kernel", "softirq", "idle"];

/// Stacks that end early for one reason.
#[derive(Clone, Copy, Debug)]
pub struct Truncation {
    /// The reason.
    pub cause: Cause,
    /// The file that caused it, if one did.
    pub object: Option<Id<Object>>,
    /// How many.
    pub samples: u64,
}

/// A profile's headline figures.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The books of all CPUs.
    pub books: Books,
    /// Samples in each of [`MODES`].
    pub modes: [u64; 4],
    /// Stacks that reach their thread's entry.
    pub complete: u64,
    /// Stacks that do not.
    pub truncated: u64,
    /// Why not, commonest first.
    pub truncations: Vec<Truncation>,
    /// Of the samples that are not idle: the complete stacks, and all stacks.
    busy_stacks: (u64, u64),
}

impl Summary {
    /// Adds up a profile.
    pub fn of(profile: &Profile) -> Self {
        let mut summary = Self {
            books: profile.books(),
            ..Self::default()
        };
        let mut truncations = BTreeMap::new();
        for &(sample, count) in &profile.samples {
            summary.modes[sample.mode as usize] += count;
            let busy = if sample.mode == Mode::Idle { 0 } else { count };
            match sample.ending {
                Ending::NotRequested => continue,
                Ending::Complete => {
                    summary.complete += count;
                    summary.busy_stacks.0 += busy;
                }
                Ending::Truncated(cause) => {
                    summary.truncated += count;
                    let object = sample.responsible_object;
                    *truncations.entry((cause, object)).or_default() += count;
                }
            }
            summary.busy_stacks.1 += busy;
        }
        let truncations = truncations.into_iter();
        summary
            .truncations
            .extend(truncations.map(|((cause, object), samples)| Truncation {
                cause,
                object,
                samples,
            }));
        summary
            .truncations
            .sort_by_key(|truncation| Reverse(truncation.samples));
        summary
    }

    /// Whether any sample was meant to have a stack.
    pub fn has_stacks(&self) -> bool {
        self.complete + self.truncated > 0
    }

    /// The samples that were not meant to have a stack.
    pub(crate) fn stackless(&self) -> u64 {
        self.modes.iter().sum::<u64>() - self.complete - self.truncated
    }

    /// The samples in which a CPU had something to do.
    pub fn busy(&self) -> u64 {
        self.books.recorded - self.modes[Mode::Idle as usize]
    }

    /// The books as an equation.
    pub fn ticks(&self) -> String {
        let terms = self.books.totals().into_iter().zip(Books::NAMES);
        let terms: Vec<_> = terms
            .map(|(total, name)| format!("{} {name}", number(total)))
            .collect();
        format!("{} = {}", terms[0], terms[1..].join(" + "))
    }

    /// The share of each mode.
    pub fn time(&self) -> String {
        let modes = self
            .modes
            .iter()
            .zip(MODES)
            .filter(|&(&count, _)| count > 0);
        let shares =
            modes.map(|(&count, name)| format!("{} {name}", share(count, self.books.recorded)));
        shares.collect::<Vec<_>>().join(", ")
    }

    /// The share of stacks that is complete.
    pub fn stacks(&self) -> String {
        if !self.has_stacks() {
            return "none recorded".into();
        }
        let overall = share(self.complete, self.complete + self.truncated);
        let mut text = format!("{overall} complete");
        // An idle CPU's stacks are always complete, and can hide that the others are not.
        let busy = share(self.busy_stacks.0, self.busy_stacks.1);
        if self.busy_stacks.1 > 0 && busy != overall {
            text += &format!(" ({busy} of those that are not idle)");
        }
        if self.truncated > 0 {
            text += &format!(", {} truncated", number(self.truncated));
        }
        if self.stackless() > 0 {
            text += &format!(", {} recorded without", number(self.stackless()));
        }
        text
    }
}

/// An architecture's name.
pub fn architecture(machine: u16) -> &'static str {
    match machine {
        machine::ARM64 => "arm64",
        machine::X86_64 => "x86_64",
        _ => "unknown",
    }
}

/// The labelled lines that head a report.
pub fn header(profile: &Profile, summary: &Summary) -> Vec<(&'static str, String)> {
    let counted = crate::counts::header(profile);
    if profile.calls.are_the_samples {
        return counted;
    }
    let mut lines = first_few("Sampled", profile.sessions.iter().map(headline));
    lines.extend(events::lines(profile).map(|line| ("Event", line)));
    lines.push(books(profile, summary));
    lines.extend(link(profile).map(|link| ("Packets", link)));
    if !profile.samples.is_empty() {
        lines.extend([("Time", summary.time()), ("Stacks", summary.stacks())]);
    }
    lines.extend(counted);
    lines
}

/// Writes those lines.
pub(crate) fn write_header(
    out: &mut dyn Write,
    profile: &Profile,
    summary: &Summary,
) -> io::Result<()> {
    let mut lines = header(profile, summary).into_iter();
    lines.try_for_each(|(label, text)| writeln!(out, "{label:<8} {text}"))
}

/// As many `lines` as a header has room for, and a count of the rest.
pub(crate) fn first_few(
    label: &'static str,
    mut lines: impl ExactSizeIterator<Item = String>,
) -> Vec<(&'static str, String)> {
    let mut shown = Vec::from_iter(lines.by_ref().take(MOST_LINES));
    shown.extend((lines.len() > 0).then(|| format!("({} more)", number(lines.len() as u64))));
    shown.into_iter().map(|line| (label, line)).collect()
}

/// The books as a labelled line, in the terms of what was sampled.
pub fn books(profile: &Profile, summary: &Summary) -> (&'static str, String) {
    match profile.counted_event() {
        _ if profile.calls.are_the_samples => crate::counts::books(profile),
        Some(shown) => ("Samples", format!("{} ({})", summary.ticks(), shown.event)),
        None => ("Ticks", summary.ticks()),
    }
}

/// What a picture of the profile is called.
pub fn title(profile: &Profile) -> String {
    if let (true, [run]) = (profile.calls.are_the_samples, &profile.calls.runs[..]) {
        return crate::counts::headline(run);
    }
    match &profile.sessions[..] {
        [session] => headline(session),
        sessions => format!("{} recordings", sessions.len()),
    }
}

/// One line on where, for how long and how fast a session sampled.
pub fn headline(session: &Session) -> String {
    let board = session
        .board
        .as_ref()
        .map_or("an undescribed board".into(), |board| {
            let architecture = architecture(board.machine);
            format!("{} ({architecture}, Linux {})", board.name, board.release)
        });
    let cpus = counted(session.cpus.len() as u64, "CPU");
    let mut line = format!(
        "{:.1} s on {cpus} of {board}",
        session.duration as f64 / 1e9
    );
    let mut rates = Vec::from_iter(session.configs().map(|it| it.rate.to_string()));
    rates.dedup();
    let Config { event, table, .. } = session.configs().next().copied().unwrap_or_default();
    if !rates.is_empty() && (event.is_empty() || event.iter().any(|it| it.is_clock())) {
        line += &format!(" at {} Hz", rates.join(", then "));
    }
    if table != 0 {
        line += ", counted in tables";
    }
    if let Some(overwritten) = session.overwritten {
        let whole = overwritten.saturating_add(session.duration) as f64 / 1e9;
        line += &format!(", the end of a flight recorder's {whole:.1} s");
    }
    line
}

/// What became of the packets, if anything befell them.
pub fn link(profile: &Profile) -> Option<String> {
    let packets = profile.packets();
    let troubles = [
        (packets.missing, "missing"),
        (packets.duplicate, "duplicate"),
        (packets.reordered, "reordered"),
        (packets.malformed, "malformed"),
    ];
    let troubles = troubles.into_iter().filter(|&(count, _)| count > 0);
    let troubles: Vec<_> = troubles
        .map(|(count, what)| format!("{} {what}", number(count)))
        .collect();
    let received = number(packets.received);
    (!troubles.is_empty()).then(|| format!("{received} received, {}", troubles.join(", ")))
}
