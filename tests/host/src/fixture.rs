// SPDX-License-Identifier: MIT OR Apache-2.0

//! Boards that the tests of one binary share: each boots on first use, once per architecture.

pub(crate) mod exit;

use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::{fs, panic, thread};

use crate::live::LiveBoard;
use crate::{ARCHES, Board};

fn get_arch_index(arch: &str) -> usize {
    let index = ARCHES.iter().position(|&known| known == arch);
    index.unwrap_or_else(|| panic!("unknown architecture {arch}"))
}

/// The files that one boot of each architecture leaves. They are removed when the process exits.
pub struct SharedRecordings {
    record: fn(&'static str) -> Board,
    /// `None` if `record` panicked.
    boards: [OnceLock<Option<Board>>; ARCHES.len()],
}

impl SharedRecordings {
    /// `record` takes an architecture, and runs a guest to its end.
    pub const fn new(record: fn(&'static str) -> Board) -> Self {
        Self {
            record,
            boards: [const { OnceLock::new() }; ARCHES.len()],
        }
    }

    /// Returns the board for `arch`. If its boot fails, so does every test that uses it.
    #[track_caller]
    pub fn get(&self, arch: &'static str) -> &Board {
        let board = self.boards[get_arch_index(arch)].get_or_init(|| {
            let board = panic::catch_unwind(|| (self.record)(arch)).ok()?;
            let directory = board.path("");
            exit::register_handler(move || fs::remove_dir_all(directory).unwrap());
            Some(board)
        });
        let board = board.as_ref();
        board.expect("the shared boot failed; the output of the test that started it has the cause")
    }
}

/// A live board of each architecture, which one test uses at a time.
///
/// The boards are shut down when the process exits, and a kernel warning then aborts it.
pub struct SharedBoard {
    boot: fn(&'static str) -> LiveBoard,
    slots: [Mutex<Option<LiveBoard>>; ARCHES.len()],
    exit_handler: Once,
}

impl SharedBoard {
    /// `boot` takes an architecture. The processes that it starts run during every test.
    pub const fn new(boot: fn(&'static str) -> LiveBoard) -> Self {
        Self {
            boot,
            slots: [const { Mutex::new(None) }; ARCHES.len()],
            exit_handler: Once::new(),
        }
    }

    /// Waits for exclusive use of the board for `arch`, and boots it if it is not running.
    pub fn lock(&'static self, arch: &'static str) -> BoardGuard {
        self.exit_handler
            .call_once(|| exit::register_handler(|| self.shut_down()));
        let mut slot = self.lock_slot(arch);
        if slot.is_none() {
            let board = (self.boot)(arch);
            board.sh("rm -f /tmp/started");
            *slot = Some(board);
        }
        BoardGuard(slot)
    }

    fn lock_slot(&self, arch: &str) -> MutexGuard<'_, Option<LiveBoard>> {
        // A test that panics leaves the slot empty, which is a valid state.
        let slot = self.slots[get_arch_index(arch)].lock();
        slot.unwrap_or_else(PoisonError::into_inner)
    }

    fn shut_down(&self) {
        let boards = ARCHES.map(|arch| self.lock_slot(arch).take());
        boards.into_iter().flatten().for_each(LiveBoard::shut_down);
    }
}

/// One test's use of a [`SharedBoard`]. The test must leave the module loaded and the agent running.
///
/// Dropping it kills the processes that the test started and removes its recordings. After a
/// failure it discards the board instead, so that the next test boots a new one.
pub struct BoardGuard(MutexGuard<'static, Option<LiveBoard>>);

impl BoardGuard {
    /// Shuts the board down, for a test that leaves it unusable.
    pub fn shut_down(mut self) {
        self.0.take().expect("the board is running").shut_down();
    }
}

impl Deref for BoardGuard {
    type Target = LiveBoard;

    fn deref(&self) -> &LiveBoard {
        self.0.as_ref().expect("the board is running")
    }
}

impl Drop for BoardGuard {
    fn drop(&mut self) {
        if let Some(board) = self.0.take()
            && !thread::panicking()
        {
            board.reset();
            *self.0 = Some(board);
        }
    }
}
