// SPDX-License-Identifier: MIT OR Apache-2.0

//! What goes on around the module while it is tortured, and the settings that it is given.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::kernel;
use crate::module::*;

/// Settings of every kind that this kernel has.
pub(super) struct Settings {
    events: Vec<&'static str>,
    _pmu: Option<Loaded>,
}

impl Settings {
    /// The module must be loaded.
    pub(super) fn new() -> Self {
        // The x86-64 guest has no PMU of its own.
        let has_fake = fs::exists("/opt/rprof/modules/fake_pmu.ko").unwrap();
        let _pmu = has_fake.then(|| insert_with("fake_pmu", "interval_us=10000"));
        let mut events = vec!["cpu-clock"];
        if fs::exists("/proc/sys/kernel/perf_event_paranoid").unwrap() {
            events.extend(["page-faults", "faults:u,cpu-clock count=3"]);
        }
        if fs::read_to_string(EVENTS)
            .unwrap()
            .contains("\ncycles interrupts")
        {
            events.extend(["cycles", "cycles:k count=1", "cycles,faults,cpu-clock"]);
        }
        Self { events, _pmu }
    }

    /// Some that the flight recorder takes.
    pub(super) fn by_timer(&self, random: &mut Rng) -> String {
        let mut pick = |from: &[&'static str]| from[random.usize(..from.len())];
        format!(
            "rate={} stacks={} buffer_kb={} mode={} pid={} stack_kb={} depth={} latency_ms=10",
            pick(&["1", "1000", "5000", "100000"]),
            pick(&["none", "fp", "full"]),
            pick(&["0", "1", "32"]),
            pick(&["all", "all", "user", "kernel"]),
            pick(&["0", "0", if kernel::has_tracepoints() { "1" } else { "0" }]),
            pick(&["1", "7", "256"]),
            pick(&["1", "1024"]),
        )
    }

    /// Any, which leave nothing of earlier ones.
    pub(super) fn any(&self, random: &mut Rng) -> String {
        let words = self.by_timer(random);
        let table = match words.contains("stacks=full") {
            true => 0,
            false => [0, 0, 1, 7, 4096][random.usize(..5)],
        };
        let event = random.choice(&self.events).filter(|_| random.bool());
        let (event, poll) = (event.unwrap_or(&"none"), random.u8(..4) / 3);
        let count = if event.contains("count") {
            ""
        } else {
            "count=auto"
        };
        format!("{words} table={table} event={event} {count} poll={poll}")
    }
}

/// Runs `work` while processes, mappings and a CPU come and go, and stacks lead anywhere.
pub(super) fn amid_churn(work: impl FnOnce() + Send) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for round in (0..).take_while(|_| !done.load(Relaxed)) {
                let (program, argument) = match round % 32 {
                    0 | 8 | 16 | 24 => ("wild", round.to_string()),
                    4 => ("remap", "1".into()),
                    _ => ("split", "0.001".into()),
                };
                let status = Command::new(program).arg(argument).status();
                assert!(status.unwrap().success(), "{program}");
            }
        });
        scope.spawn(|| {
            while kernel::cpus() > 3 && !done.load(Relaxed) {
                set_online(3, false);
                set_online(3, true);
                thread::sleep(Duration::from_millis(200));
            }
        });
        let result = scope.spawn(work).join();
        done.store(true, Relaxed);
        result.unwrap();
    });
}
