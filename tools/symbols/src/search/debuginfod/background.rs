// SPDX-License-Identifier: MIT OR Apache-2.0

//! Runs downloads on their own threads, for callers that cannot wait for a slow server.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::Outcome;
use crate::search::cache::Kind;
use crate::{Missing, lock};

/// Callers wait only at the start of a period, so that many slow files cost no more than one.
const WAIT_PERIOD: Duration = Duration::from_secs(60);
/// How long a failure is returned before the file is requested again.
const FAILURE_LIFETIME: Duration = Duration::from_secs(60);
/// How long an unused file is kept, which matters if the cache cannot be written.
const FILE_LIFETIME: Duration = Duration::from_secs(600);
/// Further downloads are queued.
const MAX_RUNNING_DOWNLOADS: usize = 8;

/// A build ID and the kind of file.
type Key = (Vec<u8>, Kind);
type Job = Box<dyn FnOnce() -> Outcome + Send>;

pub(super) struct Background {
    wait_limit: Duration,
    state: Mutex<State>,
    download_finished: Condvar,
}

#[derive(Default)]
struct State {
    downloads: HashMap<Key, Download>,
    queue: VecDeque<(Key, Job)>,
    thread_count: usize,
    period_start: Option<Instant>,
    late_file_count: u64,
}

enum Download {
    /// `is_late` is set once a caller has stopped waiting for it.
    Pending {
        is_late: bool,
    },
    Finished {
        outcome: Outcome,
        expiry: Instant,
    },
}

impl Download {
    fn has_expired(&self, now: Instant) -> bool {
        matches!(self, Self::Finished { expiry, .. } if *expiry < now)
    }
}

impl Background {
    pub(super) fn new(wait_limit: Duration) -> Self {
        Self {
            wait_limit,
            state: Mutex::default(),
            download_finished: Condvar::new(),
        }
    }

    pub(super) fn get_late_file_count(&self) -> u64 {
        lock(&self.state).late_file_count
    }

    /// Returns the outcome for `key`, and starts `download` if none is known or pending.
    /// The outcome is [`Missing::NotFound`] if the download is still pending at the wait limit.
    pub(super) fn run(
        self: &Arc<Self>,
        key: Key,
        download: impl FnOnce() -> Outcome + Send + 'static,
    ) -> Outcome {
        let (mut state, now) = (lock(&self.state), Instant::now());
        if state
            .downloads
            .get(&key)
            .is_none_or(|it| it.has_expired(now))
        {
            if state.period_start.is_none_or(|it| now - it > WAIT_PERIOD) {
                state.period_start = Some(now);
                state.downloads.retain(|_, it| !it.has_expired(now));
            }
            self.enqueue(&mut state, key.clone(), Box::new(download));
        }

        let waited = state.period_start.map_or(Duration::ZERO, |it| now - it);
        let timeout = self.wait_limit.saturating_sub(waited);
        let is_pending =
            |state: &mut State| matches!(state.downloads.get(&key), Some(Download::Pending { .. }));
        let (mut state, _) = (self.download_finished)
            .wait_timeout_while(state, timeout, is_pending)
            .unwrap_or_else(PoisonError::into_inner);
        match state.downloads.get_mut(&key) {
            Some(Download::Finished { outcome, expiry }) => {
                if outcome.is_ok() {
                    *expiry = now + FILE_LIFETIME;
                }
                return outcome.clone();
            }
            Some(Download::Pending { is_late }) => *is_late = true,
            None => {}
        }
        Err(Missing::NotFound)
    }

    fn enqueue(self: &Arc<Self>, state: &mut State, key: Key, job: Job) {
        let pending = Download::Pending { is_late: false };
        state.downloads.insert(key.clone(), pending);
        state.queue.push_back((key, job));
        if state.thread_count < MAX_RUNNING_DOWNLOADS {
            let background = self.clone();
            // If no thread can be started, the job waits for the next one that can.
            let spawned = thread::Builder::new().spawn(move || background.drain_queue());
            state.thread_count += usize::from(spawned.is_ok());
        }
    }

    fn drain_queue(&self) {
        let mut state = lock(&self.state);
        while let Some((key, job)) = state.queue.pop_front() {
            drop(state);
            let outcome = job();
            let has_file = outcome.is_ok();
            let lifetime = if has_file {
                FILE_LIFETIME
            } else {
                FAILURE_LIFETIME
            };
            let expiry = Instant::now() + lifetime;
            state = lock(&self.state);
            let previous = state
                .downloads
                .insert(key, Download::Finished { outcome, expiry });
            if has_file && matches!(previous, Some(Download::Pending { is_late: true })) {
                state.late_file_count += 1;
            }
            self.download_finished.notify_all();
        }
        state.thread_count -= 1;
    }
}
