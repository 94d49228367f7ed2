// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Turns one CPU's packets into samples, and keeps what a lost packet spoils from spreading.

use super::stacks::{Group, Stack};
use crate::books::{Books, EventBooks};
use crate::bytes::Malformed;
use crate::packet::{Packet, flag};
use crate::sample::{Cursor, Head, Reading, Record, Shape, Worth};
use crate::stack;

/// What a CPU reported. Times are nanoseconds since the session started.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// What the next samples stand for. Until the first of these, it is [`Worth::ONE`].
    Worth(Worth),
    /// A sample.
    Sample(Head, Stack<'a>),
    /// This many ticks passed with interrupts off, until this place turned them on.
    Missed(Head, u64),
    /// The value of a counter.
    Reading(Reading),
    /// The books at this time, counting every sample so far and none that follows.
    Books(u64, Books),
    /// The same for one of the session's events.
    EventBooks(EventBooks),
}

/// A sample whose stack goes on in the next packet.
struct Unfinished {
    head: Head,
    shape: Shape,
    length: usize,
    stack: Vec<u8>,
}

/// Decodes the packets of one CPU in one session.
#[derive(Default)]
pub struct Decoder {
    /// The packet that continues the group. `None` once part of the group is missing.
    expected: Option<(u32, u8)>,
    group: Group,
    unfinished: Option<Unfinished>,
    worth: Worth,
}

impl Decoder {
    /// Decodes a packet. Packets must come in order and once each, but any may be missing.
    ///
    /// After an error the decoder goes on as if the rest of the packet had been lost.
    pub fn decode(
        &mut self,
        packet: &Packet<'_>,
        mut emit: impl FnMut(Event<'_>),
    ) -> Result<(), Malformed> {
        let header = &packet.header;
        let follows = self.expected.take() == Some((header.sequence, header.group_index));
        let whole = follows || header.group_index == 0;
        let mut unfinished = self.unfinished.take().filter(|_| follows);
        if header.group_index == 0 && header.has(flag::STACKS) {
            self.group.clear();
        }

        let unit = 1u64
            .checked_shl(header.time_shift.into())
            .ok_or(Malformed)?;
        let in_ns = |head: Head| Head {
            time: head.time.saturating_mul(unit),
            ..head
        };
        let (mut cursor, mut records) = (Cursor::default(), packet.records());
        while let Some(record) = cursor.read(&mut records)? {
            match record {
                Record::Sample {
                    head,
                    shape,
                    length,
                    stack,
                } => {
                    let head = in_ns(head);
                    if self.worth != cursor.worth() {
                        self.worth = cursor.worth();
                        emit(Event::Worth(self.worth));
                    }
                    if length > stack::MAX_SIZE {
                        return Err(Malformed);
                    } else if stack.len() < length {
                        unfinished = Some(Unfinished {
                            head,
                            shape,
                            length,
                            stack: stack.into(),
                        });
                    } else {
                        emit(Event::Sample(
                            head,
                            self.stack(packet, whole, &head, shape, stack)?,
                        ));
                    }
                }
                Record::Continuation(piece) => {
                    if let Some(sample) = &mut unfinished {
                        sample.stack.extend_from_slice(piece);
                    }
                    if let Some(Unfinished {
                        head, shape, stack, ..
                    }) = unfinished.take_if(|sample| sample.stack.len() >= sample.length)
                    {
                        emit(Event::Sample(
                            head,
                            self.stack(packet, whole, &head, shape, &stack)?,
                        ));
                    }
                }
                Record::Missed { head, count } => emit(Event::Missed(in_ns(head), count)),
                Record::Reading(reading) => emit(Event::Reading(Reading {
                    time: reading.time.saturating_mul(unit),
                    ..reading
                })),
                Record::EventBooks(books) => emit(Event::EventBooks(books)),
                Record::Books { time, books } => {
                    emit(Event::Books(time.saturating_mul(unit), books));
                }
            }
        }

        if whole {
            let next = header.group_index.checked_add(1);
            self.expected = next.map(|index| (header.sequence.wrapping_add(1), index));
            self.unfinished = unfinished;
        }
        Ok(())
    }

    #[inline]
    fn stack(
        &mut self,
        packet: &Packet<'_>,
        group_is_whole: bool,
        head: &Head,
        shape: Shape,
        bytes: &[u8],
    ) -> Result<Stack<'_>, Malformed> {
        match (packet.header.has(flag::STACKS), shape) {
            (false, Shape::Absent) => Ok(Stack::NotRequested),
            (false, _) => Err(Malformed),
            (true, Shape::Absent) => Ok(Stack::Dropped),
            (true, _) if group_is_whole => self.group.read(head, shape, bytes),
            (true, _) => Ok(Stack::Lost),
        }
    }
}
