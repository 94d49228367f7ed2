// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof maps --want`: whether a block is free, and what pins the closest ranges.

use rprof_wire::maps::{Cma, Kind};
use serde_json::json;

use crate::built::{Memory, assert_says};

/// Over 8 MiB in a row is free, but each aligned 4 MiB has something in it.
fn pinned() -> Memory {
    (Memory::default().then(Kind::Reserved, 1))
        .then(Kind::Free, 2039)
        .slab(1, 8)
        .then(Kind::File, 100)
        .slab(1, 2)
        .then(Kind::Free, 922)
}

#[test]
fn a_block_must_be_aligned_and_the_culprit_is_named() {
    let saved = pinned().saved();
    let want = &saved.json(&["--want", "4M"])["want"];
    assert_eq!(want["free"], false);
    let starts = [0, 1, 2].map(|rank| want["closest"][rank]["start"].as_u64().unwrap());
    assert_eq!(starts, [1024, 2048, 0]);
    let culprit = json!({"kind": "slab", "cache": "leaky", "movable": false, "ranges": 2});
    assert_eq!(want["culprits"][0], culprit);
    let text = saved.text(&["--want", "4M"]);
    assert_says(&text, "Want 4 MiB: no.");
    assert_says(&text, "contiguous physical memory");
    assert_says(&text, "400 KiB file cache (movable); 8 KiB slab leaky");
    assert_says(
        &saved.text(&["--want", "1.5M"]),
        "yes. An aligned block of 2 MiB (order 9) is free: 3 in zone Normal",
    );
}

#[test]
fn sizes_are_taken_as_people_type_them() {
    let saved = pinned().saved();
    for size in ["4M", "4m", "4MiB", "4 mb", " 4096K\r", "4096 kB", "4194304"] {
        assert_eq!(
            saved.json(&["--want", size])["want"]["bytes"],
            4 << 20,
            "{size:?}"
        );
    }
    for size in ["", "0", "4X", "lots", "99999999999T"] {
        let output = saved.maps(&["--want", size]).output().unwrap();
        assert_says(&String::from_utf8_lossy(&output.stderr), "such as 4M");
    }
}

#[test]
fn cma_and_the_largest_order_qualify_a_yes() {
    let mut memory = pinned().then(Kind::Hole, 1024).then(Kind::Free, 2048);
    memory.cma = Some(Cma {
        start: 4096,
        pages: 2048,
    });
    let text = memory.saved().text(&["--want", "4M"]);
    assert_says(&text, "only in CMA");
    assert_says(&text, "32 KiB slab leaky");
    assert!(!text.contains("largest order"));
    assert_says(
        &memory.saved().text(&["--want", "8M"]),
        "largest order (4 MiB)",
    );
}

#[test]
fn a_coarse_map_says_so_and_leaves_small_blocks_to_the_allocators_counts() {
    let mut memory = Memory::default().slab(0, 2048);
    (memory.coarseness, memory.free_blocks[4]) = (8, 3);
    let saved = memory.saved();
    assert_says(&saved.text(&[]), "The map is coarse: each 1 MiB");
    assert_eq!(saved.json(&["--want", "32K"])["want"]["blocks"], 6);
    assert_says(
        &saved.text(&["--want", "128K"]),
        "too coarse to show which ranges",
    );
}

#[test]
fn answers_agree_with_a_count_page_by_page() {
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..40 {
        let (mut memory, mut pages) = (Memory::default(), Vec::new());
        for _ in 0..30 {
            let kind = [Kind::Free, Kind::Free, Kind::File, Kind::Hole][random.usize(..4)];
            let count = random.usize(1..24);
            memory = memory.then(kind, count as u64);
            pages.extend([kind].repeat(count));
        }
        let size = 1 << random.u32(3..7);
        let blocks = pages
            .chunks_exact(size)
            .filter(|block| !block.contains(&Kind::Hole));
        let used: Vec<_> = (blocks
            .map(|block| block.iter().filter(|&&kind| kind == Kind::File).count()))
        .collect();
        let want = &memory.saved().json(&["--want", &format!("{}K", 4 * size)])["want"];
        assert_eq!(
            want["blocks"],
            used.iter().filter(|&&used| used == 0).count()
        );
        let least = used.iter().min().filter(|&&used| used > 0);
        assert_eq!(want["closest"][0]["used"], json!(least));
    }
}
