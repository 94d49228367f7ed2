// SPDX-License-Identifier: MIT OR Apache-2.0

//! Recordings of every format version open whole, for ever. Those in `recordings/` are never remade.
//!
//! Version 1's are of `samples/split.c` on an arm64 board, and packed.

use rprof_tests::{Board, checkout, run};
use serde_json::{Value, json};

fn rprof(verb: &[&str], name: &str) -> String {
    run(Board::new("arm64")
        .rprof(verb)
        .arg(checkout("tests/host/recordings").join(name)))
}

#[test]
fn samples_keep_their_stacks_and_names() {
    for kind in ["none", "fp", "full", "table", "events", "flight"] {
        let folded = checkout(format!("tests/host/recordings/v1-{kind}.folded"));
        let exported = rprof(
            &["export", "--format", "folded"],
            &format!("v1-{kind}.rprof"),
        );
        assert_eq!(exported, std::fs::read_to_string(folded).unwrap());
    }
}

#[test]
fn a_map_keeps_its_totals() {
    let map: Value = serde_json::from_str(&rprof(&["maps", "--json"], "v1-maps.rprof")).unwrap();
    let pages = json!({
        "free": 213_982, "slab": 7234, "anon": 86, "file": 8834,
        "page_table": 69, "reserved": 17_471, "other": 14_468,
    });
    assert_eq!((&map["pages"], &map["complete"]), (&pages, &json!(true)));
}
