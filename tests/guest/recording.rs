// SPDX-License-Identifier: MIT OR Apache-2.0

//! Decodes a whole session, and checks what must hold for every one.

use std::collections::{BTreeMap, HashMap};

use rprof_wire::books::Books;
use rprof_wire::decoder::{Decoder, Event};
use rprof_wire::description::Description;
use rprof_wire::packet::{Packet, flag};
use rprof_wire::sample::{Mode, Reading, Worth};
use rprof_wire::scan::Scanner;

pub(crate) struct Sample {
    pub(crate) time: u64,
    pub(crate) mode: Mode,
    /// `None` if its thread had not been described before it.
    pub(crate) pid: Option<u32>,
    /// When its packet was sealed.
    pub(crate) sealed: u64,
}

#[derive(Default)]
pub(crate) struct Cpu {
    pub(crate) samples: Vec<Sample>,
    pub(crate) books: Books,
    decoder: Decoder,
    worth: Worth,
    /// The weights of the samples.
    weight: u64,
    /// Of each event.
    events: BTreeMap<u8, Books>,
    /// How many of the samples are in sealed packets.
    closed: usize,
}

#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) cpus: BTreeMap<u16, Cpu>,
    pub(crate) readings: Vec<Reading>,
    pub(crate) counters: HashMap<u32, Vec<u8>>,
    pids: HashMap<(u16, u64), u32>,
}

impl Recording {
    /// Fails unless every stream is whole and ended, and every packet's books balance.
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let mut recording = Self::default();
        let mut streams = BTreeMap::<u16, (u32, bool)>::new();
        for packet in Scanner::new(bytes).map(Result::unwrap) {
            let header = packet.header;
            if header.has(flag::REPEAT) {
                continue;
            }
            let next = (header.sequence + 1, header.has(flag::LAST));
            let before = streams.insert(header.stream, next).unwrap_or_default();
            assert_eq!(before, (header.sequence, false), "stream {}", header.stream);
            match header.cpu() {
                Some(cpu) => recording.add_samples(cpu, &packet),
                None => recording.add_descriptions(&packet),
            }
        }
        assert_eq!(streams.len(), recording.cpus.len() + 1);
        assert!(streams.values().all(|&(_, ended)| ended), "{streams:?}");
        for cpu in recording.cpus.values().filter(|cpu| !cpu.events.is_empty()) {
            let mut sum = Books::default();
            cpu.events.values().for_each(|books| sum.add(books));
            assert_eq!(sum, cpu.books);
        }
        recording
    }

    fn add_descriptions(&mut self, packet: &Packet<'_>) {
        let mut records = packet.records();
        while let Some(description) = Description::read(&mut records).unwrap() {
            match description {
                Description::Thread(it) => _ = self.pids.insert((it.cpu, it.id), it.pid),
                Description::Counter(it) => _ = self.counters.insert(it.id, it.name.into()),
                Description::Cpu(it) => _ = self.cpus.entry(it.cpu).or_default(),
                _ => {}
            }
        }
    }

    fn add_samples(&mut self, number: u16, packet: &Packet<'_>) {
        let cpu = self.cpus.get_mut(&number).expect("the CPU was described");
        let decoded = cpu.decoder.decode(packet, |event| match event {
            Event::Sample(head, _) => {
                cpu.weight += cpu.worth.weight;
                let pid = self.pids.get(&(number, head.thread)).copied();
                cpu.samples.push(Sample {
                    time: head.time,
                    mode: head.mode,
                    pid,
                    sealed: 0,
                });
            }
            Event::Books(time, books) => {
                assert!(books.balance(), "{books:?}");
                assert_eq!(books.recorded, cpu.weight);
                cpu.samples[cpu.closed..]
                    .iter_mut()
                    .for_each(|sample| sample.sealed = time);
                (cpu.books, cpu.closed) = (books, cpu.samples.len());
            }
            Event::Reading(reading) => self.readings.push(reading),
            Event::Worth(worth) => cpu.worth = worth,
            Event::EventBooks(it) => {
                assert!(it.books.balance(), "{it:?}");
                cpu.events.insert(it.event, it.books);
            }
            Event::Missed(..) => {}
        });
        decoded.unwrap();
    }

    pub(crate) fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.cpus.values().flat_map(|cpu| &cpu.samples)
    }

    pub(crate) fn total(&self) -> Books {
        let mut total = Books::default();
        self.cpus.values().for_each(|cpu| total.add(&cpu.books));
        total
    }
}
