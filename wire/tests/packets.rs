// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Packets byte by byte, whole and damaged.

use rprof_wire::books::Books;
use rprof_wire::bytes::{Reader, Writer};
use rprof_wire::decoder::Decoder;
use rprof_wire::description::{Description, File, MAX_STRING};
use rprof_wire::packet::{self, Error, HEADER_SIZE, Header, MAX_SIZE, Packet, flag};
use rprof_wire::sample::{self, Cursor, Head, Mode, Shape};
use rprof_wire::scan::Scanner;

fn packet(header: Header, records: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut buffer = [0; MAX_SIZE];
    header.open(&mut buffer);
    let mut out = Writer::at(&mut buffer, HEADER_SIZE);
    records(&mut out);
    assert!(out.fits());
    let length = out.position();
    packet::set_length(&mut buffer, length);
    packet::seal(&mut buffer, 0);
    buffer[..length].to_vec()
}

fn numbered(sequence: u32) -> Vec<u8> {
    packet(
        Header {
            sequence,
            ..Header::default()
        },
        |out| out.record(0xff, |out| out.raw(&[7; 40])),
    )
}

/// The example in `Documentation/format.md`.
#[test]
fn the_bytes_are_those_of_the_specification() {
    let header = Header {
        stream: 1,
        time_shift: 14,
        session: 0x1122_3344,
        sequence: 5,
        ..Header::default()
    };
    let bytes = packet(header, |out| {
        let mut cursor = Cursor::default();
        for (time, pc) in [(60, 0x1000), (125, 0xff8)] {
            cursor.write_head(
                out,
                &Head {
                    time,
                    thread: 3,
                    mode: Mode::User,
                    pc,
                },
                Shape::Absent,
            );
        }
        sample::write_books(
            out,
            125,
            &Books {
                due: 2,
                recorded: 2,
                ..Books::default()
            },
        );
    });
    let hex: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let specification = include_str!("../../Documentation/format.md");
    let example = specification
        .split("```hex\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let example = example
        .lines()
        .flat_map(|line| line.split("  ").next().unwrap().split(' '));
    assert_eq!(hex, example.collect::<Vec<_>>());
    assert_eq!(Packet::parse(&bytes).unwrap().header, header);
}

#[test]
fn numbers_of_every_length_read_back() {
    for value in (0..64)
        .flat_map(|bits| [(1 << bits) - 1, 1 << bits])
        .chain([u64::MAX])
    {
        let mut buffer = [0; 10];
        let mut out = Writer::at(&mut buffer, 0);
        out.number(value);
        let length = out.position();
        assert_eq!(
            length as u32,
            (u64::BITS - value.leading_zeros()).div_ceil(7).max(1)
        );
        assert_eq!(Reader::new(&buffer[..length]).number(), Ok(value));
        assert!(Reader::new(&buffer[..length - 1]).number().is_err());
    }
}

#[test]
fn any_flipped_bit_costs_only_its_packet() {
    let whole = [numbered(0), numbered(1), numbered(2)].concat();
    let size = whole.len() / 3;
    for bit in size * 8..size * 16 {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let items = Scanner::new(&bytes).map(|item| {
            item.map(|packet| packet.header.sequence)
                .map_err(|gap| (gap.offset, gap.length))
        });
        assert_eq!(items.collect::<Vec<_>>(), [Ok(0), Err((size, size)), Ok(2)]);
    }
}

#[test]
fn a_cut_packet_is_told_from_foreign_bytes() {
    let bytes = numbered(0);
    for length in 1..bytes.len() {
        assert_eq!(Packet::parse(&bytes[..length]).unwrap_err(), Error::Cut);
    }
    assert_eq!(Packet::parse(b"PERFILE2").unwrap_err(), Error::Foreign);
}

#[test]
fn unknown_kinds_and_fields_are_passed_over() {
    let file = File {
        id: 99,
        size: 5,
        build_id: &[1; 64],
        path: &[b'/'; MAX_STRING],
    };
    let bytes = packet(Header::default(), |out| {
        out.record(0xbf, |out| out.raw(b"from the future"));
        out.record(0xa2, |out| out.raw(&[3, 42, 42]));
        Description::File(file).write(out);
    });
    let records = &mut Packet::parse(&bytes).unwrap().records();
    assert!(matches!(Description::read(records), Ok(Some(Description::Cpu(it))) if it.cpu == 3));
    assert_eq!(
        Description::read(records),
        Ok(Some(Description::File(file)))
    );
    assert_eq!(Description::read(records), Ok(None));
}

#[test]
fn noise_with_a_right_checksum_decodes_or_is_refused() {
    let mut random = fastrand::Rng::with_seed(3);
    let (mut decoder, mut events, mut refusals) = (Decoder::default(), 0, 0);
    for sequence in 0..20_000 {
        let (group_index, time_shift) = ((sequence % 3) as u8, random.u8(..70));
        let header = Header {
            flags: flag::STACKS,
            sequence,
            group_index,
            time_shift,
            ..Header::default()
        };
        // Small bytes get furthest.
        let bytes = packet(header, |out| {
            (0..40).for_each(|_| out.byte(random.u8(..) >> random.u8(..8)))
        });
        let packet = Packet::parse(&bytes).unwrap();
        refusals += usize::from(decoder.decode(&packet, |_| events += 1).is_err());
        _ = Description::read(&mut packet.records());
    }
    assert!(events > 1000 && refusals > 1000, "{events} {refusals}");
}
