// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counts as a recording has them: a row for each arc of each thread, whatever its call sites.

use core::sync::atomic::Ordering::Relaxed;

use super::procfs::Name;
use crate::buffer::Buffer;
use crate::thread::Thread;
use crate::wire::calls::{Arc, Clock, NO_CALLER};

/// A thread, apart from its arcs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Heading {
    pub(crate) tid: i32,
    pub(crate) name: Name,
    pub(crate) clock: Clock,
}

/// The counts of some threads.
pub(crate) struct Rows {
    pub(crate) headings: Buffer<Heading>,
    pub(crate) arcs: Buffer<Arc>,
}

impl Rows {
    pub(crate) const fn new() -> Self {
        Self {
            headings: Buffer::new(),
            arcs: Buffer::new(),
        }
    }

    /// Adds a thread's counts to those with its heading's number: all, or for want of memory none.
    pub(crate) fn add(&mut self, heading: Heading, thread: &Thread) -> Option<()> {
        let length = self.arcs.len();
        let added = self.add_arcs(heading.clock.thread, thread);
        let added = added.and_then(|()| self.add_heading(heading));
        if added.is_none() {
            self.arcs.truncate(length);
        }
        added
    }

    /// Leaves one row for each arc, in order.
    pub(crate) fn merge(&mut self) {
        let key = |arc: &Arc| (arc.thread, arc.caller, arc.callee, arc.site);
        self.arcs.sort_unstable_by_key(key);
        let mut length = 0;
        for index in 0..self.arcs.len() {
            let arc = self.arcs[index];
            match self.arcs[..length].last_mut() {
                Some(last) if key(last) == key(&arc) => {
                    last.calls += arc.calls;
                    last.own += arc.own;
                    last.total += arc.total;
                }
                _ => {
                    self.arcs[length] = arc;
                    length += 1;
                }
            }
        }
        self.arcs.truncate(length);
    }

    fn add_heading(&mut self, heading: Heading) -> Option<()> {
        match self.headings.last_mut() {
            Some(last) if last.clock.thread == heading.clock.thread => {
                last.clock.due += heading.clock.due;
                last.clock.outside += heading.clock.outside;
                Some(())
            }
            _ => self.headings.push(heading),
        }
    }

    fn add_arcs(&mut self, number: u64, thread: &Thread) -> Option<()> {
        for edge in thread.edges.iter() {
            let (caller, Some(callee)) = (edge.caller.get(), edge.callee.get()) else {
                continue;
            };
            let is_doubtful = caller.is_some_and(|caller| caller.was_abandoned.load(Relaxed) != 0);
            let arc = Arc {
                thread: number,
                caller: caller.map_or(NO_CALLER, |caller| caller.address),
                callee: callee.address,
                site: if is_doubtful { edge.site } else { 0 },
                calls: edge.calls.load(Relaxed),
                own: edge.own.load(Relaxed),
                total: edge.total.load(Relaxed),
            };
            if [arc.calls, arc.own, arc.total] != [0; 3] {
                self.arcs.push(arc)?;
            }
        }
        Some(())
    }
}
