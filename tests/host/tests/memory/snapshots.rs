// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `rprof maps` shows of whole, partial, coarse and nonsensical snapshots.

use rprof_tests::output::assert_refused;
use rprof_tests::run;
use rprof_wire::maps::{self, Kind, Record, Region};
use serde_json::json;

use crate::built::{Memory, Saved, assert_says, bytes, snapshot};

fn memory(leaked: u64) -> Memory {
    let mut memory = (Memory::default().then(Kind::Reserved, 16))
        .then(Kind::Anonymous, 8)
        .then(Kind::Shared, 4)
        .slab(0, 4)
        .then(Kind::Hole, 1 << 30)
        .slab(2, 2)
        .slab(1, leaked)
        .then(Kind::Free, 30 - leaked);
    memory.free_blocks[..5].copy_from_slice(&[4, 0, 1, 0, 1]);
    memory
}

#[test]
fn the_figures_are_the_snapshots() {
    let report = memory(6).saved().json(&[]);
    let kinds = json!({
        "free": 24, "per_cpu_free": 0, "file": 0, "shared": 4, "anon": 8, "huge": 0,
        "page_table": 0, "other": 0, "slab": 12, "reserved": 16,
    });
    assert_eq!(report["kinds"], kinds);
    let pages = json!({
        "free": 24, "file": 4, "anon": 8, "page_table": 0, "other": 0, "slab": 12, "reserved": 16,
    });
    assert_eq!(report["pages"], pages);
    assert_eq!(report["total_pages"], 64);
    assert_eq!(report["page_size"], 4096);
    assert_eq!(
        report["free_blocks"],
        json!([4, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0])
    );
    assert_eq!(report["slab_caches"]["leaky"], 6);
    for (order, unusable) in [(0, 0.0), (2, 4.0), (4, 8.0), (5, 24.0)] {
        let index = report["fragmentation"][order].as_f64().unwrap();
        assert!((index - unusable / 24.0).abs() < 1e-9, "{order}: {index}");
    }
    assert_eq!(
        (&report["complete"], &report["notes"]),
        (&json!(true), &json!([]))
    );
}

#[test]
fn the_map_reads_without_colour_and_names_stay_text() {
    let mut memory = memory(6);
    memory.cma = Some(maps::Cma {
        start: (1 << 30) + 48,
        pages: 16,
    });
    let saved = memory.saved();
    let text = saved.text(&[]);
    assert_says(&text, "|RRRRRRRRRRRRRRRRAAAAAAAATTTTSSSS      ");
    assert_says(&text, "  SSSSSSSS........................|\n");
    assert_says(
        &text,
        &format!("{}{}  CMA\n", " ".repeat(48), "^".repeat(16)),
    );
    assert_says(&text, r"<b>&\u{1b}[2J\n");
    assert!(!text.contains('\x1b'));

    let mut forced = saved.maps(&[]);
    assert_says(&run(forced.env("CLICOLOR_FORCE", "1")), "\x1b[48;5;");
    assert_eq!(run(forced.env("NO_COLOR", "1")), text);
    let picture = saved.text(&["-o", "-"]);
    assert_says(&picture, r"&lt;b&gt;&amp;\u{1b}[2J\n");
    assert_says(&picture, "CMA area");
    assert!(!picture.contains("<b>"));
}

#[test]
fn disorder_and_copies_change_nothing() {
    let mut packets = [memory(6).packets(1), memory(6).packets(1)].concat();
    fastrand::Rng::with_seed(3).shuffle(&mut packets);
    assert_eq!(Saved::new(&packets).text(&[]), memory(6).saved().text(&[]));
}

#[test]
fn any_missing_packet_shows() {
    let packets = memory(6).packets(1);
    let without = |index: usize| Saved::new(&[&packets[..index], &packets[index + 1..]].concat());
    assert_refused(&without(0).maps(&[]).output().unwrap(), "first packet");
    for index in 1..packets.len() {
        let report = without(index).json(&["--want", "1M"]);
        assert_eq!(report["complete"], false);
        assert!(report["want"]["free"].is_null());
    }
    let cut = without(packets.len() - 1);
    assert_says(&cut.text(&[]), "INCOMPLETE (its end is missing)");
    assert_says(&cut.text(&[]), "????");
    assert_says(&cut.text(&["-o", "-"]), "INCOMPLETE");
}

#[test]
fn growth_is_from_the_first_whole_snapshot_to_the_last() {
    let mut packets =
        [(1, 2), (2, 20), (4, 9), (5, 1)].map(|(at, leaked)| memory(leaked).packets(at));
    packets[3].pop();
    let saved = Saved::new(&packets.concat());
    let report = saved.json(&[]);
    assert_eq!(report["slab_caches"]["leaky"], 9);
    assert_eq!(report["growth"]["slab_caches"], json!({"leaky": 7}));
    assert_eq!(report["growth"]["pages"]["free"], -7);
    assert_eq!(report["growth"]["seconds"], 3.0);
    assert_says(&saved.text(&[]), "+28 KiB     +7  leaky");
    assert_says(&saved.text(&[]), "1 later snapshot lacked packets");
}

#[test]
fn the_wrong_verb_or_output_is_refused() {
    let saved = memory(6).saved();
    let report = saved.0.rprof(&["report", "run.rprof"]).output().unwrap();
    assert_refused(&report, "use `rprof maps");
    assert_refused(
        &saved.maps(&["-o", "run.rprof"]).output().unwrap(),
        "is a recording",
    );
    assert_refused(&saved.maps(&["-o", "map.png"]).output().unwrap(), ".svg");
}

#[test]
fn absurd_numbers_are_survived() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..40 {
        let bits = [8, 30, 42, 64][random.usize(..4)];
        let mut number = || random.u64(..) >> random.u32(64 - bits..64);
        let numbers = bytes(|out| (0..number() % 40).for_each(|_| out.number(number() >> 12)));
        let list = bytes(|out| {
            for _ in 0..40 {
                let (kind, pages) = (Kind::from_number(number() as u8 % 11), number() >> 4);
                Region {
                    kind,
                    detail: 1,
                    pages,
                }
                .write(out);
            }
        });
        let records = [
            Record::Snapshot(maps::Snapshot {
                page_size: 1 << (10 + number() % 9),
                coarseness: (number() % 45) as u8,
                ..Default::default()
            }),
            Record::Zone(maps::Zone {
                node: 0,
                start: number(),
                pages: number(),
                name: b"\xff",
                free_blocks: &numbers,
            }),
            Record::Total(maps::Total {
                kind: number() as u8,
                pages: number(),
            }),
            Record::Cache(maps::Cache {
                index: 1,
                pages: number(),
                name: b"",
            }),
            Record::Cma(maps::Cma {
                start: number(),
                pages: number(),
            }),
            Record::Regions(maps::Regions {
                start: number(),
                list: &list,
            }),
            Record::Regions(maps::Regions {
                start: number(),
                list: &list,
            }),
        ];
        let saved = Saved::new(&[snapshot(1, &records), snapshot(2, &records)].concat());
        for want in [number().max(1), u64::MAX].map(|bytes| bytes.to_string()) {
            assert!(saved.text(&["--want", &want]).lines().count() < 200);
        }
        assert!(saved.text(&["--want", "4M", "-o", "-"]).len() < 1 << 20);
    }
}
