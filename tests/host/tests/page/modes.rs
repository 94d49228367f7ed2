// SPDX-License-Identifier: MIT OR Apache-2.0

//! Recordings of events, of aggregation tables and of call counts.

use std::collections::BTreeSet;
use std::fs;

use rprof_tests::checkout;
use rprof_tests::synthetic::{Synthetic, Tick};
use rprof_wire::description::{Description, Settings};
use rprof_wire::sample::Mode;
use serde_json::Value;

use crate::page::Page;
use crate::{PLAIN, SECOND, record_runs};

fn read_recording(kind: &str) -> Vec<u8> {
    fs::read(checkout(format!("tests/host/recordings/v1-{kind}.rprof"))).unwrap()
}

/// The name and the figures of each row of `table`. `columns` are those of the figures.
fn read_figures(page: &mut Page, table: &str, columns: &[usize]) -> BTreeSet<(String, Vec<u64>)> {
    let parse_row = |row: Vec<String>| {
        let cells = columns.iter().map(|&column| row[column].replace(',', ""));
        let figures = cells.map(|cell| cell.parse().unwrap_or(0));
        (row[row.len() - 2].clone(), figures.collect())
    };
    page.rows(table).into_iter().map(parse_row).collect()
}

/// The same for a `list` of `--json`, with each of `fields` multiplied by `scale`.
fn list_figures(list: &Value, fields: &[&str], scale: u64) -> BTreeSet<(String, Vec<u64>)> {
    let parse_item = |item: &Value| {
        let figures = fields
            .iter()
            .map(|field| item[field].as_u64().unwrap_or(0) * scale);
        (item["name"].as_str().unwrap().to_owned(), figures.collect())
    };
    list.as_array().unwrap().iter().map(parse_item).collect()
}

#[test]
fn events_have_shares_and_no_busy_time() {
    let mut page = Page::of(&read_recording("events"));
    assert_eq!(page.text("#activity-heading"), "Share");
    assert!(page.lane("CPU 0", 0.5)[1].contains(" cycles:u"));
}

#[test]
fn every_event_can_be_shown_in_its_own_unit() {
    let mut page = Page::of(&read_recording("events"));
    let events = page.report(&[])["events"].take();
    for (index, total) in [(0, "50,500,909 cycles:u"), (1, "46 page-faults:u")] {
        let event = &events[index];
        page.tab("Flame graph");
        assert!(page.text("#chosen").starts_with(total));
        assert_eq!(page.flame(0.5, 0)[1], format!("{total}, 100.0%"));
        page.tab("Functions");
        assert_eq!(page.texts("#function-list th")[1], event["name"]);
        let period = event["count"].as_u64().unwrap();
        assert_eq!(
            read_figures(&mut page, "#function-list", &[1, 3]),
            list_figures(&event["functions"], &["self", "total"], period)
        );
        page.select_next_option("event");
    }
}

#[test]
fn a_range_applies_to_the_second_event() {
    let mut page = Page::of(&read_recording("events"));
    page.select_next_option("event");
    page.drag(0.0, 0.03);
    let time = page.get_string("time.value");
    let report = page.report(&["-e", "page-faults:u", "--time", &time]);
    let count = report["samples"]["recorded"].as_u64().unwrap();
    assert!((1..46).contains(&count), "{count}");
    assert_eq!(page.text("#chosen"), format!("{count} of 46 page-faults:u"));
}

/// Three tables of 10 s at 10 Hz on two CPUs, which are busy for 20%, 40% and 60% of them.
fn record_tables() -> Vec<u8> {
    let mut session = Synthetic::new(1, b"board", 2, 10, 0);
    let words = b"rate=10 table=4096";
    session.describe(Description::Settings(Settings { time: 0, words }));
    let mut recording = Vec::new();
    for table in 1..=3 {
        for cpu in 0..2 {
            for index in 0..100 {
                session.sample(Tick {
                    cpu,
                    time: table * 10 * SECOND + u64::from(cpu) * 1000,
                    tid: 11,
                    name: b"db",
                    mode: if index < 20 * table {
                        Mode::Kernel
                    } else {
                        Mode::Idle
                    },
                    stack: &[b"work"],
                });
            }
        }
        recording.extend(session.packets(table * 10 * SECOND + 1000, table == 3));
    }
    recording
}

#[test]
fn a_range_snaps_to_the_tables() {
    let mut page = Page::of(&record_tables());
    for (from, to, busy_count, busy) in [
        (0.4, 0.45, 80, "40%"),
        (0.36, 0.95, 200, "50%"),
        (0.1, 0.2, 40, "20%"),
    ] {
        page.drag(from, to);
        let time = page.get_string("time.value");
        assert_eq!(
            page.report(&["--time", &time])["modes"]["kernel"],
            busy_count,
            "{time}"
        );
        assert_eq!(page.text("#chosen"), format!("{busy_count} of 600 samples"));
        assert_eq!(page.get_activity("CPU 1"), busy);
    }
}

#[test]
fn a_table_keeps_its_duration_under_the_time_option() {
    let mut page = Page::with_filters(&record_tables(), &["--time", "15-25"]);
    assert_eq!(page.get_activity("CPU 0"), "40%");
    assert_eq!(page.lane("CPU 0", 0.2)[1], "40.0% kernel, 60.0% idle");
}

#[track_caller]
fn assert_calls_match_json(page: &mut Page) {
    let functions = page.report(&[])["functions"].take();
    assert_eq!(
        read_figures(page, "#function-list", &[1, 3, 4]),
        list_figures(&functions, &["self", "total", "calls"], 1)
    );
    for function in functions.as_array().unwrap() {
        page.click(
            "#function-list td:nth-child(6)",
            function["name"].as_str().unwrap(),
        );
        for side in ["callers", "callees"] {
            assert_eq!(
                read_figures(page, &format!("#{side}"), &[1, 2]),
                list_figures(&function[side], &["count", "calls"], 1)
            );
        }
    }
}

#[test]
fn call_counts_match_the_json_report() {
    let mut page = Page::of(&read_recording("calls"));
    assert_eq!(page.text("#chosen"), "899 ms");
    assert_eq!(page.rows("#function-list").len(), 6);
    assert_calls_match_json(&mut page);
    assert!(!page.text("#functions").to_lowercase().contains("sample"));
}

#[test]
fn call_counts_beside_samples_match_the_json_report() {
    let mut page = Page::of(&[read_recording("calls"), record_runs(PLAIN)].concat());
    page.tab("Functions");
    assert_calls_match_json(&mut page);
}
