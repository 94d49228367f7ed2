// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof report --html`, used in headless Chromium as a reader would, and held to `--json`.

mod address;
#[allow(dead_code, reason = "the tests of `rprof maps` use the rest")]
#[path = "../memory/built.rs"]
mod built;
mod keyboard;
mod layout;
mod memory;
mod modes;
mod page;
mod timeline;
mod totals;
mod views;

use rprof_tests::synthetic::{Synthetic, Tick};
use rprof_wire::sample::Mode;

const SECOND: u64 = 1_000_000_000;

/// Samples at 1 kHz on CPU 0: the process, the thread, the stack, and how many.
type Runs<'a> = [(&'a [u8], u32, &'a [&'a [u8]], u64)];

const PLAIN: &Runs<'_> = &[
    (b"db", 11, &[b"root", b"walk", b"walk", b"hash"], 1600),
    (b"db", 12, &[b"root", b"hash"], 1200),
    (b"web", 21, &[b"root", b"walk"], 800),
    (b"web", 21, &[b"root", b"send"], 400),
];

/// A complete recording of `runs`.
fn record_runs(runs: &Runs<'_>) -> Vec<u8> {
    let (mut session, end) = in_turn(b"board", runs);
    session.packets(end, true)
}

/// A session of the `runs`, one after another, and the time at which they end.
fn in_turn(host_name: &[u8], runs: &Runs<'_>) -> (Synthetic, u64) {
    let (mut session, mut time) = (Synthetic::new(77, host_name, 1, 1000, 0), 0);
    for &(name, tid, stack, count) in runs {
        for _ in 0..count {
            session.sample(Tick {
                cpu: 0,
                time,
                tid,
                name,
                mode: Mode::Kernel,
                stack,
            });
            time += SECOND / 1000;
        }
    }
    (session, time)
}
