// SPDX-License-Identifier: MIT OR Apache-2.0

//! Checks on recordings and their JSON reports.

use std::fs;
use std::path::Path;

use rprof_wire::packet::{flag, stream};
use rprof_wire::scan::Scanner;

/// Checks that a recording is all whole packets, and that each of the board's streams is ended.
#[track_caller]
pub fn assert_drained(path: &Path) {
    let bytes = fs::read(path).unwrap();
    let headers = Scanner::new(&bytes).map(|packet| packet.unwrap().header);
    let ended: std::collections::BTreeMap<_, _> = headers
        .filter(|header| header.stream != stream::HOST && !header.has(flag::REPEAT))
        .map(|header| (header.stream, header.has(flag::LAST)))
        .collect();
    assert!(
        ended.len() >= 2 && ended.values().all(|&last| last),
        "{ended:?}"
    );
}

/// The samples in which `function` was running, in a JSON report.
pub fn samples_in(report: &serde_json::Value, function: &str) -> u64 {
    let functions = report["functions"].as_array().unwrap().iter();
    let named = functions.filter(|entry| entry["name"] == function);
    named.map(|entry| entry["self"].as_u64().unwrap()).sum()
}
