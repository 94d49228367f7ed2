// SPDX-License-Identifier: MIT OR Apache-2.0

//! The report as JSON. `Documentation/reports.md` describes its fields.

use std::io::{self, Write};

use rprof_analysis::Profile;
use rprof_analysis::books::{Account, Packets, Session};
use rprof_analysis::profile::{Cause, Function};
use rprof_analysis::table::Id;
use rprof_wire::books::Books;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::counts;
use crate::summary::{self, MODES, Summary};
use crate::totals::Totals;
use crate::{counters, events, notes};

/// The lists that can be long borrow their strings; the rest are plain values.
#[derive(Serialize)]
struct Report<'a> {
    samples: Value,
    stacks: Value,
    modes: Value,
    packets: Value,
    tail_known: bool,
    sessions: Vec<Value>,
    cpus: Vec<Value>,
    functions: Vec<FunctionRow<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<Vec<LineRow<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counted: Option<Value>,
    files: Vec<Value>,
    processes: Vec<Value>,
    threads: Vec<Value>,
    missed: Vec<Counted<'a>>,
    counters: Vec<Value>,
    events: Vec<Value>,
    notes: Vec<String>,
    warnings: &'a [String],
}

#[derive(Clone, Copy, Serialize)]
struct Named<'a> {
    name: &'a str,
    object: &'a str,
}

#[derive(Clone, Serialize)]
struct Counted<'a> {
    #[serde(flatten)]
    function: Named<'a>,
    count: u64,
    #[serde(flatten)]
    exact: Option<counts::json::Fields>,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    #[serde(flatten)]
    function: Named<'a>,
    #[serde(rename = "self")]
    own: u64,
    total: u64,
    #[serde(flatten)]
    exact: Option<counts::json::Fields>,
    callers: Vec<Counted<'a>>,
    callees: Vec<Counted<'a>>,
}

#[derive(Serialize)]
struct LineRow<'a> {
    source: Option<&'a str>,
    line: Option<u32>,
    #[serde(flatten)]
    function: Named<'a>,
    #[serde(rename = "self")]
    own: u64,
    total: u64,
}

/// Writes the whole report, with `lines` if the profile was made with them.
pub fn write(out: &mut dyn Write, profile: &Profile, lines: bool) -> io::Result<()> {
    let (summary, totals) = (Summary::of(profile), Totals::new(profile));
    let files = totals.objects().into_iter().map(|row| {
        let object = &profile.objects[row.key];
        json!({
            "name": object.name, "path": object.path, "build_id": hex::encode(&object.build_id),
            "unavailable": profile.unavailable.get(&row.key), "self": row.own, "total": row.total,
        })
    });
    let processes = totals.processes().into_iter();
    let threads = totals.threads().into_iter().map(|row| {
        let (thread, process) = (row.key, &row.key.process);
        json!({
            "name": thread.name, "tid": thread.tid, "process": process.name, "pid": process.pid,
            "samples": row.own,
        })
    });
    let mut all_packets = packets(&profile.packets());
    all_packets["damaged_bytes"] = profile
        .damage
        .iter()
        .map(|damage| damage.bytes)
        .sum::<u64>()
        .into();
    let report = Report {
        samples: books(&summary.books),
        stacks: stacks(profile, &summary),
        modes: object(MODES, summary.modes),
        packets: all_packets,
        tail_known: profile.accounts().all(|account| account.ended),
        sessions: profile.sessions.iter().map(session).collect(),
        cpus: profile
            .sessions
            .iter()
            .flat_map(|session| session.cpus.iter().map(|cpu| account(session, cpu)))
            .collect(),
        functions: functions(profile, &totals),
        lines: lines.then(|| source_lines(profile, &totals)),
        counted: counts::json::counted(profile),
        files: files.collect(),
        processes: processes
            .map(|row| json!({"name": row.key.name, "pid": row.key.pid, "samples": row.own}))
            .collect(),
        threads: threads.collect(),
        missed: profile
            .missed
            .iter()
            .map(|&(function, count)| counted(profile, function, count))
            .collect(),
        counters: counters::json(profile),
        events: events::json(profile),
        notes: notes::notes(profile, &summary, &totals),
        warnings: &profile.warnings,
    };
    write_pretty(out, &report)
}

/// Writes `value` indented, for people to read too.
pub(crate) fn write_pretty(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

fn functions<'a>(profile: &'a Profile, totals: &Totals<'_>) -> Vec<FunctionRow<'a>> {
    let mut callers = vec![Vec::new(); profile.functions.count()];
    let mut callees = callers.clone();
    for (row, count) in counts::beside_calls(profile, totals) {
        let (caller, callee) = row.key;
        let entry = |function| Counted {
            exact: count.map(Into::into),
            ..counted(profile, function, row.total)
        };
        callers[callee.index()].push(entry(caller));
        callees[caller.index()].push(entry(callee));
    }
    let rows = counts::beside_functions(profile, totals).into_iter();
    let rows = rows.map(|(row, count)| FunctionRow {
        function: named(profile, row.key),
        own: row.own,
        total: row.total,
        exact: count.map(Into::into),
        callers: std::mem::take(&mut callers[row.key.index()]),
        callees: std::mem::take(&mut callees[row.key.index()]),
    });
    rows.collect()
}

fn source_lines<'a>(profile: &'a Profile, totals: &Totals<'_>) -> Vec<LineRow<'a>> {
    let rows = totals.lines().into_iter().map(|row| {
        let (function, line) = row.key;
        LineRow {
            source: line.map(|(source, _)| profile.sources[source].as_str()),
            line: line.map(|(_, line)| line),
            function: named(profile, function),
            own: row.own,
            total: row.total,
        }
    });
    rows.collect()
}

fn named(profile: &Profile, function: Id<Function>) -> Named<'_> {
    let function = &profile.functions[function];
    Named {
        name: &function.name,
        object: &profile.objects[function.object].name,
    }
}

fn counted(profile: &Profile, function: Id<Function>, count: u64) -> Counted<'_> {
    Counted {
        function: named(profile, function),
        count,
        exact: None,
    }
}

fn object<const N: usize>(names: [&str; N], values: [u64; N]) -> Value {
    let fields = names.into_iter().zip(values);
    fields
        .map(|(name, value)| (name.into(), value.into()))
        .collect::<Map<_, _>>()
        .into()
}

pub(crate) fn books(books: &Books) -> Value {
    object(Books::NAMES, books.totals())
}

fn packets(packets: &Packets) -> Value {
    json!({
        "received": packets.received, "missing": packets.missing, "duplicate": packets.duplicate,
        "reordered": packets.reordered, "malformed": packets.malformed,
    })
}

fn account(session: &Session, account: &Account) -> Value {
    json!({
        "session": session.id, "cpu": account.cpu, "samples": books(&account.books),
        "lost_on_link": account.lost_on_link, "packets": packets(&account.packets),
        "tail_known": account.ended,
    })
}

fn session(session: &Session) -> Value {
    let board = session.board.as_ref().map(|board| {
        json!({
            "name": board.name, "architecture": summary::architecture(board.machine),
            "release": board.release, "start_ns": board.start,
        })
    });
    json!({
        "id": session.id, "board": board, "duration_ns": session.duration,
        "overwritten_ns": session.overwritten,
        "settings": Vec::from_iter(session.settings.iter().map(|it| &it.words)),
    })
}

fn stacks(profile: &Profile, summary: &Summary) -> Value {
    let causes = summary.truncations.iter().map(|truncation| {
        let cause = match truncation.cause {
            Cause::Dropped => "dropped",
            Cause::Lost => "lost",
            Cause::Undescribed => "undescribed",
            Cause::TooDeep => "too_deep",
            Cause::WorkLimit => "work_limit",
            Cause::MappingLimit => "mapping_limit",
            Cause::FileMissing => "file_missing",
            Cause::BinaryMissing => "binary_missing",
            Cause::JitMapMissing => "jit_map_missing",
            Cause::NoTable => "no_table",
            Cause::NoFramePointer => "no_frame_pointer",
            Cause::Signal => "signal",
            Cause::Unreadable => "unreadable",
            Cause::Kernel => "kernel",
            Cause::Bits32 => "32_bit",
        };
        json!({
            "cause": cause, "object": truncation.object.map(|object| &profile.objects[object].name),
            "count": truncation.samples, "advice": crate::advice::explain_truncation(profile, truncation),
        })
    });
    json!({"complete": summary.complete, "truncated": summary.truncated, "causes": causes.collect::<Vec<_>>()})
}
