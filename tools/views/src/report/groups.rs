// SPDX-License-Identifier: MIT OR Apache-2.0

//! The report's table for each grouping of the samples.

use std::cmp::Reverse;
use std::hash::Hash;
use std::io;

use foldhash::{HashMap, HashSet};
use rprof_wire::sample::Mode;

use super::{Group, Report, names};
use crate::columns;
use crate::events::{self, Column};
use crate::totals::{Row, Totals};
use crate::wording::{self, id, number, share};

impl<'a> Report<'a> {
    pub(super) fn group(&mut self, group: Group, limit: usize) -> io::Result<()> {
        let (profile, totals) = (self.profile, &self.totals);
        let table = match group {
            Group::Function => self.table(Totals::functions, limit, ["Function", "File"], |key| {
                names(profile, key)
            }),
            Group::Line => self.table(
                Totals::lines,
                limit,
                ["Line", "Function", "File"],
                |(function, line)| {
                    let line =
                        line.map(|(source, line)| format!("{}:{line}", profile.sources[source]));
                    let [function, file] = names(profile, function);
                    [line.unwrap_or_else(|| "[no line]".into()), function, file]
                },
            ),
            Group::File => self.table(Totals::objects, limit, ["File"], |key| {
                [profile.objects[key].path.clone()]
            }),
            Group::Program => {
                let all = self.others.iter().map(|(_, totals)| totals).chain([totals]);
                let processes = all.flat_map(Totals::processes).map(|row| row.key);
                let mut pids = HashMap::<_, Vec<_>>::default();
                for process in processes.collect::<HashSet<_>>() {
                    pids.entry(&process.name).or_default().push(process.pid);
                }
                let rows = |totals: &Totals<'a>| {
                    totals.by_sample(|sample| &profile.threads[sample.thread].process.name)
                };
                self.table(rows, limit, ["Process", "PID"], |name| {
                    [name.clone(), wording::pids(&pids[name])]
                })
            }
            Group::Process => self.table(Totals::processes, limit, ["Process", "PID"], |process| {
                [process.name.clone(), id(process.pid)]
            }),
            Group::Thread => self.table(
                Totals::threads,
                limit,
                ["Thread", "TID", "Process", "PID"],
                |thread| {
                    let process = &thread.process;
                    [
                        thread.name.clone(),
                        id(thread.tid),
                        process.name.clone(),
                        id(process.pid),
                    ]
                },
            ),
            Group::Cpu => {
                let idle = totals.by_sample(|sample| (sample.cpu, sample.mode == Mode::Idle));
                // Only the timer, and only unfiltered, sees idle time.
                let sees_idle = self.summary.books.filtered == 0
                    && profile.counted_event().is_none()
                    && !profile.calls.are_the_samples;
                let busy = |cpu: u16| {
                    let count = |key| {
                        idle.iter()
                            .find(|row| row.key == key)
                            .map_or(0, |row| row.own)
                    };
                    share(
                        count((cpu, false)),
                        count((cpu, false)) + count((cpu, true)),
                    )
                };
                let rows = |totals: &Totals<'a>| {
                    let mut rows = totals.by_sample(|sample| sample.cpu);
                    rows.sort_by_key(|row| row.key);
                    rows
                };
                match sees_idle {
                    true => self.table(rows, limit, ["CPU", "Busy"], |cpu| {
                        [cpu.to_string(), busy(cpu)]
                    }),
                    false => self.table(rows, limit, ["CPU"], |cpu| [cpu.to_string()]),
                }
            }
        };
        let has_totals = matches!(group, Group::Function | Group::Line | Group::File);
        self.write_table(table, has_totals && self.summary.has_stacks())
    }

    /// The cells of a table, headings first: self, total, samples, each other event's share, then
    /// the `names`.
    fn table<K: Copy + Eq + Hash, const N: usize>(
        &self,
        rows_of: impl Fn(&Totals<'a>) -> Vec<Row<K>>,
        limit: usize,
        headings: [&str; N],
        names: impl Fn(K) -> [String; N],
    ) -> Vec<Vec<String>> {
        let (mut rows, whole) = (rows_of(&self.totals), self.summary.books.recorded);
        if self.layout.by_total && self.summary.has_stacks() {
            rows.sort_by_key(|row| Reverse(row.total));
        }
        let columns = self.others.iter();
        let columns = columns.map(|(event, totals)| Column::new(event, rows_of(totals)));
        let columns: Vec<_> = columns.collect();
        events::bring_forward(&mut rows, &columns, limit);

        let cells = |rows: &[Row<K>], total, names: [String; N]| -> Vec<_> {
            let own = rows.iter().map(|row| row.own).sum();
            [share(own, whole), total, number(own)]
                .into_iter()
                .chain(columns.iter().map(|column| column.share(rows)))
                .chain(names)
                .collect()
        };
        let shown = self.profile.events.get(self.profile.shown_event);
        let own = shown.map_or("Self".into(), |shown| shown.event.to_string());
        let others = self.others.iter().map(|(it, _)| it.event.to_string());
        let first = [own, "Total".into(), "Samples".into()].into_iter();
        let mut table = vec![
            first
                .chain(others)
                .chain(headings.map(String::from))
                .collect(),
        ];
        let (shown, rest) = rows.split_at(limit.min(rows.len()));
        let row = |one: &[Row<K>]| cells(one, share(one[0].total, whole), names(one[0].key));
        table.extend(shown.chunks(1).map(row));
        if !rest.is_empty() {
            let mut label = [const { String::new() }; N];
            label[0] = format!("({} more)", number(rest.len() as u64));
            table.push(cells(rest, String::new(), label));
        }
        table
    }

    fn write_table(&mut self, mut table: Vec<Vec<String>>, with_totals: bool) -> io::Result<()> {
        if !with_totals {
            table.iter_mut().for_each(|row| drop(row.remove(1)));
        }
        writeln!(self.out)?;
        let numbers = 2 + usize::from(with_totals) + self.others.len();
        columns::write(self.out, numbers, &table)
    }
}
