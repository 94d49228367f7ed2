// SPDX-License-Identifier: MIT OR Apache-2.0

//! The text report's tables of exact counts.

use std::cmp::Reverse;
use std::io::{self, Write};

use rprof_analysis::Profile;

use super::{Count, Order, beside_functions, by, calls, functions, nanoseconds, time};
use crate::columns;
use crate::report::{Group, Layout, names};
use crate::totals::Totals;
use crate::wording::{counted, number, share};

/// Writes the table of `group`, if counts have one. Returns whether it replaces that of samples.
pub(crate) fn group(
    out: &mut dyn Write,
    profile: &Profile,
    layout: &Layout,
    group: Group,
    limit: usize,
) -> io::Result<bool> {
    let thread = |id| &profile.threads[id];
    let (headings, rows): (&[_], Vec<_>) = match group {
        _ if profile.calls.runs.is_empty() => return Ok(false),
        Group::Function => return function_table(out, profile, layout, limit).map(|()| true),
        _ if !profile.calls.are_the_samples => return Ok(false),
        Group::File => {
            let rows = by(profile, |arc| profile.functions[arc.callee.function].object);
            let cells = |id| vec![profile.objects[id].path.clone()];
            (&["File"], labelled(rows, cells))
        }
        Group::Program | Group::Process => {
            let rows = by(profile, |arc| &thread(arc.thread).process);
            let rows = labelled(rows, |it| vec![it.name.clone(), it.pid.to_string()]);
            (&["Process", "PID"], rows)
        }
        Group::Thread => {
            let rows = labelled(by(profile, |arc| thread(arc.thread)), |thread| {
                let tid = (thread.tid != 0).then(|| thread.tid.to_string());
                let (name, pid) = (&thread.process.name, thread.process.pid.to_string());
                vec![
                    thread.name.clone(),
                    tid.unwrap_or_default(),
                    name.clone(),
                    pid,
                ]
            });
            (&["Thread", "TID", "Process", "PID"], rows)
        }
        _ => return Ok(false),
    };
    group_table(out, profile, layout, limit, headings, rows).map(|()| true)
}

fn labelled<K>(
    rows: Vec<(K, Count)>,
    cells: impl Fn(K) -> Vec<String>,
) -> Vec<(Vec<String>, Count)> {
    let rows = rows.into_iter();
    rows.map(|(key, count)| (cells(key), count)).collect()
}

fn group_table(
    out: &mut dyn Write,
    profile: &Profile,
    layout: &Layout,
    limit: usize,
    headings: &[&str],
    mut rows: Vec<(Vec<String>, Count)>,
) -> io::Result<()> {
    if layout.by_count == Some(Order::Calls) {
        rows.sort_by_key(|(_, count)| Reverse(count.calls));
    }
    let whole = profile.calls.books().recorded;
    let headings = [&["Self", "Time", "Calls"], headings].concat();
    let cells = rows.into_iter().map(|(names, count)| {
        let own = time(nanoseconds(count.own));
        [
            vec![share(count.own, whole), own, number(count.calls)],
            names,
        ]
        .concat()
    });
    write(out, &headings, 3, limit, cells)
}

fn function_table(
    out: &mut dyn Write,
    profile: &Profile,
    layout: &Layout,
    limit: usize,
) -> io::Result<()> {
    let mut rows = beside_functions(profile, &Totals::new(profile));
    if layout.by_total {
        rows.sort_by_key(|(row, _)| Reverse(row.total));
    }
    if let Some(order) = layout.by_count {
        let weight = |count: Count| match order {
            Order::Calls => Some(count.calls as f64),
            Order::PerCall => count.each(count.own),
            Order::TotalPerCall => count.each(count.total),
        };
        let weight = |count: Option<Count>| count.and_then(weight).unwrap_or(-1.0);
        rows.sort_by(|one, other| weight(other.1).total_cmp(&weight(one.1)));
    }

    let (has_samples, whole) = (!profile.calls.are_the_samples, profile.books().recorded);
    let mut headings = vec!["Self", "Total"];
    headings.extend(has_samples.then_some("Samples"));
    headings.extend([
        "Time",
        "Calls",
        "Per call",
        "Total/call",
        "Function",
        "File",
    ]);
    let cells = rows.into_iter().map(|(row, count)| {
        let mut cells = vec![share(row.own, whole), share(row.total, whole)];
        cells.extend(has_samples.then(|| number(row.own)));
        cells.extend(count.map_or_else(Default::default, |count| {
            // With no sample, all that is known is that it was short.
            let each = |ticks| {
                count
                    .each(ticks)
                    .filter(|_| ticks > 0)
                    .map_or("-".into(), time)
            };
            let own = time(nanoseconds(count.own));
            [own, number(count.calls), each(count.own), each(count.total)]
        }));
        cells.extend(names(profile, row.key));
        cells
    });
    write(out, &headings, headings.len() - 2, limit, cells)
}

/// Writes the callers and callees of the functions that `layout` asks for.
pub(crate) fn neighbours(
    out: &mut dyn Write,
    profile: &Profile,
    layout: &Layout,
) -> io::Result<()> {
    let (functions, calls) = (functions(profile).into_iter(), calls(profile));
    for (function, count) in functions.filter(|(function, _)| layout.calls.contains(function)) {
        let ([name, file], made) = (names(profile, function), counted(count.calls, "call"));
        let [own, total] = [count.own, count.total].map(|ticks| time(nanoseconds(ticks)));
        writeln!(out, "\n{name} in {file}: {made}, {own} self, {total} total")?;
        let callers = calls.iter().filter(|((_, callee), _)| *callee == function);
        let callers = callers.map(|&((caller, _), count)| (caller, count));
        let callees = calls
            .iter()
            .filter(|((caller, _), _)| *caller == Some(function));
        let callees = callees.map(|&((_, callee), count)| (Some(callee), count));
        let lists: [(_, Vec<_>); 2] = [
            ("Called from", callers.collect()),
            ("Called", callees.collect()),
        ];
        for (heading, mut rows) in lists.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            if layout.by_total {
                rows.sort_by_key(|(_, count)| Reverse(count.total));
            }
            let cells = rows.into_iter().map(|(other, count)| {
                let nobody = || ["[not instrumented]".into(), String::new()];
                let numbers = [number(count.calls), time(nanoseconds(count.total))];
                [numbers, other.map_or_else(nobody, |it| names(profile, it))].concat()
            });
            write(
                out,
                &["Calls", "Total", heading, "File"],
                2,
                layout.limit,
                cells,
            )?;
        }
    }
    Ok(())
}

/// Writes at most `limit` rows, whose first `numbers` cells are numbers.
fn write(
    out: &mut dyn Write,
    headings: &[&str],
    numbers: usize,
    limit: usize,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let more = rows.len().saturating_sub(limit);
    let mut table = vec![headings.iter().map(|&it| it.into()).collect()];
    table.extend(rows.take(limit));
    if more > 0 {
        let mut cells = vec![String::new(); headings.len()];
        cells[numbers] = format!("({} more)", number(more as u64));
        table.push(cells);
    }
    writeln!(out)?;
    columns::write(out, numbers, &table)
}
