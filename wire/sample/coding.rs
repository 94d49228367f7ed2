// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writes and reads the records in a CPU's packets.

use super::super::books::{Books, EventBooks};
use super::super::bytes::{MAX_NUMBER, Malformed, Reader, Writer, unzigzag, zigzag};
use super::{Head, Mode, Reading, Shape, Worth};

/// The first byte of each record that is not a sample. Its length and its fields follow.
pub mod kind {
    /// A first byte below this one starts a sample.
    pub const FIRST: u8 = 0x80;
    /// The thread that the packet's next samples belong to.
    pub const THREAD: u8 = 0x80;
    /// Ticks that passed while interrupts were off, and the place that turned them on.
    pub const MISSED: u8 = 0x81;
    /// More of a stack that did not fit in the packet before.
    pub const CONTINUATION: u8 = 0x82;
    /// The time and the CPU's books. It ends every sealed packet.
    pub const BOOKS: u8 = 0x83;
    /// The value of a counter.
    pub const READING: u8 = 0x84;
    /// What each of the packet's next samples stands for.
    pub const WORTH: u8 = 0x85;
    /// The part of the books that belongs to one event.
    pub const EVENT_BOOKS: u8 = 0x86;
}

/// The most bytes that a [`kind::BOOKS`] record takes.
pub const MAX_BOOKS: usize = 2 + 7 * MAX_NUMBER;
/// The most bytes that a change of thread takes with a [`kind::MISSED`] record, or with a change
/// of worth and a sample up to the first byte of its stack.
pub const MAX_HEAD: usize = 12 + 4 * MAX_NUMBER;

impl Reading {
    /// Writes a [`kind::READING`] record, which is shorter than [`MAX_HEAD`].
    pub fn write(&self, out: &mut Writer<'_>) {
        out.record(kind::READING, |out| {
            for field in [self.time, self.counter.into(), zigzag(0, self.value as u64)] {
                out.number(field);
            }
        });
    }
}

/// The last address seen in each of eight neighbourhoods, so that the next is a short step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bases([u64; 8]);

impl Bases {
    /// Chooses a base for `address`. Returns its index and the step from it.
    #[inline(always)]
    pub fn step_to(&mut self, address: u64) -> (u8, u64) {
        // Any choice decodes. This one mostly keeps a program, its libraries and the kernel apart.
        let index = ((address >> 22).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 61) as u8;
        let base = self.0.get_mut(usize::from(index));
        (
            index,
            base.map_or(0, |base| zigzag(core::mem::replace(base, address), address)),
        )
    }

    /// The address that [`Bases::step_to`] was given.
    #[inline]
    pub fn follow(&mut self, index: u8, step: u64) -> u64 {
        self.0.get_mut(usize::from(index & 7)).map_or(0, |base| {
            *base = unzigzag(*base, step);
            *base
        })
    }
}

/// What the records of one packet are relative to. Each packet starts from the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    time: u64,
    thread: u64,
    bases: Bases,
    worth: Worth,
}

/// A record in a CPU's packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// A sample.
    Sample {
        /// All but its stack.
        head: Head,
        /// What its stack holds.
        shape: Shape,
        /// The length of its stack, in bytes.
        length: usize,
        /// As much of its stack as the packet holds.
        stack: &'a [u8],
    },
    /// More of the last sample's stack.
    Continuation(&'a [u8]),
    /// Ticks that passed while interrupts were off.
    Missed {
        /// When and where they were turned on again.
        head: Head,
        /// How many.
        count: u64,
    },
    /// The value of a counter, with its time in the packet's units.
    Reading(Reading),
    /// One event's books.
    EventBooks(EventBooks),
    /// The books.
    Books {
        /// Since the session started, in the packet's units.
        time: u64,
        /// The running totals.
        books: Books,
    },
}

impl Cursor {
    #[inline(always)]
    fn switch(&mut self, out: &mut Writer<'_>, thread: u64) {
        if self.thread != thread {
            self.thread = thread;
            out.lend(|out| out.record(kind::THREAD, |out| out.number(thread)));
        }
    }

    /// What the last sample that was read stands for.
    #[inline]
    pub fn worth(&self) -> Worth {
        self.worth
    }

    /// Says what the next samples stand for, if that is news.
    #[inline]
    pub fn write_worth(&mut self, out: &mut Writer<'_>, worth: Worth) {
        if core::mem::replace(&mut self.worth, worth) != worth {
            out.record(kind::WORTH, |out| {
                out.number(worth.event.into());
                out.number(worth.weight);
            });
        }
    }

    /// Writes a sample up to its stack. Unless the shape is absent, [`write_stack`] comes next.
    #[inline(always)]
    pub fn write_head(&mut self, out: &mut Writer<'_>, head: &Head, shape: Shape) {
        self.switch(out, head.thread);
        let (base, step) = self.bases.step_to(head.pc);
        out.byte(head.mode as u8 | (base << 2) | ((shape as u8) << 5));
        out.number(head.time.wrapping_sub(self.time));
        out.number(step);
        self.time = head.time;
    }

    /// Writes a [`kind::MISSED`] record.
    pub fn write_missed(&mut self, out: &mut Writer<'_>, head: &Head, count: u64) {
        self.switch(out, head.thread);
        out.record(kind::MISSED, |out| {
            for field in [head.time, head.mode as u64, head.pc, count] {
                out.number(field);
            }
        });
    }

    /// Reads the next record, passing over kinds that are not known.
    #[inline]
    pub fn read<'a>(&mut self, records: &mut Reader<'a>) -> Result<Option<Record<'a>>, Malformed> {
        while !records.is_empty() {
            let first = records.byte()?;
            if first < kind::FIRST {
                return self.read_sample(first, records).map(Some);
            }
            let mut fields = Reader::new(records.string()?);
            match first {
                kind::THREAD => self.thread = fields.number()?,
                kind::WORTH => {
                    let (event, weight) = (fields.small()?, fields.number()?);
                    self.worth = Worth { event, weight };
                }
                kind::EVENT_BOOKS => {
                    return Ok(Some(Record::EventBooks(EventBooks::read(&mut fields)?)));
                }
                kind::CONTINUATION => return Ok(Some(Record::Continuation(fields.rest()))),
                kind::MISSED => {
                    let (time, mode) = (fields.number()?, Mode::from_bits(fields.small()?));
                    let head = Head {
                        time,
                        thread: self.thread,
                        mode,
                        pc: fields.number()?,
                    };
                    return Ok(Some(Record::Missed {
                        head,
                        count: fields.number()?,
                    }));
                }
                kind::READING => {
                    let (time, counter) = (fields.number()?, fields.small()?);
                    let value = unzigzag(0, fields.number()?) as i64;
                    return Ok(Some(Record::Reading(Reading {
                        time,
                        counter,
                        value,
                    })));
                }
                kind::BOOKS => {
                    let time = fields.number()?;
                    return Ok(Some(Record::Books {
                        time,
                        books: Books::read(&mut fields)?,
                    }));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    #[inline]
    fn read_sample<'a>(&mut self, tag: u8, from: &mut Reader<'a>) -> Result<Record<'a>, Malformed> {
        self.time = self.time.wrapping_add(from.number()?);
        let pc = self.bases.follow(tag >> 2, from.number()?);
        let head = Head {
            time: self.time,
            thread: self.thread,
            mode: Mode::from_bits(tag),
            pc,
        };
        let shape = match tag >> 5 {
            0 => {
                return Ok(Record::Sample {
                    head,
                    shape: Shape::Absent,
                    length: 0,
                    stack: &[],
                });
            }
            1 => Shape::Kernel,
            2 => Shape::Chain,
            _ => Shape::Words,
        };
        let size: usize = from.small()?;
        let length = size >> 1;
        let stack = if size & 1 == 0 {
            from.raw(length)?
        } else {
            from.string()?
        };
        Ok(Record::Sample {
            head,
            shape,
            length,
            stack,
        })
    }
}

/// The most bytes that go before a piece of stack.
pub const MAX_PIECE_PREFIX: usize = 5;

/// The most bytes in a stack for [`write_short_stack`].
pub const SHORT_STACK: usize = 32;

/// Writes the first `length` bytes of `stack`, given room for all of it: a copy of a fixed size
/// is cheaper.
#[inline(always)]
pub fn write_short_stack(out: &mut Writer<'_>, stack: &[u8; SHORT_STACK], length: usize) {
    out.byte((length << 1) as u8);
    // A known chain takes four bytes. On arm64 the longer copy is a call, since it is unaligned.
    match stack.first_chunk::<4>() {
        Some(start) if length <= start.len() => out.overshoot(*start, length),
        _ => out.overshoot(*stack, length),
    }
}

/// Writes as much of a sample's stack as fits, and returns the rest for [`write_continuation`].
#[inline(always)]
pub fn write_stack<'a>(out: &mut Writer<'_>, stack: &'a [u8]) -> &'a [u8] {
    let (piece, rest) = split_to_fit(out, stack);
    out.number(((stack.len() as u64) << 1) | u64::from(!rest.is_empty()));
    if rest.is_empty() {
        out.raw(piece);
    } else {
        out.string(piece);
    }
    rest
}

/// Starts a packet with more of a stack, and returns what still does not fit.
pub fn write_continuation<'a>(out: &mut Writer<'_>, stack: &'a [u8]) -> &'a [u8] {
    let (piece, rest) = split_to_fit(out, stack);
    out.byte(kind::CONTINUATION);
    out.string(piece);
    rest
}

#[inline(always)]
fn split_to_fit<'a>(out: &Writer<'_>, stack: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    stack
        .split_at_checked(out.room().saturating_sub(MAX_PIECE_PREFIX))
        .unwrap_or((stack, &[]))
}

/// Writes a [`kind::BOOKS`] record.
pub fn write_books(out: &mut Writer<'_>, time: u64, books: &Books) {
    out.record(kind::BOOKS, |out| {
        out.number(time);
        books.write(out);
    });
}

/// Writes a [`kind::EVENT_BOOKS`] record, which is shorter than [`MAX_HEAD`] and a short stack.
pub fn write_event_books(out: &mut Writer<'_>, books: &EventBooks) {
    out.record(kind::EVENT_BOOKS, |out| books.write(out));
}
