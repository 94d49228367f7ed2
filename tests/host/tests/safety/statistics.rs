// SPDX-License-Identifier: MIT OR Apache-2.0

//! The profiler's own time is charged to no program, also on a slow CPU.

use rprof_tests::folded::{count, stacks};
use rprof_tests::on_both_arches;

use crate::{FAST_BOARD, SLOW_BOARD, read_numbers, read_total};

pub(crate) const STEPS: [(&str, &str); 2] = [
    // The share's standard deviation is under 0.006 at this rate, and twice that at the default.
    (
        "shares",
        "record full -C 0 -F 2000 -- taskset 1 heap_stacks shares 250",
    ),
    (
        "own_time",
        "taskset 1 load deep 100000 >alone
        record full -C 0 -- taskset 1 load deep 100000 >profiled",
    ),
];

/// Loads the module while every interrupt seems to take 100 us, which would throttle half of all ticks.
pub(crate) const CALIBRATION_STEP: (&str, &str) = (
    "calibration",
    r#"load_badly() {
        rmmod rust_profiler; insmod /opt/rprof/modules/slow_interrupts.ko
        insmod /rust_profiler.ko "$@"; rmmod slow_interrupts
    }
    load_badly flight=1; sleep 4; cat /proc/profile/flight >flight
    load_badly; record session -d 0.5"#,
);

on_both_arches!(
    coroutines_get_their_shares,
    samples_add_up_to_the_program_s_own_time,
    a_session_repeats_a_bad_calibration,
    the_flight_recorder_repeats_a_bad_calibration,
);

fn coroutines_get_their_shares(arch: &'static str) {
    let stacks = stacks(&SLOW_BOARD.get(arch).copy_step("shares"), "full", &[]);
    let [short, long] = [["run_short", "short_work"], ["run_long", "long_work"]]
        .map(|frames| count(&stacks, |it| it.ends_with(&frames)) as f64);
    let share = long / (short + long);
    assert!(
        long > 500.0 && (share - 0.75).abs() < 0.03,
        "{short}, {long}"
    );
}

fn samples_add_up_to_the_program_s_own_time(arch: &'static str) {
    let board = SLOW_BOARD.get(arch).copy_step("own_time");
    let [alone_ms, profiled_ms] =
        ["alone", "profiled"].map(|it| read_numbers(&board, it)[0] as f64 / 1e6);
    let sample_count = count(&stacks(&board, "full", &[]), |it| {
        it.has("leaf") || it.has("descend")
    }) as f64;
    let throttled = read_total(&board, "full", "throttled");
    let figures = format!("{sample_count} and {throttled} of {profiled_ms} ms, {alone_ms} alone");
    println!("{figures}");
    assert!(profiled_ms > 1.1 * alone_ms, "{figures}");
    assert!((sample_count / alone_ms - 1.0).abs() < 0.03, "{figures}");
    assert!(throttled > 0.8 * (profiled_ms - alone_ms), "{figures}");
}

fn a_session_repeats_a_bad_calibration(arch: &'static str) {
    let board = FAST_BOARD.get(arch).copy_step("calibration");
    assert!(read_total(&board, "session", "recorded") >= 490.0);
}

fn the_flight_recorder_repeats_a_bad_calibration(arch: &'static str) {
    let board = FAST_BOARD.get(arch).copy_step("calibration");
    let [due, throttled] = ["due", "throttled"].map(|it| read_total(&board, "flight", it));
    assert!(
        throttled > 0.0 && throttled < 0.2 * due,
        "{throttled} of {due}"
    );
}
