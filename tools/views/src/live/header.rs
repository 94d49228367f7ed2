// SPDX-License-Identifier: MIT OR Apache-2.0

//! The top of the screen: the board, the books, the busiest processes and each CPU's load.

use std::collections::BTreeMap;

use anstyle::Style;
use rprof_analysis::Profile;
use rprof_analysis::books::Session;
use rprof_wire::books::Books;
use rprof_wire::sample::Mode;

use super::State;
use super::line::{BAD, BOLD, DIM, GOOD, Line, PLAIN, WARNING};
use crate::summary::{MODES, Summary, headline};
use crate::totals::Totals;
use crate::wording::{counted, number, share};

/// The mark and the style of each mode but idle, in a CPU's bar.
const MARKS: [(&str, Style); 3] = [("|", GOOD), ("#", BAD), ("*", WARNING)];
/// The narrowest that a CPU gets with its bar, and without.
const WIDE: usize = 26;
const NARROW: usize = 15;

#[derive(Clone, Copy, Default)]
struct Load {
    modes: [u64; 4],
    /// The ticks of which it is known what they hit.
    ticks: u64,
}

#[derive(Default)]
pub(super) struct Header {
    headline: Option<String>,
    /// What the samples are of, unless that is time.
    event: Option<String>,
    books: Books,
    modes: [u64; 4],
    loads: BTreeMap<u16, Load>,
    busiest: Vec<(String, u64)>,
}

impl Header {
    pub(super) fn new(profile: &Profile, summary: &Summary, totals: &Totals<'_>) -> Self {
        let mut loads = BTreeMap::<_, Load>::new();
        for account in profile.accounts() {
            let ticks = &mut loads.entry(account.cpu).or_default().ticks;
            *ticks = (account
                .books
                .recorded
                .saturating_add(account.books.filtered))
            .saturating_add(*ticks);
        }
        for row in totals.by_sample(|sample| (sample.cpu, sample.mode as usize)) {
            loads.entry(row.key.0).or_default().modes[row.key.1] = row.own;
        }
        let event = profile.counted_event().map(|it| it.event);
        // An event's samples say nothing of load, so each CPU shows its share of them.
        for load in loads.values_mut().filter(|_| event.is_some()) {
            load.ticks = summary.books.recorded;
        }
        let busiest = totals.by_sample(|sample| {
            (sample.mode != Mode::Idle).then(|| &profile.threads[sample.thread].process.name)
        });
        let busiest = busiest.iter();
        let busiest = busiest.filter_map(|row| Some((row.key?.clone(), row.own)));
        let whole = |last: &Session| Session {
            duration: profile.sessions.iter().map(|it| it.duration).sum(),
            ..last.clone()
        };
        Self {
            headline: profile.sessions.last().map(|last| headline(&whole(last))),
            event: event.map(|event| event.to_string()),
            books: summary.books,
            modes: summary.modes,
            loads,
            busiest: busiest.take(5).collect(),
        }
    }

    pub(super) fn title(&self, all: bool, state: &State, width: usize) -> Line {
        let (word, style) = match state {
            State::Live => ("live", GOOD),
            State::Paused => ("paused", WARNING),
            State::Waiting(_) => ("waiting", BAD),
            State::Ended => ("ended", WARNING),
        };
        let span = if all { "All" } else { "Last" };
        let text = match &self.headline {
            Some(headline) => format!(" {span} {headline}"),
            None => " No samples yet".into(),
        };
        let badge = Line::new(PLAIN, " ").with(style.invert(), format!(" {word} "));
        let text = Line::new(BOLD, text);
        text.fitted(width.saturating_sub(badge.width())).then(badge)
    }

    /// The samples, and the ticks that should have been samples too.
    pub(super) fn samples(&self) -> Line {
        let books = &self.books;
        let mut line = label("Samples").with(PLAIN, number(books.recorded));
        if let Some(event) = &self.event {
            line = line.with(BOLD, format!(" of {event}"));
        }
        if books.lost == 0 {
            line = line.with(PLAIN, ", none lost");
        }
        let absent = [
            (books.lost, "lost"),
            (books.throttled, "throttled"),
            (books.missed, "missed"),
        ];
        for (count, fate) in absent.into_iter().filter(|&(count, _)| count > 0) {
            // A few missed ticks are the normal cost of interrupts.
            let is_normal = fate == "missed" && count < books.due / 100;
            let text = format!("{} {fate} ({})", number(count), share(count, books.due));
            let style = if is_normal { PLAIN } else { BAD.bold() };
            line = line.with(PLAIN, ", ").with(style, text);
        }
        line
    }

    /// The share of each mode. It is also the legend of the bars.
    pub(super) fn time(&self) -> Line {
        let marks = MARKS.into_iter().chain([("", PLAIN)]);
        let modes = self.modes.into_iter().zip(MODES).zip(marks);
        let modes = modes.filter(|((count, _), _)| *count > 0);
        let heading = label(if self.event.is_some() {
            "Modes"
        } else {
            "Time"
        });
        modes.fold(heading, |line, ((count, name), (mark, style))| {
            let share = share(count, self.books.recorded);
            let line = line.with(PLAIN, format!("{share} {name} "));
            line.with(style, format!("{}  ", mark.repeat(2)))
        })
    }

    pub(super) fn busiest(&self) -> Line {
        (self.busiest.iter()).fold(label("Busiest"), |line, (name, count)| {
            let share = share(*count, self.books.recorded);
            line.with(PLAIN, format!("{share} {name}   "))
        })
    }

    /// Each CPU's load, in at most `rows` lines.
    pub(super) fn cpus(&self, width: usize, rows: usize) -> Vec<Line> {
        let loads: Vec<_> = self.loads.iter().collect();
        if loads.is_empty() || rows == 0 {
            return Vec::new();
        }
        let needed = loads.len().div_ceil(rows);
        let columns = (width / (WIDE + 12)).max(needed).min(loads.len());
        let columns = columns.min(width / NARROW).max(1);
        let cell = width / columns;
        let mut lines: Vec<_> = (loads.chunks(columns))
            .map(|row| {
                let cells = row.iter().map(|(cpu, load)| load.line(**cpu, cell));
                cells.fold(Line::default(), Line::then)
            })
            .collect();
        if lines.len() > rows {
            lines.truncate(rows - 1);
            let rest = counted((loads.len() - lines.len() * columns) as u64, "CPU");
            lines.push(Line::new(DIM, format!(" No room for {rest}")));
        }
        lines
    }
}

impl Load {
    fn line(&self, cpu: u16, width: usize) -> Line {
        let busy: u64 = self.modes[..MARKS.len()].iter().sum();
        let figure = match self.ticks {
            0 => "-".into(),
            ticks => share(busy, ticks),
        };
        if width < WIDE {
            return Line::new(DIM, format!(" CPU {cpu:<3}"))
                .with(PLAIN, format!("{figure:>6}"))
                .fitted(width);
        }
        let length = width - 20;
        let (mut bar, mut sum) = (Line::default(), 0);
        for (count, (mark, style)) in self.modes.into_iter().zip(MARKS) {
            sum += count;
            let end = (length as f64 * sum as f64 / self.ticks.max(1) as f64).round() as usize;
            let marks = mark.repeat(end.saturating_sub(bar.width()));
            bar = bar.with(style, marks);
        }
        label(&format!("CPU {cpu}"))
            .with(DIM, "[")
            .then(bar.fitted(length))
            .with(DIM, "]")
            .with(PLAIN, format!("{figure:>7} "))
    }
}

fn label(text: &str) -> Line {
    Line::new(DIM, format!(" {text:<9}"))
}
