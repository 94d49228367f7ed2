// SPDX-License-Identifier: MIT OR Apache-2.0

//! Runs a target's cases, and fails at one that panics, hangs or takes too much memory.
//!
//! | Environment | Meaning |
//! |---|---|
//! | `RPROF_FUZZ_SEED` | The first case's seed; each later case has the next. By default 0 |
//! | `RPROF_FUZZ_SECONDS` | Go on for this long, rather than for the target's number of cases |

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use fastrand::Rng;

use crate::heap;

/// Thousands of times what a case takes.
const PATIENCE: Duration = Duration::from_secs(120);
/// The heap that any input may cost, and what each of its bytes may add.
const ALLOWANCE: (usize, usize) = (4 << 20, 2 << 10);

/// A parser, and its inputs.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) name: &'static str,
    /// How many cases `make test` tries.
    pub(crate) cases: u64,
    pub(crate) make: fn(&mut Rng) -> Vec<u8>,
    /// Panics at a wrong result. Says whether the input was taken as flawless.
    pub(crate) check: fn(&[u8]) -> bool,
}

impl Target {
    /// Fuzzes. Inputs that are always or never flawless would test little, so that fails too.
    pub(crate) fn fuzz(self) {
        let setting = |name| env::var(name).ok().map(|text| text.parse().expect(name));
        let first: u64 = setting("RPROF_FUZZ_SEED").unwrap_or(0);
        let end = setting("RPROF_FUZZ_SECONDS").map(|it| Instant::now() + Duration::from_secs(it));
        let goes_on = move |done| done < self.cases || end.is_some_and(|end| Instant::now() < end);
        let (cases, flawless) = self.run(first, goes_on);
        let name = self.name;
        println!("{name}: {cases} cases from seed {first}, {flawless} of them flawless");
        assert!((cases / 50..cases - cases / 50).contains(&flawless));
    }

    /// Tries its cases, each of which must be flawless, however long others are fuzzed.
    pub(crate) fn demand(self) {
        let (cases, flawless) = self.run(0, move |done| done < self.cases);
        assert_eq!(cases, flawless);
    }

    fn input(&self, seed: u64) -> Vec<u8> {
        (self.make)(&mut Rng::with_seed(seed))
    }

    fn run(self, first: u64, goes_on: impl Fn(u64) -> bool + Send + 'static) -> (u64, u64) {
        let (done, (sender, outcome)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
        let progress = Arc::clone(&done);
        thread::spawn(move || {
            let mut flawless = 0;
            while goes_on(progress.load(Relaxed)) {
                let input = self.input(first + progress.load(Relaxed));
                let (verdict, bytes) = heap::peak(|| (self.check)(&input));
                let length = input.len();
                let allowed = ALLOWANCE.0 + ALLOWANCE.1 * length;
                assert!(bytes <= allowed, "{length} bytes took {bytes} of the heap");
                flawless += u64::from(verdict);
                progress.fetch_add(1, Relaxed);
            }
            sender.send(flawless)
        });

        let fault = loop {
            let before = done.load(Relaxed);
            match outcome.recv_timeout(PATIENCE) {
                Ok(flawless) => return (done.load(Relaxed), flawless),
                Err(RecvTimeoutError::Disconnected) => break "failed",
                Err(_) if done.load(Relaxed) == before => break "hangs, or wants all memory",
                Err(_) => {}
            }
        };
        let seed = first + done.load(Relaxed);
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}-{seed}", self.name));
        fs::write(&path, self.input(seed)).unwrap();
        panic!("seed {seed} {fault}: its input is {}", path.display());
    }
}
