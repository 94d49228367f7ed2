// SPDX-License-Identifier: MIT OR Apache-2.0

//! Fuzzes packets and packed symbols, starting from every recording in the checkout.

use std::sync::LazyLock;
use std::{fs, path::Path};

use fastrand::Rng;
use rprof_wire::packet::{Header, stream};

use crate::driver::Target;
use crate::recording::Recording;
use crate::{damage, readers};

static SEEDS: LazyLock<Vec<Recording>> = LazyLock::new(|| {
    let folders = ["seeds", "../host/recordings"].into_iter();
    let files = folders.flat_map(|folder| {
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap()
    });
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "rprof"));
    paths.sort();
    let parse = |path| {
        let bytes = fs::read(&path).unwrap();
        let recording = Recording::parse(&bytes);
        assert!(recording.bytes() == bytes, "{path:?} is not put back right");
        recording
    };
    paths.into_iter().map(parse).collect()
});

/// A recording with a few changes to the records of its `chosen` packets.
pub(crate) fn changed(chosen: fn(&Header) -> bool, random: &mut Rng) -> Recording {
    let suits = |seed: &&Recording| seed.0.iter().any(|(header, _)| chosen(header));
    let seeds: Vec<_> = SEEDS.iter().filter(suits).collect();
    let mut recording = random.choice(seeds).unwrap().clone();
    for _ in 0..1 << random.u8(..5) {
        recording.change_record(chosen, random);
    }
    recording
}

/// The same, and sometimes with another recording, a bad link or a bad disk.
fn mistreated(chosen: fn(&Header) -> bool, random: &mut Rng) -> Vec<u8> {
    let mut recording = changed(chosen, random);
    if random.u8(..8) == 0 {
        recording.0.extend(changed(chosen, random).0);
    }
    while random.u8(..3) == 0 {
        recording.change_packet(random);
    }
    let mut bytes = recording.bytes();
    match random.u8(..16) {
        0 => damage::change(&mut bytes, random),
        1 => bytes.truncate(random.usize(..bytes.len())),
        _ => {}
    }
    bytes
}

pub(crate) fn is_sampled(header: &Header) -> bool {
    !matches!(header.stream, stream::HOST | stream::MAPS)
}

#[test]
fn samples_and_descriptions() {
    let target = Target {
        name: "samples",
        cases: 700,
        make: |random| mistreated(is_sampled, random),
        check: readers::any_view,
    };
    target.fuzz();
}

#[test]
fn packed_symbols() {
    let target = Target {
        name: "symbols",
        cases: 400,
        make: |random| changed(|header| header.stream == stream::HOST, random).bytes(),
        check: readers::any_view,
    };
    target.fuzz();
}

#[test]
fn call_counts() {
    let target = Target {
        name: "calls",
        cases: 300,
        make: |random| mistreated(|header| header.stream == stream::CALLS, random),
        check: readers::any_view,
    };
    target.fuzz();
}

#[test]
fn snapshots_of_memory() {
    let target = Target {
        name: "snapshots",
        cases: 150,
        make: |random| mistreated(|header| header.stream == stream::MAPS, random),
        check: readers::snapshot,
    };
    target.fuzz();
}
