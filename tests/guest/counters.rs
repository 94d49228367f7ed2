// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counters: those that are built in, and those that other modules add and remove.

use std::fs;

use crate::module::*;
use crate::recording::Recording;

fn values(recording: &Recording, name: &str) -> Vec<i64> {
    let readings = recording.readings.iter();
    let mut named: Vec<_> = readings
        .filter(|it| recording.counters[&it.counter] == name.as_bytes())
        .collect();
    named.sort_by_key(|reading| reading.time);
    named.into_iter().map(|reading| reading.value).collect()
}

fn assert_count(count: usize) {
    let text = fs::read_to_string(RATE).unwrap();
    assert!(
        text.ends_with(&format!(" {count} virtual counters.\n")),
        "{text}"
    );
}

#[test]
fn they_are_read_a_few_times_a_second_as_they_come_and_go() {
    let _module = load();
    // Nothing reads the ring, and a checking kernel may take minutes.
    let device = start("stacks=none buffer_kb=2048");
    let wait = |ticks: u64| {
        let end = books_of("cpu0").due + ticks;
        spin_until(|| books_of("cpu0").due >= end);
    };
    let sample = insert("counter_sample");
    assert_count(3);
    assert!(!shell("rmmod rust_profiler"));
    wait(1200);
    drop(sample);
    let many = insert("many_counters");
    assert_count(34);
    wait(800);
    drop(many);
    assert_count(2);

    let recording = finish(&device, Vec::new());
    let free = values(&recording, "free_memory_bytes");
    let seconds = recording.cpus[&0].books.due as f64 / 1000.0;
    assert!(
        (2.0..5.0).contains(&(free.len() as f64 / seconds)),
        "{free:?} in {seconds} s"
    );
    assert!(
        free.iter()
            .all(|&bytes| (bytes as u64 >> 10).abs_diff(meminfo("MemFree")) < 32 << 10)
    );
    assert_eq!(values(&recording, "largest_free_block_bytes")[0], 4 << 20);
    assert_eq!(values(&recording, &format!("{:032}", 31))[0], -31);
    assert!(
        recording
            .readings
            .iter()
            .all(|reading| recording.counters.contains_key(&reading.counter))
    );
    let ticks = values(&recording, "sample_ticks");
    assert!(
        ticks.is_sorted() && ticks[ticks.len() - 1] - ticks[0] > 40,
        "{ticks:?}"
    );
}
