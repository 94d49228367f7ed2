// SPDX-License-Identifier: MIT OR Apache-2.0

//! Empties the spool into the server, and holds back while the server cannot take more.

use std::time::Duration;
use std::{fs, io, thread};

use super::backoff::{Backoff, FIRST_PAUSE};
use super::folder::Folder;
use super::ledger::Ledger;
use super::server::{Failure, Server};

/// The longest that a server can ask to be left alone.
const LONGEST_REQUEST: Duration = Duration::from_secs(300);
/// How long a collector that is stopping goes on pushing. The rest waits for its next run.
const GRACE: Duration = Duration::from_secs(5);

/// Pyroscope answers a push when it flushes its segment, every 500 ms. The rest is for the
/// network and the object store, and for draining a backlog.
const ASSUMED_LATENCY: Duration = Duration::from_secs(2);
/// What a small fleet may use to drain a backlog, at one thread for each board.
const BASE_THREAD_COUNT: usize = 16;
pub(super) const MAX_THREAD_COUNT: usize = 512;

/// Returns how many concurrent pushes keep up with a profile from each board in each `interval`.
///
/// Each request has one profile. Pyroscope stores the valid part of a batch and reports one error
/// for the rest, so a retry of the batch would duplicate that part.
pub(super) fn choose_thread_count(board_count: usize, interval: Duration) -> usize {
    let in_flight = board_count as f64 * ASSUMED_LATENCY.div_duration_f64(interval);
    (in_flight.ceil() as usize).clamp(board_count.min(BASE_THREAD_COUNT), MAX_THREAD_COUNT)
}

/// Works until the spool is closed.
pub(super) fn run(server: &Server, spool: &Folder, ledger: &Ledger) {
    let mut backoff = Backoff::new();
    while let Some(entry) = spool.lend(GRACE) {
        let path = spool.path_of(&entry);
        let unreadable = |error: io::Error| {
            let reason = format!("cannot read {}: {error}", path.display());
            match error.kind() {
                io::ErrorKind::NotFound => Failure::Refused(reason),
                _ => Failure::Delayed {
                    reason,
                    retry_after: Duration::ZERO,
                    may_be_stored: false,
                },
            }
        };
        let outcome = fs::read(&path)
            .map_err(unreadable)
            .and_then(|body| server.push(&body));
        let board = entry.1.to_string_lossy().into_owned();
        spool.settle(entry, !matches!(outcome, Err(Failure::Delayed { .. })));
        match outcome {
            Ok(()) => {
                ledger.pushed();
                backoff = Backoff::new();
            }
            Err(Failure::Refused(reason)) => ledger.dropped(1, format!("{board}: {reason}")),
            Err(Failure::Delayed {
                reason,
                retry_after,
                may_be_stored,
            }) => {
                if may_be_stored {
                    ledger.count_possible_duplicate();
                }
                ledger.delayed(&reason);
                if spool.wait_for_close(backoff.pause().max(retry_after.min(LONGEST_REQUEST))) {
                    thread::sleep(retry_after.clamp(FIRST_PAUSE, GRACE));
                }
            }
        }
    }
}
