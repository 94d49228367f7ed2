// SPDX-License-Identifier: GPL-2.0

//! A CPU's ring of packets, as its ticks see it.

use crate::capture::packer::{Slot, Slots};
use crate::sys::ring::{Consumer, Producer};
use crate::wire::packet;

/// Calls for the reader before it is full, or else makes room by itself.
pub(super) struct Packets {
    ring: Producer<Slot>,
    /// The other end, if no reader has it.
    overwriter: Option<Consumer<Slot>>,
    /// The reader is to be woken, once an interrupt has the work left for that.
    pub(super) needs_reader: bool,
}

impl Packets {
    pub(super) fn new(ring: Producer<Slot>, overwriter: Option<Consumer<Slot>>) -> Self {
        Self {
            ring,
            overwriter,
            needs_reader: false,
        }
    }

    /// How many published packets a ring that overwrites has kept.
    pub(super) fn kept(&self) -> usize {
        self.overwriter.as_ref().map_or(0, Consumer::unread)
    }

    /// The one of those that so many newer ones follow.
    pub(super) fn newest_but(&mut self, newer: usize) -> Option<&[u8]> {
        packet::trim(self.overwriter.as_mut()?.newest_but(newer)?)
    }
}

impl Slots for Packets {
    #[inline(always)]
    fn current(&mut self) -> &mut Slot {
        self.ring.current()
    }

    fn free(&self) -> usize {
        self.ring.free().wrapping_add(self.kept())
    }

    fn publish(&mut self) {
        if let Some(overwriter) = self.overwriter.as_mut().filter(|_| self.ring.free() == 0) {
            overwriter.release();
        }
        self.ring.publish();
        if self.overwriter.is_none() && self.ring.is_filling() {
            self.needs_reader = true;
        }
    }
}

impl Slots for Producer<Slot> {
    fn current(&mut self) -> &mut Slot {
        self.current()
    }

    fn free(&self) -> usize {
        self.free()
    }

    fn publish(&mut self) {
        self.publish();
    }
}
