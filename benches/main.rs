// SPDX-License-Identifier: MIT OR Apache-2.0

//! Measures rprof beside its peers. `Documentation/performance.md` explains the method.
//!
//! Arguments choose the benchmarks whose titles contain all of them.

mod calls;
mod cost;
mod debug_information;
mod fleet;
mod footprint;
mod guest;
mod latency;
mod loads;
mod maps;
mod profilers;
mod recovery;
mod reporting;
mod top;

use std::sync::Mutex;
use std::{env, thread};

/// A measurement that prints as a table under its title.
struct Benchmark {
    title: String,
    run: Box<dyn FnOnce() -> String + Send>,
}

impl Benchmark {
    fn new(title: String, run: impl FnOnce() -> String + Send + 'static) -> Self {
        Self {
            title,
            run: Box::new(run),
        }
    }

    fn is_wanted(&self) -> bool {
        env::args().skip(1).all(|word| self.title.contains(&word))
    }

    fn print(self) {
        println!("## {}\n\n{}", self.title, (self.run)());
    }
}

fn main() {
    // These count a guest's instructions, which other work on the host does not change.
    let counted = cost::benchmarks()
        .chain(footprint::benchmarks())
        .chain(latency::benchmarks())
        .chain(maps::benchmarks())
        .filter(Benchmark::is_wanted);
    let queue = Mutex::new(counted.collect::<Vec<_>>().into_iter());
    let next = || {
        queue
            .lock()
            .expect("no thread panics with the queue")
            .next()
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(Benchmark::print));
        }
    });

    // These are timed, so each has the machine to itself.
    for timed in [
        recovery::benchmark(),
        reporting::benchmark(),
        debug_information::benchmark(),
        calls::benchmark(),
        top::benchmark(),
    ]
    .into_iter()
    .chain(fleet::benchmarks())
    {
        if timed.is_wanted() {
            timed.print();
        }
    }
}
