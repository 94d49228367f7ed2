// SPDX-License-Identifier: MIT OR Apache-2.0

//! The text report: a header with the books, a short table for each grouping, and notes.

mod groups;

use std::io::{self, Write};

use rprof_analysis::Profile;
use rprof_analysis::event::Event;
use rprof_analysis::profile::Function;
use rprof_analysis::table::Id;

use crate::abbreviation::{MAX_NAME_WIDTH, abbreviate};
use crate::summary::{self, Summary};
use crate::totals::Totals;
use crate::wording::{number, share};
use crate::{columns, counters, counts, events, notes};

/// What a table's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Group {
    Function,
    Line,
    File,
    /// Processes of one name together.
    Program,
    Process,
    Thread,
    Cpu,
}

/// What a report shows.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Its tables, each with the most rows to show.
    pub tables: Vec<(Group, usize)>,
    /// Order rows by total time, not self time.
    pub by_total: bool,
    /// Order rows by their exact counts.
    pub by_count: Option<counts::Order>,
    /// Functions to show with their callers and callees.
    pub calls: Vec<Id<Function>>,
    /// Show the named counters.
    pub counters: bool,
    /// The most rows in other lists.
    pub limit: usize,
}

/// The functions called `name`, or failing that, those with `name` in theirs.
pub fn find_functions(profile: &Profile, name: &str) -> Vec<Id<Function>> {
    let rows = counts::beside_functions(profile, &Totals::new(profile));
    let named = |test: &dyn Fn(&str) -> bool| -> Vec<_> {
        let ids = rows.iter().map(|(row, _)| row.key);
        ids.filter(|&id| test(&profile.functions[id].name))
            .collect()
    };
    let (exact, part) = (named(&|other| other == name), name.to_lowercase());
    match exact.is_empty() {
        true => named(&|other| other.to_lowercase().contains(&part)),
        false => exact,
    }
}

/// Writes the report.
pub fn write(out: &mut dyn Write, profile: &Profile, layout: &Layout) -> io::Result<()> {
    let mut report = Report {
        out,
        profile,
        layout,
        summary: Summary::of(profile),
        totals: Totals::new(profile),
        others: events::others(profile).collect(),
    };
    summary::write_header(report.out, profile, &report.summary)?;
    let has_others = profile.events.iter().any(|it| !it.samples.is_empty());
    if profile.samples.is_empty() && !has_others && profile.calls.arcs.is_empty() {
        writeln!(report.out, "\nThere are no samples.")?;
    } else {
        for &(group, limit) in &layout.tables {
            if !counts::tables::group(report.out, profile, layout, group, limit)? {
                report.group(group, limit)?;
            }
        }
        report.calls()?;
        counts::tables::neighbours(report.out, profile, layout)?;
    }
    if layout.counters {
        counters::write(report.out, profile)?;
    }
    report.missed()?;
    report.notes()
}

struct Report<'a> {
    out: &'a mut dyn Write,
    profile: &'a Profile,
    layout: &'a Layout,
    summary: Summary,
    totals: Totals<'a>,
    /// The events that have a column each, besides the one that is shown.
    others: Vec<(&'a Event, Totals<'a>)>,
}

impl Report<'_> {
    fn calls(&mut self) -> io::Result<()> {
        if self.layout.calls.is_empty() || self.profile.calls.are_the_samples {
            return Ok(());
        }
        let (calls, whole) = (self.totals.calls(), self.summary.books.recorded);
        let functions = self.totals.functions().into_iter();
        for row in functions.filter(|row| self.layout.calls.contains(&row.key)) {
            let [name, file] = names(self.profile, row.key);
            let (own, total) = (share(row.own, whole), share(row.total, whole));
            writeln!(self.out, "\n{name} in {file}: {own} self, {total} total")?;
            let callers = calls.iter().filter(|((_, callee), _)| *callee == row.key);
            self.list(
                ["Share", "Samples", "Called from"],
                row.total,
                callers.map(|&((caller, _), count)| (caller, count)),
            )?;
            let callees = calls.iter().filter(|((caller, _), _)| *caller == row.key);
            self.list(
                ["Share", "Samples", "Calls"],
                row.total,
                callees.map(|&((_, callee), count)| (callee, count)),
            )?;
        }
        Ok(())
    }

    fn missed(&mut self) -> io::Result<()> {
        // A few are the normal cost of interrupts, and the header has them.
        let books = self.summary.books;
        if books.missed < books.due / 100 && self.layout.limit != usize::MAX {
            return Ok(());
        }
        let headings = ["Of due", "Missed", "Interrupts came on again in"];
        self.list(headings, books.due, self.profile.missed.iter().copied())
    }

    /// Writes a table of functions, unless there are none.
    fn list(
        &mut self,
        [part, count, function]: [&str; 3],
        whole: u64,
        mut rows: impl Iterator<Item = (Id<Function>, u64)>,
    ) -> io::Result<()> {
        let mut table = vec![[part, count, function, "File"].map(String::from).to_vec()];
        table.extend(
            rows.by_ref()
                .take(self.layout.limit)
                .map(|(function, count)| {
                    [
                        [share(count, whole), number(count)],
                        names(self.profile, function),
                    ]
                    .concat()
                }),
        );
        let omitted = Vec::from_iter(rows.map(|(_, count)| count));
        if !omitted.is_empty() {
            let count = omitted.iter().copied().fold(0, u64::saturating_add);
            let label = format!("({} more)", number(omitted.len() as u64));
            table.push(vec![
                share(count, whole),
                number(count),
                label,
                String::new(),
            ]);
        }
        if table.len() == 1 {
            return Ok(());
        }
        writeln!(self.out)?;
        columns::write(self.out, 2, &table)
    }

    fn notes(&mut self) -> io::Result<()> {
        let notes = notes::notes(self.profile, &self.summary, &self.totals);
        if !notes.is_empty() {
            writeln!(self.out)?;
        }
        notes
            .iter()
            .try_for_each(|note| writeln!(self.out, "{note}"))
    }
}

pub(crate) fn names(profile: &Profile, function: Id<Function>) -> [String; 2] {
    let function = &profile.functions[function];
    [
        abbreviate(&function.name, MAX_NAME_WIDTH).into(),
        profile.objects[function.object].name.clone(),
    ]
}
