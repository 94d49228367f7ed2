// SPDX-License-Identifier: MIT OR Apache-2.0

//! The threads and the busy times of the timeline.

use rprof_tests::synthetic::{Synthetic, Tick};
use rprof_wire::sample::Mode;

use crate::page::Page;
use crate::{PLAIN, SECOND, record_runs};

/// Eight seconds at 100 Hz on two CPUs. `get_thread` takes a CPU and a sample's index, and returns
/// the TID and the name of the running thread, or `None` if the CPU is idle.
fn record_schedule(get_thread: fn(u16, u32) -> Option<(u32, &'static str)>) -> Vec<u8> {
    let mut session = Synthetic::new(1, b"board", 2, 100, 0);
    for (index, cpu) in (0..800).flat_map(|index| [(index, 0), (index, 1)]) {
        let thread = get_thread(cpu, index);
        let (tid, name) = thread.unwrap_or((1, "swapper"));
        let function: &[u8] = thread.map_or(b"do_idle", |_| b"work");
        session.sample(Tick {
            cpu,
            time: u64::from(index) * SECOND / 100,
            tid,
            name: name.as_bytes(),
            mode: thread.map_or(Mode::Idle, |_| Mode::Kernel),
            stack: &[function],
        });
    }
    session.packets(8 * SECOND, true)
}

/// Eight threads share CPU 0. On CPU 1, `spike` runs from 4 s to 4.5 s.
fn record_spike() -> Vec<u8> {
    record_schedule(|cpu, index| match cpu {
        0 => Some((11 + index % 8, "steady")),
        _ => (400..450).contains(&index).then_some((21, "spike")),
    })
}

#[test]
fn a_thread_has_one_lane_across_exec() {
    let mut page = Page::of(&record_schedule(|cpu, index| match (cpu, index) {
        (0, 0..4) => Some((11, "sh")),
        (1, 4..46) => Some((11, "app")),
        _ => Some((21, "other")),
    }));
    assert_eq!(page.list_threads(), ["other 21", "app, sh 11"]);
    page.click(".lane button", "app");
    assert_eq!(page.report(&["-t", "11"])["samples"]["recorded"], 46);
    assert_eq!(page.text("#chosen"), "46 of 1,600 samples");
}

#[test]
fn threads_are_ranked_in_the_selected_range() {
    let mut page = Page::of(&record_spike());
    assert!(!page.list_threads().contains(&"spike 21".into()));
    page.drag(0.5, 0.56);
    assert_eq!(page.list_threads()[0], "spike 21");
}

#[test]
fn threads_are_ranked_on_the_selected_cpu() {
    let mut page = Page::of(&record_spike());
    page.click(".lane button", "CPU 1");
    assert_eq!(page.list_threads(), ["spike 21"]);
}

#[test]
fn the_time_option_is_named_and_bounds_the_busy_time() {
    let recording = record_schedule(|_, index| (300..584).contains(&index).then_some((11, "db")));
    let mut page = Page::with_filters(&recording, &["--time", "2-6", "-C", "1"]);
    assert_eq!(page.texts("#summary > *")[0], "Filter --cpu 1 --time 2-6");
    assert_eq!(page.texts(".lane button"), ["CPU 171%", "db 1171%"]);
    assert!(page.lane("CPU 1", 0.5)[0].starts_with("CPU 1, at 4"));
}

#[test]
fn a_mostly_idle_board_opens_with_its_work() {
    let mut page = Page::of(&record_schedule(|_, index| {
        (index < 40).then_some((11, "db"))
    }));
    assert_eq!(page.flame(0.01, 1), ["db", "80 samples, 100.0%"]);
    page.tab("Functions");
    assert_eq!(page.get_column("#function-list", 4), ["work"]);
    page.click("#idle", "");
    assert_eq!(page.get_column("#function-list", 4), ["do_idle", "work"]);
    assert_eq!(page.get_string("location.hash"), "#idle=show&tab=functions");
}

#[test]
fn a_tap_shows_the_tooltip_and_keeps_the_range() {
    let mut page = Page::of(&record_runs(PLAIN));
    page.set_width(390);
    page.enter_time("1-3");
    page.tap_element("#surface", 5.0);
    assert_eq!(page.texts("#tip > *")[1], "100.0% kernel");
    page.tap_element("#boxes", 5.0);
    assert_eq!(page.texts("#tip > *"), ["all", "2,000 samples, 100.0%"]);
}
