// SPDX-License-Identifier: MIT OR Apache-2.0

//! The other ways to sample: in tables, on events, and with the flight recorder.

mod events;
mod flight;
mod tables;

use rprof_tests::folded::{Stack, count};
use serde_json::Value;

/// The books of a report or of one of its events, which must balance.
#[track_caller]
fn books(of: &Value) -> [u64; 6] {
    let names = rprof_wire::books::Books::NAMES;
    let totals = names.map(|name| of["samples"][name].as_u64().unwrap());
    assert_eq!(totals[0], totals[1..].iter().sum::<u64>(), "{totals:?}");
    totals
}

/// The samples of the `split` program's two functions, and the share of the hotter.
fn split(stacks: &[Stack]) -> (u64, f64) {
    let [three, one] = ["three_quarters", "one_quarter"]
        .map(|function| count(stacks, |stack| stack.has(function)));
    (three + one, three as f64 / (three + one) as f64)
}
