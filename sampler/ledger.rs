// SPDX-License-Identifier: GPL-2.0

//! A copy of every CPU's books, which outlasts their session.

use kernel::prelude::*;

use crate::wire::books::Books;

/// The latest session, as of when it was last asked about.
#[derive(Default)]
pub(crate) struct Ledger {
    pub(super) session: u32,
    pub(super) owner: u32,
    pub(super) rate: u32,
    pub(super) cpus: KVVec<(u32, Books)>,
}

impl Ledger {
    /// Each CPU's number and books.
    pub(crate) fn cpus(&self) -> &[(u32, Books)] {
        &self.cpus
    }

    /// All CPUs together.
    pub(crate) fn total(&self) -> Books {
        let mut total = Books::default();
        self.cpus.iter().for_each(|(_, books)| total.add(books));
        total
    }
}
