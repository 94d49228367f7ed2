// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Remembers the call chains of a group as one tree, so that only new frames are sent.
//!
//! A node is found by a 64-bit hash of its whole path, so a chain that has been seen costs one
//! look-up however deep it is. A node that loses its place in the table is only sent again.

use super::work::{Postponed, WorkMeter, cost};
use super::{mix, place, unmix};
use crate::platform::{AllocError, Array, array};
use crate::wire::bytes::Writer;
use crate::wire::stack::{self, chain_flag};

/// So many new frames are written however little work remains.
const MIN_NEW_FRAMES: usize = 16;
/// Beyond that many, the search for a known node looks only at every so many frames.
const SEARCH_STRIDE: usize = 8;

#[derive(Clone, Copy, Default)]
struct Node {
    path: u64,
    number: u32,
}

/// The encoder of chains.
pub struct Tree {
    nodes: Array<Node, 4096>,
    /// Starts every path, and differs from group to group, so that none need clear the table.
    seed: u64,
    newest: u32,
}

impl Tree {
    /// An empty tree.
    pub fn new() -> Result<Self, AllocError> {
        Ok(Self {
            nodes: array(Node::default())?,
            seed: 1,
            newest: 0,
        })
    }

    /// Starts a new group.
    pub fn clear(&mut self) {
        (self.seed, self.newest) = (mix(self.seed, 1), 0);
    }

    /// Writes the chain of `frames`, innermost first.
    ///
    /// `accept` sees each frame that is new among the chains of the same `owner`. The chain is
    /// truncated before the innermost one that it rejects or postpones. If `work` does not suffice
    /// for all new frames, the outermost are written, so that later samples find them known.
    #[inline(always)]
    pub fn write(
        &mut self,
        out: &mut Writer<'_>,
        owner: u64,
        (frames, flags): (&[u64], u64),
        work: &WorkMeter,
        accept: impl FnMut(u64) -> Result<bool, Postponed>,
    ) {
        let root = mix(self.seed, owner);
        let path = path(root, frames);
        match self.find(path) {
            Some(number) => stack::write_chain(out, flags, number, 0, &[]),
            None => out.lend(|out| self.grow(out, (root, path), (frames, flags), work, accept)),
        }
    }

    #[inline(always)]
    fn find(&mut self, path: u64) -> Option<u32> {
        let node = place(&mut self.nodes, path);
        (node.path == path).then_some(node.number)
    }

    /// Goes outwards from the path `hash` of `frames` to a node that is known, or to the root.
    /// Returns how many frames lie before it, its hash and its number.
    #[inline(always)]
    fn find_known_node(&mut self, mut hash: u64, frames: &[u64]) -> (usize, u64, u32) {
        let mut rest = frames;
        loop {
            let count = frames.len().wrapping_sub(rest.len());
            match (self.find(hash), rest) {
                (_, []) => return (count, hash, 0),
                (Some(number), _) => return (count, hash, number),
                (None, [frame, outer @ ..]) => match rest.split_first_chunk::<SEARCH_STRIDE>() {
                    Some((stride, outer)) if count >= MIN_NEW_FRAMES => {
                        (hash, rest) = (stride.iter().copied().fold(hash, unmix), outer);
                    }
                    _ => (hash, rest) = (unmix(hash, *frame), outer),
                },
            }
        }
    }

    /// Writes the frames that lead from a known node, and adds them.
    #[inline(never)]
    fn grow(
        &mut self,
        out: &mut Writer<'_>,
        (root, mut full_hash): (u64, u64),
        (mut frames, mut flags): (&[u64], u64),
        work: &WorkMeter,
        mut accept: impl FnMut(u64) -> Result<bool, Postponed>,
    ) {
        // Most chains that have a frame which is not code have it last.
        if let [inner @ .., outermost] = frames {
            if inner.len() > MIN_NEW_FRAMES && accept(*outermost) == Ok(false) {
                (frames, flags, full_hash) = (inner, flags | chain_flag::CUT, path(root, inner));
                work.charge_each(inner.len(), cost::FRAME_HASH);
            }
        }
        let (window, mut hash, number) = loop {
            let (count, hash, number) = self.find_known_node(full_hash, frames);
            work.charge_each(count, cost::FRAME_HASH);
            let limit = work.count_affordable(cost::NEW_FRAME).max(MIN_NEW_FRAMES);
            let window = count.saturating_sub(limit)..count;
            let new = frames.get(window.clone()).unwrap_or_default();
            let outcomes = window.clone().zip(new.iter().map(|&frame| {
                work.charge(cost::NEW_FRAME / 2);
                accept(frame)
            }));
            let Some((mut index, outcome)) = { outcomes }.find(|it| it.1 != Ok(true)) else {
                // Look-ups may have used the work that was to write the frames.
                let limit = work
                    .count_affordable(cost::NEW_FRAME / 2)
                    .max(MIN_NEW_FRAMES);
                break (
                    window.start.max(count.saturating_sub(limit))..count,
                    hash,
                    number,
                );
            };
            flags |= chain_flag::CUT;
            let rehashed_count = work
                .count_affordable(2 * cost::FRAME_HASH)
                .max(MIN_NEW_FRAMES);
            if outcome.is_err() || index > rehashed_count {
                (index, flags) = (index.min(MIN_NEW_FRAMES), flags | chain_flag::PARTIAL);
            }
            frames = frames.get(..index).unwrap_or_default();
            full_hash = path(root, frames);
            work.charge_each(index, cost::FRAME_HASH);
        };
        work.charge_each(window.len(), cost::NEW_FRAME / 2);
        if window.start > 0 {
            flags |= chain_flag::OUTER_ONLY;
        }
        let parent = frames.get(window.end).copied().unwrap_or(0);
        let new = frames.get(window).unwrap_or_default();
        stack::write_chain(out, flags, number, parent, new);
        for &frame in new.iter().rev() {
            (hash, self.newest) = (mix(hash, frame), self.newest.wrapping_add(1));
            *place(&mut self.nodes, hash) = Node {
                path: hash,
                number: self.newest,
            };
        }
    }
}

/// The hash of `frames`, outermost first, stirred into `root`.
#[inline(always)]
pub(super) fn path(root: u64, frames: &[u64]) -> u64 {
    let (mut hash, mut rest) = (root, frames);
    // By fours, since the kernel's build unrolls no loops.
    while let Some((inner, outermost)) = rest.split_last_chunk::<4>() {
        (hash, rest) = (outermost.iter().copied().rfold(hash, mix), inner);
    }
    rest.iter().copied().rfold(hash, mix)
}
