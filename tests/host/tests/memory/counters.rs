// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counters in reports, from a recording that was built with the format's own writers.

use rprof_tests::output::assert_refused;
use rprof_tests::run;
use rprof_wire::description::{Counter, Description};
use rprof_wire::maps::Kind;
use rprof_wire::packet::{Header, stream};
use rprof_wire::sample::Reading;
use serde_json::{Value, json};

use crate::built::{Memory, Saved, assert_says, packet};

/// The earliest and the latest reading are on the CPU whose packet comes last.
fn recording() -> Vec<Vec<u8>> {
    let header = |stream| Header {
        stream,
        session: 7,
        ..Header::default()
    };
    let readings = |cpu, readings: &[(u64, u32, i64)]| {
        packet(header(cpu), |out| {
            for &(seconds, counter, value) in readings {
                let time = seconds * 1_000_000_000;
                Reading {
                    time,
                    counter,
                    value,
                }
                .write(out);
            }
        })
    };
    let name = Description::Counter(Counter {
        id: 1,
        name: b"depth\x1b",
    });
    vec![
        readings(0, &[(2, 1, -20), (3, 1, 100), (3, 2, i64::MIN)]),
        readings(1, &[(1, 1, 10), (5, 1, 30)]),
        packet(header(stream::DESCRIPTIONS), |out| name.write(out)),
    ]
}

fn report(saved: &Saved, options: &[&str]) -> String {
    run(saved.0.rprof(&["report", "run.rprof"]).args(options))
}

#[test]
fn each_has_its_extremes_mean_and_rate_within_the_time_asked_for() {
    let saved = Saved::new(&recording());
    let figures = |index: usize, time| {
        let report: Value =
            serde_json::from_str(&report(&saved, &["--json", "--time", time])).unwrap();
        json!(["name", "min", "max", "mean", "rate"].map(|key| &report["counters"][index][key]))
    };
    assert_eq!(
        figures(0, "0-"),
        json!([r"depth\u{1b}", -20, 100, 30.0, 5.0])
    );
    assert_eq!(
        figures(0, "1.5-4"),
        json!([r"depth\u{1b}", -20, 100, 40.0, 120.0])
    );
    assert_eq!(figures(1, "0-")[0], "[counter 2]");
    assert!(figures(1, "0-")[4].is_null());
    let text = report(&saved, &[]);
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert_says(&words, r"-20 100 30 5 depth\u{1b}");
}

#[test]
fn snapshots_change_no_report_and_survive_packing() {
    let plain = Saved::new(&recording());
    assert_refused(&plain.maps(&[]).output().unwrap(), "--maps SECONDS");
    let snapshot = Memory::default().then(Kind::Free, 9).packets(1);
    let both = Saved::new(&[snapshot, recording()].concat());
    for options in [&[][..], &["--json"]] {
        assert_eq!(report(&both, options), report(&plain, options));
    }
    run(&mut both.0.rprof(&["pack", "run.rprof"]));
    assert_eq!(both.json(&[])["pages"]["free"], 9);
}
