// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Who owns which slot of a ring with one producer and one consumer. Neither ever waits.
//!
//! ```text
//!          tail              head
//!           v                 v
//! | free | published, unread | being filled | free |
//! ```
//!
//! The slot at the head is always the producer's, so a ring of `n` slots publishes `n - 1`.

use core::sync::atomic::{AtomicUsize, Ordering};

/// Keeps the two sides' stores off each other's cache lines.
#[repr(align(64))]
struct Cursor(AtomicUsize);

/// The two ends of a ring.
pub struct Cursors {
    head: Cursor,
    tail: Cursor,
    slots: usize,
}

impl Cursors {
    /// An empty ring with this many slots.
    pub fn new(slots: usize) -> Self {
        Self {
            head: Cursor(AtomicUsize::new(0)),
            tail: Cursor(AtomicUsize::new(0)),
            slots,
        }
    }

    /// The most slots that can be published at once.
    pub fn capacity(&self) -> usize {
        self.slots.saturating_sub(1)
    }

    /// How many slots are published and not yet released. Either side may ask.
    pub fn unread(&self) -> usize {
        // Pairs with the store in `publish`: the consumer sees what the slots were filled with.
        let head = self.head.0.load(Ordering::Acquire);
        // Pairs with the store in `release`: the producer reuses only slots that have been read.
        let tail = self.tail.0.load(Ordering::Acquire);
        head.checked_sub(tail)
            .unwrap_or(head.wrapping_add(self.slots).wrapping_sub(tail))
    }

    /// Producer: hands over the slot at the head and returns the next, unless the ring is full.
    pub fn publish(&self) -> Option<usize> {
        (self.unread() < self.capacity()).then(|| self.advance(&self.head))
    }

    /// Consumer: the oldest published slot.
    pub fn oldest(&self) -> Option<usize> {
        (self.unread() > 0).then(|| self.tail.0.load(Ordering::Relaxed))
    }

    /// Consumer: the published slot that so many newer ones follow.
    pub fn newest_but(&self, newer: usize) -> Option<usize> {
        let older = self.unread().checked_sub(newer)?.checked_sub(1)?;
        self.oldest()?.wrapping_add(older).checked_rem(self.slots)
    }

    /// Consumer: hands the oldest published slot back.
    pub fn release(&self) {
        if self.unread() > 0 {
            self.advance(&self.tail);
        }
    }

    fn advance(&self, Cursor(cursor): &Cursor) -> usize {
        let next = cursor.load(Ordering::Relaxed).wrapping_add(1);
        let next = if next < self.slots { next } else { 0 };
        // Pairs with the loads in `unread`.
        cursor.store(next, Ordering::Release);
        next
    }
}
