// SPDX-License-Identifier: MIT OR Apache-2.0

//! Every tick is accounted for, however hard the session is pressed.
//!
//! [`finish`] checks that each packet's books balance and count exactly the samples before them.

use std::time::Instant;

use crate::module::*;

#[test]
fn unread_data_survives_a_stop_and_agrees_with_stats() {
    let _module = load();
    for stacks in ["none", "fp", "full"] {
        let before = Instant::now();
        let device = start(&format!("stacks={stacks}"));
        let running = Instant::now();
        spin_for("total", 1000);
        let least = running.elapsed().as_millis() as u64;
        let recording = finish(&device, Vec::new());
        let most = before.elapsed().as_millis() as u64;
        for (cpu, it) in &recording.cpus {
            assert_eq!(it.books, books_of(&format!("cpu{cpu}")));
            assert_eq!((it.books.lost, it.books.filtered), (0, 0));
            assert!(
                (least / 2..=most + 1).contains(&it.books.due),
                "{:?}",
                it.books
            );
        }
        assert!(recording.samples().all(|sample| sample.pid.is_some()));
    }
}

#[test]
fn a_starved_reader_loses_samples_and_is_told() {
    let _module = load();
    for stacks in ["none", "fp", "full"] {
        let (device, mut bytes) = (start(&format!("stacks={stacks} buffer_kb=1")), Vec::new());
        let all_lose = |least| stats().iter().all(|(_, books)| books.lost > least);
        spin_until(|| all_lose(0));
        let recorded = books_of("cpu0").recorded;
        read_into(&device, &mut bytes).unwrap();
        spin_until(|| books_of("cpu0").recorded > recorded);
        // The stream must end properly even though its ring is full again.
        let lost = books_of("total").lost;
        spin_until(|| books_of("total").lost > lost + 200);
        assert_eq!(finish(&device, bytes).total(), books_of("total"));
    }
}

#[test]
fn the_highest_rate_is_throttled() {
    let _module = load();
    for stacks in ["none", "full"] {
        let device = start(&format!("rate=100000 budget=5 stacks={stacks}"));
        spin_for("total", 1000);
        let books = finish(&device, Vec::new()).total();
        assert!(books.throttled > books.due / 2, "{books:?}");
    }
    let device = start("rate=100000 budget=50");
    spin_for("total", 5000);
    finish(&device, Vec::new());
}

#[test]
fn the_lowest_rate_samples() {
    let _module = load();
    let (clock, device) = (Instant::now(), start("rate=1"));
    spin_for("total", 2);
    let books = finish(&device, Vec::new()).total();
    assert!(
        books.due <= 4 * (clock.elapsed().as_secs() + 2),
        "{books:?}"
    );
    assert_eq!(books.throttled, 0);
}
