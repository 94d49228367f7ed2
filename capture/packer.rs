// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Fills one CPU's ring with packets, and decides where each group of them ends.

use super::PAGE;
use crate::wire::books::{Books, EventBooks};
use crate::wire::bytes::Writer;
use crate::wire::packet::{self, HEADER_SIZE, Header, flag};
use crate::wire::sample::{
    self, Cursor, Head, MAX_BOOKS, MAX_HEAD, MAX_PIECE_PREFIX, Reading, SHORT_STACK, Shape, Worth,
};

/// The size of a slot, of which a page holds three.
pub const SLOT_SIZE: usize = PAGE / 3 / 8 * 8;
/// The room for one packet.
pub type Slot = [u8; SLOT_SIZE];

/// How many packets of a group may start a sample.
pub const GROUP_PACKETS: u8 = 32;
/// With the longest stack after it, this still leaves the index within a byte.
const GROUP_INDEX_LIMIT: u8 = 128;
/// Where records end, so that the books always fit.
const RECORDS_END: usize = SLOT_SIZE - MAX_BOOKS;
/// The least stack that a packet of its own holds.
const PIECE: usize = RECORDS_END - HEADER_SIZE - MAX_PIECE_PREFIX;
/// The slot for the last packet, which must get out however full the ring is.
const RESERVED: usize = 1;
const CLOSED: usize = usize::MAX;

/// The producer's side of a ring of packets.
pub trait Slots {
    /// The slot that is being filled.
    fn current(&mut self) -> &mut Slot;
    /// How many more times [`Slots::publish`] is sure to succeed.
    fn free(&self) -> usize;
    /// Hands the current slot to the consumer.
    fn publish(&mut self);
}

/// Writes one CPU's stream.
pub struct Packer<S> {
    slots: S,
    /// Of the open packet, or else of the next one.
    header: Header,
    /// Of the open packet, or [`CLOSED`].
    length: usize,
    cursor: Cursor,
    /// How many more packets of the group may start a sample.
    group_left: u8,
    /// The time and the books that a packet sealed now would end with. The owner updates them
    /// after each tick's records, so that they balance even if a packet fills during the tick.
    pub closing: (u64, Books),
}

impl<S: Slots> Packer<S> {
    /// Starts a stream whose first packet will have `header`.
    pub fn new(slots: S, header: Header) -> Self {
        Self {
            slots,
            header,
            length: CLOSED,
            cursor: Cursor::default(),
            group_left: 0,
            closing: Default::default(),
        }
    }

    /// A time in this stream's units.
    #[inline(always)]
    pub fn units(&self, ns: u64) -> u64 {
        ns.wrapping_shr(self.header.time_shift.into())
    }

    /// Chooses units fine enough for ticks this far apart, yet coarse enough that the step from
    /// one to the next fits a byte.
    pub fn suit_units_to(&mut self, span_ns: u64) {
        self.seal(0);
        let shift = (span_ns >> 5).checked_ilog2().unwrap_or(0);
        let ns = self.closing.0.wrapping_shl(self.header.time_shift.into());
        self.header.time_shift = shift as u8;
        self.closing.0 = self.units(ns);
    }

    /// Makes room for a record, which only a full ring prevents. Must come before each one.
    #[inline(always)]
    pub fn prepare(&mut self) -> bool {
        self.length <= RECORDS_END - MAX_HEAD - SHORT_STACK || self.next_packet()
    }

    /// Names the group that the next stack belongs to. Earlier groups had other names.
    #[inline(always)]
    pub fn group(&self) -> u32 {
        self.header
            .sequence
            .wrapping_sub(self.header.group_index.into())
    }

    /// Lets no later stack refer to an earlier one.
    pub fn end_group(&mut self) {
        self.seal(0);
        self.group_left = 0;
    }

    /// Says what the next samples stand for. Needs no [`Packer::prepare`] but the sample's.
    #[inline]
    pub fn worth(&mut self, worth: Worth) {
        if self.cursor.worth() != worth {
            self.append(|cursor, out| cursor.write_worth(out, worth));
        }
    }

    /// Writes a sample that has no stack.
    #[inline(always)]
    pub fn sample(&mut self, head: &Head) {
        self.append(
            #[inline(always)]
            |cursor, out| cursor.write_head(out, head, Shape::Absent),
        );
    }

    /// Writes a sample whose stack is the first `length` bytes of `stack`. If that has fewer, or
    /// the ring has no room for them, writes the sample without.
    #[inline(always)]
    pub fn sample_with_stack(&mut self, head: &Head, shape: Shape, stack: &[u8], length: usize) {
        match stack.first_chunk() {
            Some(short) if length <= SHORT_STACK => self.append(
                #[inline(always)]
                |cursor, out| {
                    cursor.write_head(out, head, shape);
                    sample::write_short_stack(out, short, length);
                },
            ),
            _ => self.spill(head, shape, stack.get(..length)),
        }
    }

    #[inline(never)]
    fn spill(&mut self, head: &Head, shape: Shape, stack: Option<&[u8]>) {
        let fits = |stack: &&[u8]| {
            self.length.saturating_add(stack.len()) <= RECORDS_END - MAX_HEAD
                || self.slots.free() > stack.len().div_ceil(PIECE).saturating_add(RESERVED)
        };
        let Some(stack) = stack.filter(fits) else {
            self.sample(head);
            // The encoder remembers what the decoder will never see.
            return self.retire_group();
        };
        let mut rest = self.append(|cursor, out| {
            cursor.write_head(out, head, shape);
            sample::write_stack(out, stack)
        });
        if rest.is_empty() {
            return;
        }
        while !rest.is_empty() {
            self.seal(0);
            self.open();
            rest = self.append(|_, out| sample::write_continuation(out, rest));
        }
        if self.group_is_full() {
            self.retire_group();
        } else {
            self.group_left = self.group_left.wrapping_sub(1);
        }
    }

    /// Writes where `count` ticks were missed.
    pub fn missed(&mut self, head: &Head, count: u64) {
        self.append(|cursor, out| cursor.write_missed(out, head, count));
    }

    /// Writes the ids and values of counters at a `time` in its units, as far as there is room.
    pub fn readings(&mut self, time: u64, values: impl Iterator<Item = (u32, i64)>) {
        for (counter, value) in values {
            let reading = Reading {
                time,
                counter,
                value,
            };
            if self.prepare() {
                self.append(|_, out| reading.write(out));
            }
        }
    }

    /// Publishes what has been written, and the books even if nothing has.
    pub fn flush(&mut self, events: &[EventBooks]) {
        for books in events {
            if self.prepare() {
                self.append(|_, out| sample::write_event_books(out, books));
            }
        }
        if self.length != CLOSED || self.next_packet() {
            self.seal(0);
        }
    }

    /// Ends the stream.
    pub fn finish(&mut self, events: &[EventBooks]) {
        if !events.is_empty() {
            self.seal(0);
        }
        if self.length == CLOSED {
            self.open();
        }
        for books in events {
            self.append(|_, out| sample::write_event_books(out, books));
        }
        self.seal(flag::LAST);
    }

    /// The ring.
    pub fn slots(&mut self) -> &mut S {
        &mut self.slots
    }

    /// The sequence number of the packet that is not yet published.
    pub fn sequence(&self) -> u32 {
        self.header.sequence
    }

    /// Shows `look` the open packet, if there is one, with the books as they stand.
    pub fn preview(&mut self, look: impl FnOnce(&[u8])) {
        if self.length != CLOSED {
            let length = self.add_books();
            look(packet::trim(self.slots.current()).unwrap_or_default());
            packet::set_length(self.slots.current(), length);
        }
    }

    #[inline(always)]
    fn append<R>(&mut self, write: impl FnOnce(&mut Cursor, &mut Writer<'_>) -> R) -> R {
        let slot = self.slots.current();
        let (records, _) = slot.split_at_mut(RECORDS_END);
        let mut out = Writer::at(records, self.length);
        let result = write(&mut self.cursor, &mut out);
        self.length = out.position();
        packet::set_length(slot, self.length);
        result
    }

    /// Ends the group with the open packet, which must wait for the tick's books to be sealed.
    fn retire_group(&mut self) {
        (self.length, self.group_left) = (SLOT_SIZE, 0);
    }

    fn group_is_full(&self) -> bool {
        self.group_left == 0 || self.header.group_index >= GROUP_INDEX_LIMIT
    }

    #[cold]
    fn next_packet(&mut self) -> bool {
        self.seal(0);
        if self.slots.free() <= RESERVED {
            return false;
        }
        if self.group_is_full() {
            self.header.group_index = 0;
            self.group_left = if self.header.has(flag::STACKS) {
                GROUP_PACKETS
            } else {
                1
            };
        }
        self.group_left = self.group_left.wrapping_sub(1);
        self.open();
        true
    }

    fn open(&mut self) {
        self.header.open(self.slots.current());
        self.length = HEADER_SIZE;
        self.cursor = Cursor::default();
    }

    /// Ends the open packet with the books, and returns its length without them.
    fn add_books(&mut self) -> usize {
        let slot = self.slots.current();
        let before = packet::trim(slot).map_or(HEADER_SIZE, <[u8]>::len);
        let mut out = Writer::at(slot, before);
        sample::write_books(&mut out, self.closing.0, &self.closing.1);
        let length = out.position();
        packet::set_length(slot, length);
        before
    }

    fn seal(&mut self, flags: u8) {
        if self.length == CLOSED {
            return;
        }
        self.add_books();
        packet::seal(self.slots.current(), flags);
        self.slots.publish();
        self.length = CLOSED;
        self.header.sequence = self.header.sequence.wrapping_add(1);
        self.header.group_index = self.header.group_index.wrapping_add(1);
    }
}
