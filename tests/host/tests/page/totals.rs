// SPDX-License-Identifier: MIT OR Apache-2.0

//! Every count on the page is the one in `report --json`, under every filter.

use std::collections::BTreeSet;
use std::fs;

use rprof_tests::checkout;
use rprof_tests::synthetic::{Synthetic, Tick};
use rprof_wire::sample::Mode;
use serde_json::Value;

use crate::SECOND;
use crate::page::Page;

/// Three seconds of two CPUs, with stacks that recurse in every way.
fn tangle(session: u32) -> Vec<u8> {
    let names: [&[u8]; 6] = [b"ant", b"bee", b"cat", b"dog", b"eel", b"fox"];
    let mut random = fastrand::Rng::with_seed(session.into());
    let mut session = Synthetic::new(session, b"board", 2, 1000, 0);
    for (slot, cpu) in (0..3000).flat_map(|slot| [(slot, 0), (slot, 1)]) {
        let stack: Vec<_> = (0..random.usize(1..8))
            .map(|_| names[random.usize(..names.len())])
            .collect();
        let (tid, name) = [(11, "db"), (12, "db"), (21, "web")][random.usize(..3)];
        session.sample(Tick {
            cpu,
            time: slot * 1_000_000 + random.u64(..1_000_000),
            tid,
            name: name.as_bytes(),
            mode: [Mode::Kernel, Mode::Kernel, Mode::Softirq, Mode::Idle][random.usize(..4)],
            stack: &stack,
        });
    }
    session.packets(3 * SECOND, true)
}

/// Some cells of each row, without the commas of numbers.
fn shown(rows: Vec<Vec<String>>, columns: &[usize]) -> BTreeSet<Vec<String>> {
    let cells = |row: &Vec<String>| columns.iter().map(|&at| row[at].replace(',', "")).collect();
    rows.iter().map(cells).collect()
}

/// Some fields of each item, likewise.
fn reported(list: &Value, fields: &[&str]) -> BTreeSet<Vec<String>> {
    let text = |value: &Value| value.to_string().replace(['"', ','], "");
    let cells = |item: &Value| fields.iter().map(|field| text(&item[field])).collect();
    list.as_array().unwrap().iter().map(cells).collect()
}

#[track_caller]
fn assert_agrees(page: &mut Page, filters: &[&str]) {
    let report = page.report(filters);
    let recorded = &report["samples"]["recorded"];
    assert_ne!(recorded, 0);
    let chosen = page.text("#chosen").replace(',', "");
    assert!(chosen.starts_with(&format!("{recorded} ")), "{chosen}");

    page.tab("Functions");
    assert_eq!(
        shown(page.rows("#function-list"), &[4, 5, 1, 3]),
        reported(&report["functions"], &["name", "object", "self", "total"])
    );
    for function in report["functions"].as_array().unwrap().iter().take(2) {
        let name = function["name"].as_str().unwrap();
        page.click("#function-list td:nth-child(5)", name);
        assert_eq!(page.text("#calls h2"), name);
        for side in ["callers", "callees"] {
            assert_eq!(
                shown(page.rows(&format!("#{side}")), &[2, 3, 1]),
                reported(&function[side], &["name", "object", "count"])
            );
        }
    }

    page.tab("Flame graph");
    let root = page.flame(0.5, 0)[1].replace(',', "");
    assert_eq!(root, format!("{recorded} samples 100.0%"));
    page.click("#inverted", "");
    let widest = page.flame(0.001, 1)[1].replace(',', "");
    let own = &report["functions"][0]["self"];
    assert!(widest.starts_with(&format!("{own} samples")), "{widest}");
    page.click("#inverted", "");
}

/// The range that has been dragged, as `--time` takes it.
fn range(page: &mut Page) -> String {
    let chip = page.texts("#chips button").remove(0);
    chip.trim_end_matches(" s ×").replace('–', "-")
}

#[test]
fn the_page_agrees_with_the_report() {
    let mut page = Page::of(&tangle(1));
    assert_agrees(&mut page, &[]);

    page.drag(0.7, 0.2);
    let time = range(&mut page);
    let (from, to) = time.split_once('-').unwrap();
    let error = |text: &str, expected: f64| (text.parse::<f64>().unwrap() - expected).abs();
    assert!(error(from, 0.6) < 0.01 && error(to, 2.1) < 0.01, "{time}");
    assert_agrees(&mut page, &["--time", &time]);

    page.click("#zoom", "Zoom to this time");
    page.drag(0.0, 0.1);
    let time = range(&mut page);
    assert!(
        error(time.split_once('-').unwrap().1, 0.75) < 0.01,
        "{time}"
    );
    page.click(".lane button", "CPU 1");
    page.click(".lane button", "db 12");
    assert_agrees(&mut page, &["--time", &time, "-C", "1", "-t", "12"]);

    page.key("Escape");
    page.click("#idle", "");
    assert_agrees(&mut page, &["--mode", "user,kernel,softirq"]);

    for stacks in ["none", "fp", "full"] {
        let path = checkout(format!("tests/host/recordings/v1-{stacks}.rprof"));
        page.show(&fs::read(path).unwrap());
        assert_agrees(&mut page, &[]);
        page.tab("Books");
        let books = page.report(&[])["cpus"][0]["samples"].clone();
        let fields = ["due", "recorded", "filtered", "missed", "throttled", "lost"];
        let first = page.rows("#books table:first-of-type")[..1].to_vec();
        assert_eq!(
            shown(first, &[1, 2, 3, 4, 5, 6]),
            reported(&Value::from([books]), &fields)
        );
    }
}

#[test]
fn a_range_selects_that_time_of_every_recording() {
    let mut page = Page::of(&[tangle(1), tangle(2)].concat());
    page.drag(0.6, 0.8);
    let time = range(&mut page);
    assert_agrees(&mut page, &["--time", &time]);
    // A quarter of the samples are idle.
    let percent: u32 = page.get_activity("CPU 0").replace('%', "").parse().unwrap();
    assert!((70..80).contains(&percent), "{percent}");
}

#[test]
fn one_of_several_recordings_can_be_selected() {
    let mut page = Page::of(&[tangle(1), tangle(2)].concat());
    page.select_next_option("recording");
    page.enter_time("1-2");
    fs::write(page.folder.path("run.rprof"), tangle(1)).unwrap();
    page.tab("Functions");
    let functions = page.report(&["--time", "1-2"])["functions"].take();
    assert_eq!(
        shown(page.rows("#function-list"), &[4, 1, 3]),
        reported(&functions, &["name", "self", "total"])
    );
}
