// SPDX-License-Identifier: MIT OR Apache-2.0

//! Squares what one CPU says that it recorded of one event with the samples that arrived.

use rprof_wire::books::Books;

/// Counts of samples are by their weights.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ledger {
    /// The board's latest books.
    board: Books,
    /// The part of them from before the profile's time.
    earlier: Books,
    arrived: u64,
    /// How many had arrived when the books did.
    booked: u64,
    kept: u64,
    /// The ticks that have been reported as missed since the latest books.
    pending_missed: u64,
}

impl Ledger {
    /// Takes in a sample, which the filter has `kept` or not.
    #[inline]
    pub(crate) fn sample(&mut self, weight: u64, kept: bool) {
        self.arrived += weight;
        self.kept += if kept { weight } else { 0 };
    }

    /// Takes in a report of `count` missed ticks, which the next books will include.
    pub(crate) fn add_missed(&mut self, count: u64) {
        self.pending_missed = self.pending_missed.saturating_add(count);
    }

    /// Returns the samples that arrived, but that the filter left out.
    pub(crate) fn count_excluded(&self) -> u64 {
        self.arrived - self.kept
    }

    /// Returns what has arrived since the latest books.
    fn get_pending_stats(&self) -> Books {
        let mut stats = recorded(self.arrived - self.booked);
        stats.missed = self.pending_missed;
        stats.due = stats.due.saturating_add(self.pending_missed);
        stats
    }

    /// Takes in a sample from before the profile's time.
    pub(crate) fn early_sample(&mut self, weight: u64) {
        self.earlier.add(&recorded(weight));
    }

    /// Takes in the board's books.
    pub(crate) fn books(&mut self, books: Books, is_early: bool) {
        (self.board, self.booked, self.pending_missed) = (books, self.arrived, 0);
        if is_early {
            self.earlier = books;
        }
    }

    /// The ledger of the time that follows this one's.
    pub(crate) fn next(&self) -> Self {
        let mut board = self.board;
        board.add(&self.get_pending_stats());
        Self {
            board,
            earlier: board,
            ..Self::default()
        }
    }

    /// The books as [`Account`](crate::books::Account) has them, and the samples lost on the link.
    pub(crate) fn settle(&self) -> (Books, u64) {
        let mut books = self.board.since(&self.earlier);
        // The last samples have no books if their packet was open, or is malformed.
        books.add(&self.get_pending_stats());
        books.add(&recorded(self.arrived.saturating_sub(books.recorded)));
        let lost_on_link = books.recorded - self.arrived;
        books.lose(lost_on_link);
        books.recorded = self.kept;
        books.filtered = books.filtered.saturating_add(self.count_excluded());
        (books, lost_on_link)
    }
}

fn recorded(count: u64) -> Books {
    Books {
        due: count,
        recorded: count,
        ..Books::default()
    }
}
