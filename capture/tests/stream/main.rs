// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stacks go through the encoders, the packer and the decoder, and come out as they went in.

mod chains;
mod words;

use std::cell::RefCell;
use std::ops::Range;

use rprof_capture::packer::{Packer, SLOT_SIZE, Slot, Slots};
use rprof_wire::bytes::Writer;
use rprof_wire::decoder::{Decoder, Event};
use rprof_wire::packet::{self, Header, Packet, flag};
use rprof_wire::sample::{Head, Mode, Shape};
use rprof_wire::stack::MAX_SIZE;
use rprof_wire::stacks::{Stack, User};

const CODE: Range<u64> = 0x40_0000..0x48_0000;
/// A work limit that is never reached.
const UNLIMITED: i32 = i32::MAX / 4;

/// A ring whose reader takes packets when a test says.
struct Ring<'a> {
    slot: Slot,
    unread: &'a RefCell<Vec<Vec<u8>>>,
    capacity: usize,
}

impl Slots for Ring<'_> {
    fn current(&mut self) -> &mut Slot {
        &mut self.slot
    }

    fn free(&self) -> usize {
        self.capacity - self.unread.borrow().len()
    }

    fn publish(&mut self) {
        assert!(self.free() > 0);
        self.unread
            .borrow_mut()
            .push(packet::trim(&self.slot).unwrap().to_vec());
    }
}

/// Runs `ticks` ticks. `encode` is told whether a group has started, and writes a stack.
fn record(
    ticks: u64,
    capacity: usize,
    shape: Shape,
    mut encode: impl FnMut(u64, bool, &mut Writer<'_>),
) -> Vec<Vec<u8>> {
    let (unread, mut packets) = (RefCell::default(), Vec::new());
    let ring = Ring {
        slot: [0; SLOT_SIZE],
        unread: &unread,
        capacity,
    };
    // The sequence numbers wrap.
    let header = Header {
        flags: flag::STACKS,
        sequence: u32::MAX - 20,
        ..Header::default()
    };
    let (mut packer, mut group, mut stack) = (Packer::new(ring, header), None, vec![0; MAX_SIZE]);
    for time in 0..ticks {
        if packer.prepare() {
            let mut out = Writer::at(&mut stack, 0);
            encode(time, group.replace(packer.group()) != group, &mut out);
            let (head, length) = (
                Head {
                    time,
                    thread: 1,
                    mode: Mode::User,
                    pc: time,
                },
                out.position(),
            );
            packer.sample_with_stack(&head, shape, &stack, length);
            packer.closing.1.recorded += 1;
        }
        if time % 97 == 0 {
            packer.flush(&[]);
            packets.append(&mut unread.borrow_mut());
        }
    }
    packer.finish(&[]);
    packets.append(&mut unread.borrow_mut());
    packets
}

/// Shows `check` each whole stack, and returns how many were whole, dropped and lost.
fn decode<'a>(
    packets: impl IntoIterator<Item = &'a Vec<u8>>,
    mut check: impl FnMut(usize, User<'_>),
) -> [u64; 3] {
    let (mut decoder, mut counts, mut recorded) = (Decoder::default(), [0; 3], 0);
    for bytes in packets {
        let decoded = decoder.decode(&Packet::parse(bytes).unwrap(), |event| match event {
            Event::Sample(head, Stack::Taken { user, .. }) => {
                assert_eq!(head.pc, head.time);
                check(head.time as usize, user.unwrap());
                counts[0] += 1;
            }
            Event::Sample(_, stack) => counts[1] += u64::from(matches!(stack, Stack::Dropped)),
            Event::Books(_, books) => recorded = books.recorded,
            Event::Missed(..) | Event::Reading(_) | Event::Worth(_) | Event::EventBooks(_) => {
                unreachable!()
            }
        });
        decoded.unwrap();
    }
    counts[2] = recorded - counts[0] - counts[1];
    counts
}

#[test]
fn a_preview_has_the_books_and_changes_nothing() {
    let [(plain, _), (previewed, preview)] = [false, true].map(|is_previewed| {
        let (unread, mut preview) = (RefCell::default(), Vec::new());
        let ring = Ring {
            slot: [0; SLOT_SIZE],
            unread: &unread,
            capacity: 9,
        };
        let mut packer = Packer::new(ring, Header::default());
        for time in 0..2 {
            assert!(packer.prepare());
            packer.sample(&Head {
                time,
                thread: 1,
                mode: Mode::User,
                pc: time,
            });
            packer.closing.1.recorded += 1;
            if is_previewed {
                packer.preview(|packet| preview = packet.into());
            }
        }
        packer.flush(&[]);
        (unread.take().concat(), preview)
    });
    assert_eq!(previewed, plain);
    assert_eq!(preview[packet::HEADER_SIZE..], plain[packet::HEADER_SIZE..]);
}
