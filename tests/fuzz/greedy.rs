// SPDX-License-Identifier: MIT OR Apache-2.0

//! Small recordings that claim much: each field that sizes something, at its largest, many times.

use fastrand::Rng;
use rprof_analysis::profile::{Cause, Ending};
use rprof_analysis::{Input, Options, analyse};
use rprof_symbols::{Library, Sources};
use rprof_wire::description::{file, machine};
use rprof_wire::packed::{MAX_PIECE, Packer, Record as Packed, table};
use rprof_wire::packet::{Header, flag, stream};
use rprof_wire::sample::Shape;
use rprof_wire::stack::{MAX_SHADOWS, MAX_WORDS, value_kind, words_flag};

use crate::damage::coded;
use crate::driver::Target;
use crate::readers;
use crate::recording::{Record, Recording};

const CODE: u64 = 0x1000;
const FILE: u64 = file::FIRST;

/// Each view must show the recording within the allowance of memory.
fn demand(name: &'static str, make: fn(&mut Rng) -> Vec<u8>) {
    demand_that(readers::every_view, name, make);
}

fn demand_that(check: fn(&[u8]) -> bool, name: &'static str, make: fn(&mut Rng) -> Vec<u8>) {
    let cases = 1;
    Target {
        name,
        cases,
        make,
        check,
    }
    .demand();
}

fn numbers(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|&value| coded(value)).collect()
}

/// Strings are empty as a 0, and one letter as a 1 and that letter.
fn record(kind: u8, fields: &[u64]) -> Record {
    Record::Counted(kind, numbers(fields))
}

/// A stream that holds these records.
fn packets(session: u32, stream: u16, records: impl IntoIterator<Item = Record>) -> Vec<u8> {
    let records = Vec::from_iter(records);
    let packets = (0..).zip(records.chunks(64)).map(|(sequence, records)| {
        let flags = flag::STACKS;
        let header = Header {
            flags,
            stream,
            session,
            sequence,
            ..Header::default()
        };
        (header, records.into())
    });
    Recording(packets.collect()).bytes()
}

/// Describes thread 1 of CPU 0, which has `file` at [`CODE`].
fn thread_running(file: u64) -> [Record; 3] {
    [
        record(0xa3, &[0, 1, 1, 1, 1, 0, 1, 0, 0, 0, 0]),
        record(0xa4, &[0, 1, CODE, 0x1000, CODE, file]),
        record(0xa5, &[FILE, 1, 1, b'i'.into(), 1, b'p'.into()]),
    ]
}

/// A user sample, `step` bytes after its packet's last, on the deepest stack. The frame pointer
/// and the word at the stack pointer are return addresses into [`CODE`].
fn deepest_sample(shadow: usize, step: u64) -> Record {
    let head = numbers(&[(Shape::Words as u64) << 5, 1, 2 * step]);
    let first = ((shadow as u64) << words_flag::BITS) | words_flag::RESET;
    let code = [value_kind::CODE, (2 * (CODE + 1)) << 3];
    let stack = [
        first,
        1 << 21,
        MAX_WORDS as u64,
        value_kind::OTHER,
        code[0],
        code[1],
        code[0],
        0,
    ];
    Record::Stacked(head, numbers(&stack))
}

/// A pack that starts with [`FILE`] as object 1, and `blob` as blob 3.
fn pack_with(blob: &[u8], records: impl IntoIterator<Item = Packed<'static>>) -> Vec<u8> {
    let mut packer = Packer::default();
    for (id, blob) in (1..).zip([b"i", b"p", blob]) {
        let length = blob.len() as u64;
        for (offset, bytes) in (0..).step_by(MAX_PIECE).zip(blob.chunks(MAX_PIECE)) {
            packer.add(&Packed::Blob {
                id,
                length,
                offset,
                bytes,
            });
        }
    }
    let segment = Packed::Segment {
        object: 1,
        offset: CODE,
        address: CODE,
        length: 0x1000,
    };
    for record in [object(1, 1, 2, 1), segment].into_iter().chain(records) {
        packer.add(&record);
    }
    packer.finish()
}

fn object(id: u64, build_id: u64, path: u64, size: u64) -> Packed<'static> {
    let (fingerprint, machine, entry) = (0, machine::X86_64.into(), 0);
    Packed::Object {
        id,
        build_id,
        size,
        path,
        fingerprint,
        machine,
        entry,
    }
}

/// One sample at [`CODE`] in `file`.
fn sampled_in(session: u32, file: u64, more: impl IntoIterator<Item = Record>) -> Vec<u8> {
    let descriptions = thread_running(file).into_iter().chain(more);
    let samples = [record(0x80, &[1]), deepest_sample(0, CODE)];
    [
        packets(session, stream::DESCRIPTIONS, descriptions),
        packets(session, 0, samples),
    ]
    .concat()
}

#[test]
fn many_of_the_deepest_stacks() {
    demand("stacks", |_| {
        let samples = || (0..MAX_SHADOWS).map(|shadow| deepest_sample(shadow, 0));
        (0..8).flat_map(|cpu| packets(1, cpu, samples())).collect()
    });
}

#[test]
fn many_cpus_that_send_nothing() {
    demand("cpus", |_| {
        let cpus = (0..3000).map(|cpu| record(0xa2, &[cpu]));
        packets(1, stream::DESCRIPTIONS, cpus)
    });
}

#[test]
fn many_images_with_one_distant_byte() {
    demand("vdsos", |_| {
        let distant = |file, byte| record(0xa7, &[file, 1 << 20, 1, byte]);
        let images = |session: u32| (1..4).map(move |file| distant(file, session.into()));
        let session = |session| sampled_in(session, file::VDSO, images(session));
        (0..100).flat_map(session).collect()
    });
}

#[test]
fn many_files_that_share_a_long_path() {
    let make = |_: &mut _| {
        let objects = (2..2000).map(|id| object(id, 0, 3, id));
        [
            pack_with(&[b'/'; 100_000], objects),
            sampled_in(1, FILE, []),
        ]
        .concat()
    };
    // No board sends such a path, so the pack counts as damaged.
    demand_that(|bytes| !readers::every_view(bytes), "paths", make);
}

#[test]
fn a_function_that_is_its_own_caller() {
    let make = |_: &mut _| {
        // The frame is one byte long, and the return address is in the frame pointer, which stays.
        let cie = [12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 1];
        let fde = [24, 0, 0, 0, 20, 0, 0, 0];
        let range = [CODE, 0x1000].map(u64::to_le_bytes).concat();
        let entries = [&cie[..], &fde, &range, &[0x09, 16, 6, 0]].concat();
        let unwind = Packed::Unwind {
            object: 1,
            start: CODE,
            length: 0x1000,
            table: table::EH_FRAME,
            address: 0,
            entries: 3,
        };
        [pack_with(&entries, [unwind]), sampled_in(1, FILE, [])].concat()
    };
    demand("cycle", make);

    let (bytes, library) = (make(&mut Rng::new()), Library::new(Sources::default()));
    let profile = analyse(&[Input::from_bytes(&bytes)], &library, &Options::default()).unwrap();
    let (sample, _) = profile.samples[0];
    assert!((3..20).contains(&profile.stack(sample.stack).count()));
    assert_eq!(sample.ending, Ending::Truncated(Cause::Unreadable));
}
