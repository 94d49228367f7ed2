// SPDX-License-Identifier: MIT OR Apache-2.0

//! Fuzzes the search of a memory image, in which open packets have no checksum to vouch for them.

use fastrand::Rng;
use rprof_analysis::{Input, recover::Recovery};
use rprof_wire::packet::{self, HEADER_SIZE, Header, MAGIC, flag};
use rprof_wire::scan::Scanner;

use crate::damage::{awkward, change};
use crate::driver::Target;
use crate::{readers, recordings};

/// An image is read in pieces of this size.
const CHUNK: usize = 256 << 10;

/// A recording's packets, in no order and some twice, some open, and some cut off or damaged.
fn image(random: &mut Rng) -> Vec<u8> {
    let recording = recordings::changed(recordings::is_sampled, random).bytes();
    let mut packets: Vec<_> = Scanner::new(&recording).map(Result::unwrap).collect();
    packets.extend(random.choice(&packets).copied());
    random.shuffle(&mut packets);
    let flags = [0, flag::FLIGHT][random.usize(..2)];

    let mut image =
        vec![0; [0, CHUNK - random.usize(..recording.len()) % CHUNK][random.usize(..2)]];
    for packet in packets {
        let mut bytes = packet.bytes.to_vec();
        let mut header = Header {
            flags: (packet.header.flags & !flag::REPEAT) | flags,
            ..packet.header
        };
        if random.u8(..16) == 0 {
            header.sequence = awkward(header.sequence.into(), random) as u32;
        }
        header.open(&mut bytes);
        packet::set_length(&mut bytes, packet.bytes.len());
        match random.u8(..24) {
            0 => packet::set_length(&mut bytes, random.usize(HEADER_SIZE - 1..2000)),
            1 => bytes.truncate(random.usize(..bytes.len())),
            2 | 3 => change(&mut bytes, random),
            4 | 5 => {}
            6 => packet::seal(&mut bytes, flag::REPEAT),
            _ => packet::seal(&mut bytes, 0),
        }
        image.extend(bytes);
        image.extend(MAGIC.iter().cycle().take(random.usize(..9)));
    }
    image
}

/// What is recovered is whole packets of one session, as many as is claimed, and can be shown.
fn check(bytes: &[u8]) -> bool {
    let (image, mut recording) = (Input::from_bytes(bytes), Vec::new());
    let Ok(mut recovery) = Recovery::find(&image, None) else {
        return false;
    };
    recovery.write(&mut recording).unwrap();
    let findings = &recovery.findings;
    let sessions = Scanner::new(&recording).map(|packet| packet.unwrap().header.session);
    assert!(sessions.eq((0..findings.recovered).map(|_| findings.session)));
    assert_ne!(findings.recovered, 0);
    readers::any_view(&recording) && findings.damaged == 0
}

/// One of makedumpfile's files, with corruption in its headers, descriptors or pages.
fn make_dump(random: &mut Rng) -> Vec<u8> {
    const DUMPS: [&[u8]; 6] = [
        include_bytes!("../host/dumps/zlib.kdump"),
        include_bytes!("../host/dumps/lzo.kdump"),
        include_bytes!("../host/dumps/snappy.kdump"),
        include_bytes!("../host/dumps/zstd.kdump"),
        include_bytes!("../host/dumps/zlib-flattened.kdump"),
        include_bytes!("../host/dumps/elf-flattened.kdump"),
    ];
    let mut dump = DUMPS[random.usize(..DUMPS.len())].to_vec();
    let regions = [412..440, 4096..4112, 16384..17344, 0..dump.len()];
    for _ in 0..random.usize(..4) {
        let region = regions[random.usize(..regions.len())].clone();
        dump[random.usize(region)] = random.u8(..);
    }
    if random.u8(..8) == 0 {
        dump.truncate(random.usize(..dump.len()));
    }
    dump
}

#[test]
fn crash_dumps() {
    let target = Target {
        name: "dumps",
        cases: 100,
        make: make_dump,
        check,
    };
    target.fuzz();
}

#[test]
fn images_of_memory() {
    let target = Target {
        name: "images",
        cases: 200,
        make: image,
        check,
    };
    target.fuzz();
}
