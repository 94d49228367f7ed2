// SPDX-License-Identifier: MIT OR Apache-2.0

//! The peaks between the first and the last snapshot, and `rprof maps --time`.

use rprof_tests::output::assert_refused;
use rprof_wire::maps::Kind;
use serde_json::json;

use crate::built::{Memory, Saved, assert_says};

/// Returns the packets of a snapshot with these page counts.
fn build_snapshot(second: u32, [anonymous, file, slab]: [u64; 3]) -> Vec<Vec<u8>> {
    let memory = Memory::default().then(Kind::Anonymous, anonymous);
    let memory = memory.then(Kind::File, file).slab(1, slab);
    memory
        .then(Kind::Free, 4096 - anonymous - file - slab)
        .packets(second)
}

/// A process leaks and exits while the file cache grows, from 10 to 16 s after boot.
fn build_leak() -> [Vec<Vec<u8>>; 4] {
    [
        build_snapshot(10, [256, 1, 1]),
        build_snapshot(12, [512, 100, 64]),
        build_snapshot(14, [1280, 200, 2]),
        build_snapshot(16, [257, 3000, 1]),
    ]
}

#[test]
fn the_text_shows_a_leak_that_was_freed() {
    let text = Saved::new(&build_leak().concat()).text(&[]);
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    assert_says(&text, "5.0 MiB at the peak (4.0 s)");
    assert_says(&text, "1 MiB 5 MiB 1.0 MiB 4.0 s anonymous");
    assert_says(&text, "4 KiB 256 KiB 4 KiB 2.0 s leaky");
}

#[test]
fn each_count_has_its_own_peak_in_json() {
    let peak = &Saved::new(&build_leak().concat()).json(&[])["peak"];
    assert_eq!(peak["used"], json!({"pages": 1282, "seconds": 4.0}));
    assert_eq!(
        peak["kinds"]["anon"],
        json!({"pages": 1280, "seconds": 4.0})
    );
    assert_eq!(
        peak["kinds"]["file"],
        json!({"pages": 3000, "seconds": 6.0})
    );
    assert_eq!(
        peak["slab_caches"]["leaky"],
        json!({"pages": 64, "seconds": 2.0})
    );
}

#[test]
fn an_incomplete_snapshot_is_no_peak() {
    let mut snapshots = build_leak();
    snapshots[2].pop();
    let report = Saved::new(&snapshots.concat()).json(&[]);
    assert_eq!(report["peak"]["kinds"]["anon"]["pages"], 512);
}

#[test]
fn time_selects_snapshots_inclusively() {
    let report = Saved::new(&build_leak().concat()).json(&["--time", "2-4"]);
    assert_eq!(report["snapshots"], 2);
    assert_eq!(report["kinds"]["anon"], 1280);
    assert_eq!(report["growth"]["kinds"]["anon"], 768);
    assert_eq!(report["peak"]["used"]["seconds"], 4.0);
}

#[test]
fn a_time_range_without_snapshots_is_refused() {
    let output = Saved::new(&build_leak().concat())
        .maps(&["--time", "7-"])
        .output();
    assert_refused(&output.unwrap(), "the last is at 6.0 s");
}

#[test]
fn a_move_between_free_lists_is_no_growth() {
    let first = Memory::default().then(Kind::Free, 64).packets(1);
    let last = Memory::default().then(Kind::PerCpuFree, 64).packets(2);
    assert_says(
        &Saved::new(&[first, last].concat()).text(&[]),
        "Nothing grew",
    );
}
