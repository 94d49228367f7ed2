// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The flight recorder's descriptions, which overwrite their oldest, against a list.

use fastrand::Rng;
use rprof_capture::{PAGE, catalog::Catalog};
use rprof_wire::description::{Description, File};
use rprof_wire::packet::{self, Header, Packet, flag};

/// The sequence number of each packet that is kept, and the files in all of them.
fn kept(catalog: &mut Catalog) -> (Vec<u32>, Vec<u64>) {
    let (mut sequences, mut files) = (Vec::new(), Vec::new());
    catalog.each_kept(|bytes| {
        let mut bytes = bytes.to_vec();
        packet::seal(&mut bytes, 0);
        let packet = Packet::parse(&bytes).unwrap();
        sequences.push(packet.header.sequence);
        let mut records = packet.records();
        while let Some(Description::File(file)) = Description::read(&mut records).unwrap() {
            files.push(file.id);
        }
    });
    (sequences, files)
}

#[test]
fn the_latest_descriptions_are_kept_without_a_gap_as_sequence_numbers_wrap() {
    let mut random = Rng::with_seed(1);
    for pages in [2, 3, 8] {
        let header = Header {
            flags: flag::FLIGHT,
            sequence: u32::MAX - 40,
            ..Header::default()
        };
        let mut catalog = Catalog::new(vec![0; pages * PAGE], header, false);
        for id in 0..600 {
            let path = &[b'x'; 1024][..random.usize(..=1024) >> random.u8(..4)];
            assert!(catalog.add(&Description::File(File {
                id,
                path,
                ..File::default()
            })));
            if random.u8(..8) == 0 {
                catalog.publish();
            }
            let (sequences, files) = kept(&mut catalog);
            assert!(files.iter().copied().eq(files[0]..=id), "{files:?}");
            assert!(
                sequences
                    .windows(2)
                    .all(|two| two[1] == two[0].wrapping_add(1))
            );
            // Only the page that is being overwritten may be short of three packets.
            assert!(files[0] == 0 || sequences.len() >= 3 * (pages - 1) - 1);
        }
        assert!(kept(&mut catalog).0[0] < 1000 && catalog.round() > 8);
    }
}
