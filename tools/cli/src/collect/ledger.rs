// SPDX-License-Identifier: MIT OR Apache-2.0

//! Accounts for every session and profile, and tells the log without flooding it.

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rprof_record::describe_books;
use rprof_views::counted;
use rprof_wire::books::Books;

use super::boards::Board;
use super::folder::Folder;
use crate::reading::warn;

/// A trouble that goes on is mentioned this often.
const REMINDER: Duration = Duration::from_secs(60);
const MAX_WARNINGS: usize = 1000;

#[derive(Default)]
pub(super) struct Ledger(Mutex<State>);

#[derive(Default)]
struct State {
    books: Books,
    sessions: u64,
    boards: HashSet<String>,
    pushed: u64,
    dropped: u64,
    possible_duplicates: u64,
    warnings: HashSet<String>,
    last_drop: Reminder,
    last_delay: Reminder,
    is_delayed: bool,
}

/// When something was last mentioned.
#[derive(Default)]
struct Reminder(Option<Instant>);

impl Reminder {
    fn is_due(&mut self) -> bool {
        let is_due = self.0.is_none_or(|last| last.elapsed() > REMINDER);
        self.0 = is_due.then(Instant::now).or(self.0);
        is_due
    }
}

impl Ledger {
    pub(super) fn sampled(&self, board: &Board, books: &Books) {
        let mut state = self.lock();
        state.books.add(books);
        state.sessions += 1;
        state.boards.insert(board.name.clone());
    }

    /// Boards that run the same files have the same warnings, session after session.
    pub(super) fn warn_once(&self, board: &str, warning: &str) {
        let warnings = &mut self.lock().warnings;
        if warnings.len() < MAX_WARNINGS && warnings.insert(warning.into()) {
            warn(&format!("{board}: {warning}"));
        }
    }

    pub(super) fn pushed(&self) {
        let mut state = self.lock();
        state.pushed += 1;
        if std::mem::take(&mut state.is_delayed) {
            warn("the server takes profiles again");
        }
    }

    /// Counts a push that is retried, in this run or the next, though the server may have stored it.
    pub(super) fn count_possible_duplicate(&self) {
        self.lock().possible_duplicates += 1;
    }

    pub(super) fn delayed(&self, reason: &str) {
        let mut state = self.lock();
        if state.last_delay.is_due() {
            state.is_delayed = true;
            warn(&format!("profiles wait in the spool: {reason}"));
        }
    }

    pub(super) fn dropped(&self, profiles: u64, reason: String) {
        let mut state = self.lock();
        state.dropped += profiles;
        if state.last_drop.is_due() {
            let so_far = counted(state.dropped, "profile");
            warn(&format!("{so_far} dropped so far: {reason}"));
        }
    }

    /// Sums up the run. It has failed if a board gave nothing, or a profile did not arrive.
    pub(super) fn conclude(&self, boards: &[Board], spool: Option<&Folder>) -> ExitCode {
        let state = self.lock();
        let names = boards.iter().map(|board| &*board.name);
        let silent: Vec<_> = names.filter(|name| !state.boards.contains(*name)).collect();
        if !silent.is_empty() {
            warn(&format!("nothing came from {}", silent.join(", ")));
        }
        warn(&format!(
            "{} from {}: {}",
            counted(state.sessions, "session"),
            counted(state.boards.len() as u64, "board"),
            describe_books(&state.books)
        ));
        let (waiting, dropped) = (spool.map_or(0, Folder::count), state.dropped);
        if spool.is_some() {
            let pushed = counted(state.pushed, "profile");
            warn(&format!(
                "{pushed} pushed, {waiting} left in the spool, {dropped} dropped"
            ));
            if state.possible_duplicates > 0 {
                warn(&format!(
                    "retries may duplicate up to {}: the server received the push, \
                     then failed or did not answer",
                    counted(state.possible_duplicates, "profile")
                ));
            }
        } else if dropped > 0 {
            warn(&format!("{} dropped", counted(dropped, "recording")));
        }
        ExitCode::from(u8::from(!silent.is_empty() || waiting + dropped > 0))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics with the lock")
    }
}
