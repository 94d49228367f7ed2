// SPDX-License-Identifier: MIT OR Apache-2.0

//! What exact counts add to the JSON report.

use rprof_analysis::Profile;
use rprof_wire::calls::TICK;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Count, by};

/// The fields of a function, a caller or a callee that was counted.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Fields {
    calls: u64,
    time_ns: u64,
    total_time_ns: u64,
    time_per_call_ns: Option<f64>,
}

impl From<Count> for Fields {
    fn from(count: Count) -> Self {
        Self {
            calls: count.calls,
            time_ns: count.own.saturating_mul(TICK),
            total_time_ns: count.total.saturating_mul(TICK),
            time_per_call_ns: count.each(count.own),
        }
    }
}

/// The processes and threads that were counted, if any were.
pub(crate) fn counted(profile: &Profile) -> Option<Value> {
    let runs = &profile.calls.runs;
    let processes = runs.iter().map(|run| {
        let (process, books) = (run.process.as_ref(), &run.books);
        json!({
            "name": process.map(|it| &it.name), "pid": process.map(|it| it.pid),
            "duration_ns": run.duration, "exited": run.exited, "complete": run.is_whole,
            "uncounted": run.uncounted, "cpu_time_ns": books.due.saturating_mul(TICK),
            "not_sampled_ns": books.missed.saturating_mul(TICK),
        })
    });
    let threads = by(profile, |arc| &profile.threads[arc.thread]).into_iter();
    let threads = threads.map(|(thread, count)| {
        json!({
            "name": thread.name, "tid": thread.tid, "pid": thread.process.pid,
            "calls": count.calls, "time_ns": count.own.saturating_mul(TICK),
        })
    });
    let (processes, threads): (Vec<_>, Vec<_>) = (processes.collect(), threads.collect());
    (!runs.is_empty()).then(|| json!({"processes": processes, "threads": threads}))
}
