// SPDX-License-Identifier: MIT OR Apache-2.0

//! Chooses the samples that go into a profile.

use std::ops::Range;

use rprof_wire::cpus::Cpus;
use rprof_wire::sample::{Head, Mode};

use crate::catalog::Catalog;
use crate::profile::Thread;
use crate::tally::nobody;
use crate::{Error, text};

/// A sample is kept if it meets every condition. An empty list is no condition.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Processes, each by its id or its name.
    pub processes: Vec<String>,
    /// Threads, each by its id or its name.
    pub threads: Vec<String>,
    /// CPUs.
    pub cpus: Cpus,
    /// Modes.
    pub modes: Vec<Mode>,
    /// Nanoseconds since the start of the sample's session.
    pub time: Option<Range<u64>>,
}

/// The kernel keeps this many bytes of a thread's name.
const NAME_LENGTH: usize = 15;

/// The names of the threads that no metadata record describes.
const PSEUDO_THREADS: [&str; 3] = ["[idle]", "[softirq]", "[unknown]"];

/// Whether `pattern` is the `id` or the `name` of a process or thread.
fn matches_pattern(pattern: &str, id: u32, name: &str) -> bool {
    let pattern = pattern.trim();
    pattern == name
        || pattern.parse() == Ok(id)
        || (name.len() == NAME_LENGTH && pattern.starts_with(name))
}

impl Filter {
    pub(crate) fn keeps_thread(&self, thread: &Thread) -> bool {
        let among = |wanted: &[String], id: u32, name: &str| {
            wanted.is_empty() || wanted.iter().any(|word| matches_pattern(word, id, name))
        };
        among(&self.processes, thread.process.pid, &thread.process.name)
            && among(&self.threads, thread.tid, &thread.name)
    }

    /// Returns a warning for the `processes`, and one for the `threads`, that no catalog has. Fails
    /// if that is true of a whole list.
    pub(crate) fn check_names<'a>(
        &self,
        catalogs: impl Iterator<Item = &'a Catalog>,
    ) -> Result<Vec<String>, Error> {
        let mut missing_processes = self.processes.clone();
        let mut missing_threads = self.threads.clone();
        let mut remove_matches = |thread: &Thread| {
            let process = &thread.process;
            missing_processes.retain(|it| !matches_pattern(it, process.pid, &process.name));
            missing_threads.retain(|it| !matches_pattern(it, thread.tid, &thread.name));
        };
        for catalog in catalogs {
            for task in catalog.tasks.values() {
                remove_matches(&catalog.resolve_thread(task));
            }
        }
        for name in PSEUDO_THREADS {
            remove_matches(&nobody(name));
        }

        let mut warnings = Vec::new();
        for (kind, requested, missing) in [
            ("process", &self.processes, missing_processes),
            ("thread", &self.threads, missing_threads),
        ] {
            if missing.is_empty() {
                continue;
            }
            let names = missing.iter().map(|name| format!("'{}'", name.trim()));
            let names = text(Vec::from_iter(names).join(" or ").as_bytes());
            let error = Error::NoFilterMatch { kind, names };
            if missing.len() == requested.len() {
                return Err(error);
            }
            warnings.push(error.to_string());
        }
        Ok(warnings)
    }

    /// Whether it tells one tick of a thread from another.
    pub(crate) fn chooses_ticks(&self) -> bool {
        self.cpus != Cpus::default() || !self.modes.is_empty() || self.time.is_some()
    }

    #[inline]
    pub(crate) fn keeps_tick(&self, head: &Head) -> bool {
        (self.modes.is_empty() || self.modes.contains(&head.mode)) && self.keeps_time(head.time)
    }

    #[inline]
    pub(crate) fn keeps_time(&self, time: u64) -> bool {
        self.time.as_ref().is_none_or(|range| range.contains(&time))
    }

    /// Returns how much of a session's `duration` is in the time range.
    pub(crate) fn clip_duration(&self, duration: u64) -> u64 {
        let range = self.time.clone().unwrap_or(0..u64::MAX);
        duration.min(range.end).saturating_sub(range.start)
    }
}
