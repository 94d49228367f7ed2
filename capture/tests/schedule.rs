// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The schedule and the budget, against a simulated clock.

use rprof_capture::budget::plan;
use rprof_capture::governor::Governor;
use rprof_capture::schedule::{Pace, Schedule};
use rprof_wire::config::Config;

const MS: u64 = 1_000_000;

fn config(words: &str) -> Config {
    Config::default().with(words).unwrap()
}

/// Runs for 20 s, with each interrupt at the time that `deliver` gives for its expiry. Returns the
/// times of the samples, and the missed and throttled ticks.
fn run(pace: Pace, deliver: impl Fn(u64) -> u64) -> (Vec<u64>, u64, u64) {
    let (mut schedule, mut samples, mut missed, mut throttled) =
        (Schedule::new(pace, 7), Vec::new(), 0, 0);
    schedule.start(0);
    while schedule.expiry() < 20_000 * MS {
        let now = deliver(schedule.expiry());
        let passed = schedule.advance(now);
        samples.extend(passed.in_time.then_some(now));
        (missed, throttled) = (missed + passed.missed, throttled + passed.throttled);
        assert!(schedule.expiry() >= now + pace.gap);
        assert_eq!(schedule.due(), samples.len() as u64 + missed + throttled);
        assert!(schedule.due().abs_diff(now / pace.period) <= 2 * pace.stride);
    }
    (samples, missed, throttled)
}

const PLAIN: Pace = Pace {
    period: MS,
    stride: 1,
    gap: 4000,
};

#[test]
fn no_phase_of_a_periodic_load_is_favoured() {
    let (samples, missed, _) = run(PLAIN, |expiry| expiry + 1500);
    assert_eq!((samples.len(), missed), (20_000, 0));
    for phase in 0..10 {
        let hits = samples
            .iter()
            .filter(|&time| (time + phase * MS / 10) % MS < MS / 5)
            .count();
        assert!(hits.abs_diff(4000) < 250, "{phase}: {hits}");
    }
}

#[test]
fn ticks_with_interrupts_off_are_missed() {
    let deliver = |expiry: u64| expiry.max(expiry - (expiry + MS / 3) % (20 * MS) + 5 * MS);
    let shifted = |expiry: u64| deliver(expiry + 20 * MS) - 20 * MS;
    let (_, missed, _) = run(PLAIN, shifted);
    assert!(missed.abs_diff(5000) < 100, "{missed}");
    let (samples, missed, throttled) = run(Pace { stride: 3, ..PLAIN }, shifted);
    assert_eq!(throttled, 2 * (samples.len() as u64 + missed));
}

#[test]
fn a_pause_owes_no_ticks() {
    let mut schedule = Schedule::new(PLAIN, 1);
    schedule.start(5 * MS);
    schedule.advance(schedule.expiry());
    schedule.set_pace(Pace {
        period: MS / 10,
        ..PLAIN
    });
    schedule.start(9000 * MS);
    assert_eq!(schedule.advance(schedule.expiry()).missed, 0);
    assert_eq!(schedule.due(), 2);
}

#[test]
fn the_profiler_s_own_time_is_throttled() {
    let (mut schedule, mut sample_count, mut throttled) = (Schedule::new(PLAIN, 1), 0u64, 0);
    schedule.start(0);
    while schedule.expiry() < 10_000 * MS {
        let now = schedule.expiry();
        let passed = schedule.advance(now);
        schedule.exclude_overhead(MS / 4);
        (sample_count, throttled) = (sample_count + 1, throttled + passed.throttled);
        assert!(passed.in_time && schedule.expiry() >= now + MS / 4);
        assert_eq!(schedule.due(), sample_count + throttled);
    }
    assert!(sample_count.abs_diff(8000) <= 1 && throttled.abs_diff(2000) <= 1);
}

#[test]
fn interrupts_stay_within_the_budget() {
    for interrupt_ns in [500, 1800, 20_000, 100_000] {
        for (rate, budget) in [(1, 1), (1000, 25), (100_000, 1), (100_000, 50)] {
            let config = config(&format!("stacks=none rate={rate} budget={budget}"));
            let Pace { period, stride, .. } = plan(&config, interrupt_ns).pace;
            assert!(100 * interrupt_ns <= budget * period * stride);
            assert!(
                100 * interrupt_ns > budget * period * (stride - 1),
                "no more than is needed"
            );
        }
    }
}

#[test]
fn deep_stacks_get_what_is_left_of_it() {
    let mut budget = plan(&Config::default(), 2000).budget;
    let mut taken = 0;
    for now in (0..10_000).map(|tick| tick * MS) {
        if budget.allows(now) {
            budget.charge(now, now + MS / 2);
            taken += 1;
        }
    }
    assert!((4700..=5000).contains(&taken), "{taken}");
}

#[test]
fn a_counter_is_slowed_for_as_long_as_it_storms() {
    const GAP: u64 = 10_000;
    let (mut governor, mut now, mut period) = (Governor::new(3, GAP, 50), 0, 3);
    // Interrupts in a second, when an event takes so many nanoseconds.
    let mut second = |event_ns: u64| {
        let (end, mut interrupts) = (now + 1_000_000_000, 0);
        while now < end {
            now += period * event_ns;
            // A loop of one instruction, which gets on.
            governor.watch_progress(now, 1, || now);
            period = governor.next_period(now);
            interrupts += 1;
            assert_eq!(period % 3, 0);
        }
        (interrupts, period)
    };
    let (interrupts, _) = second(1);
    assert!((30_000..=100_100).contains(&interrupts), "{interrupts}");
    assert_eq!(second(20_000).1, 3);
    assert!(second(5000).0 > 66_000);
}

#[test]
fn interrupts_that_are_dearer_than_the_gap_leave_time_to_run() {
    // Each takes three gaps and counts 5,000 events itself. The program counts one a nanosecond.
    let mut governor = Governor::new(1000, 10_000, 256);
    let (mut now, mut progress, mut period) = (0, 0, 1000u64);
    while now < 2_000_000_000 {
        let ran = period.saturating_sub(5000);
        (now, progress) = (now + 30_000 + ran, progress + ran);
        governor.watch_progress(now, progress, || progress);
        period = governor.next_period(now);
    }
    assert!(progress > now / 4, "{progress}");
}
