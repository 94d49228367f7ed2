// SPDX-License-Identifier: MIT OR Apache-2.0

//! The Memory tab compares the snapshots that enclose the selected time.

use rprof_wire::maps::{self, Kind, Record, Region};

use crate::built::{self, Memory};
use crate::page::Page;
use crate::{PLAIN, SECOND, record_runs};

/// Four seconds of samples, with a snapshot at each of `seconds`. The cache `leaky` has n² MiB at
/// second n.
fn record_leak(seconds: &[u32]) -> Vec<u8> {
    let mut recording = record_runs(PLAIN);
    for &second in seconds {
        let page_count = 256 * u64::from(second * second);
        let memory = Memory::default().slab(1, page_count + 1);
        recording.extend(
            memory
                .then(Kind::Free, 32_767 - page_count)
                .packets(second)
                .concat(),
        );
    }
    recording
}

fn get_growth(page: &mut Page, name: &str) -> String {
    let mut rows = page.rows("#memory-tables").into_iter();
    rows.find(|row| row[0] == name)
        .expect("the row is listed")
        .remove(3)
}

#[test]
fn a_range_to_the_end_includes_the_last_snapshot() {
    // The last snapshot is taken after sampling ends.
    let mut page = Page::of(&record_leak(&[0, 10]));
    page.tab("Memory");
    page.drag(0.5, 1.01);
    assert_eq!(get_growth(&mut page, "leaky"), "+100 MiB");
}

#[test]
fn a_range_uses_the_snapshots_on_each_side() {
    let mut page = Page::of(&record_leak(&[0, 1, 2, 3, 4]));
    page.tab("Memory");
    for (time, expected) in [
        ("1.2-1.8", "+3 MiB"),
        ("2.01-2.9", "+5 MiB"),
        ("1-3", "+8 MiB"),
    ] {
        page.enter_time(time);
        assert_eq!(get_growth(&mut page, "leaky"), expected, "{time}");
    }
}

#[test]
fn the_time_option_selects_the_snapshots() {
    let mut page = Page::with_filters(&record_leak(&[0, 1, 2, 3, 4]), &["--time", "1-2.5"]);
    page.tab("Memory");
    assert_eq!(page.text("#moment-name"), "Snapshot 3 of 3, at 3 s");
    assert_eq!(get_growth(&mut page, "leaky"), "+8 MiB");
    assert!(!page.text("#caption").contains("leaves out"));
}

/// A snapshot at `second` with 40 slab caches of 4 MiB, and `small` with `small_pages`.
fn build_many_caches(second: u32, small_pages: u64) -> Vec<u8> {
    let names = Vec::from_iter((0..40).map(|index| format!("large-{index}")));
    let caches = names.iter().map(|name| (name.as_str(), 1024));
    let pages = 40 * 1024 + small_pages;
    let region = Region {
        kind: Kind::Slab,
        detail: 0,
        pages,
    };
    let list = &built::bytes(|out| region.write(out));
    let mut records = vec![
        Record::Snapshot(maps::Snapshot {
            page_size: 4096,
            monotonic_time: u64::from(second) * SECOND,
            realtime: 0,
            coarseness: 0,
        }),
        Record::Zone(maps::Zone {
            pages,
            name: b"Normal",
            ..Default::default()
        }),
        Record::Total(maps::Total {
            kind: Kind::Slab as u8,
            pages,
        }),
        Record::Regions(maps::Regions { start: 0, list }),
    ];
    for (index, (name, pages)) in (0..).zip(caches.chain([("small", small_pages)])) {
        let name = name.as_bytes();
        records.push(Record::Cache(maps::Cache { index, pages, name }));
    }
    built::snapshot(second, &records).concat()
}

#[test]
fn a_small_slab_cache_that_grows_is_listed_first() {
    let recording = [
        record_runs(PLAIN),
        build_many_caches(1, 256),
        build_many_caches(3, 768),
    ];
    let mut page = Page::of(&recording.concat());
    page.tab("Memory");
    let caches = page.rows("#memory-tables table:last-child");
    assert_eq!(caches[0], ["small", "3 MiB", "1.8%", "+2 MiB"]);
    assert_eq!(caches.len(), 11);
}

#[test]
fn growth_is_on_screen_at_every_width() {
    let mut page = Page::of(&record_leak(&[0, 4]));
    page.tab("Memory");
    for width in [1366, 900, 390] {
        page.set_width(width);
        let script = "[...document.querySelectorAll('#memory-tables td')]
            .map(cell => cell.getBoundingClientRect().right).reduce((a, b) => Math.max(a, b))";
        let right = page.browser.evaluate(script).as_f64().unwrap();
        assert!(right <= width.into(), "{right} at {width}");
    }
}
