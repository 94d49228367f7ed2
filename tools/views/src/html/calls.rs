// SPDX-License-Identifier: MIT OR Apache-2.0

//! The exact call counts of instrumented programs, for the page.

use rprof_analysis::Profile;
use rprof_analysis::calls::Arc;
use rprof_wire::calls::TICK;
use serde::Serialize;

use super::numbers::Numbers;

const _: () = assert!(
    TICK == 1_000_000,
    "the page labels arc times as milliseconds"
);

/// The arcs, a column for each field.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Calls {
    /// Whether the recording has only call counts, so that the samples are the arcs' self times.
    is_only_data: bool,
    threads: Numbers,
    /// The index of the calling function plus one, or zero if the caller is not instrumented.
    callers: Numbers,
    callees: Numbers,
    counts: Numbers,
    /// In milliseconds.
    self_times: Numbers,
    /// In milliseconds.
    total_times: Numbers,
}

impl Calls {
    pub(super) fn new(profile: &Profile) -> Self {
        let collect_column =
            |get_field: fn(&Arc) -> u64| profile.calls.arcs.iter().map(get_field).collect();
        Self {
            is_only_data: profile.calls.are_the_samples,
            threads: collect_column(|arc| arc.thread.index() as u64),
            callers: collect_column(|arc| {
                (arc.caller).map_or(0, |caller| caller.function.index() as u64 + 1)
            }),
            callees: collect_column(|arc| arc.callee.function.index() as u64),
            counts: collect_column(|arc| arc.calls),
            self_times: collect_column(|arc| arc.own),
            total_times: collect_column(|arc| arc.total),
        }
    }
}
