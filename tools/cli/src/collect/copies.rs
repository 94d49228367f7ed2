// SPDX-License-Identifier: MIT OR Apache-2.0

//! Remembers the boards' files that have no build ID, which the cache on disk cannot take.
//!
//! A board would otherwise send each of them again after every session.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use rprof_analysis::pack::Needs;
use rprof_link::client::Client;
use rprof_symbols::Process;

use crate::routes::files::Files;

/// Past either of these, all are forgotten.
const MAX_BYTES: usize = 256 << 20;
const MAX_PLACES: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Copies(Mutex<State>);

#[derive(Default)]
struct State {
    /// By board and id, which stands for one version of one inode in any session.
    places: HashMap<(String, u64), Arc<[u8]>>,
    /// Boards mostly have the same files.
    distinct: HashSet<Arc<[u8]>>,
    bytes: usize,
}

/// One board's files, of which it is asked only for those that are not remembered.
pub(super) struct Remembering<'a> {
    pub(super) copies: &'a Copies,
    pub(super) board: &'a str,
    pub(super) client: Client,
    pub(super) needs: &'a Needs,
}

impl Copies {
    fn keep(&self, place: (String, u64), contents: &[u8]) {
        let mut state = self.lock();
        let known = state.distinct.get(contents).cloned();
        let more = if known.is_some() { 0 } else { contents.len() };
        if state.bytes + more > MAX_BYTES || state.places.len() >= MAX_PLACES {
            *state = State::default();
        }
        let contents = known.unwrap_or_else(|| contents.into());
        if state.distinct.insert(contents.clone()) {
            state.bytes += contents.len();
        }
        state.places.insert(place, contents);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics with the lock")
    }
}

impl Files for Remembering<'_> {
    fn code(&self, id: u64, limit: u64) -> Result<Vec<u8>> {
        let place = (self.board.into(), id);
        if let Some(contents) = self.copies.lock().places.get(&place) {
            return Ok(contents.to_vec());
        }
        let contents = self.client.code(id, limit)?;
        let mut files = self.needs.files.iter();
        if files.any(|(other, identity)| *other == id && identity.build_id.is_empty()) {
            self.copies.keep(place, &contents);
        }
        Ok(contents)
    }

    fn jit_map(&self, process: &Process, limit: u64) -> Result<Vec<u8>> {
        self.client.jit_map(process, limit)
    }
}
