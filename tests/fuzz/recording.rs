// SPDX-License-Identifier: MIT OR Apache-2.0

//! A recording taken apart, so that a change inside a record leaves lengths and checksums right.

use fastrand::Rng;
use rprof_wire::bytes::Reader;
use rprof_wire::packet::{self, HEADER_SIZE, Header, MAX_SIZE, flag};
use rprof_wire::sample::{Cursor, Record as Decoded, kind};
use rprof_wire::scan::Scanner;

use crate::damage::{awkward, change, coded};

/// A record's bytes, without the length that parts them.
#[derive(Clone)]
pub(crate) enum Record {
    /// A kind, and its fields.
    Counted(u8, Vec<u8>),
    /// A sample's head, and its whole stack.
    Stacked(Vec<u8>, Vec<u8>),
    /// Any other sample.
    Plain(Vec<u8>),
}

impl Record {
    fn take(records: &mut Reader<'_>) -> Self {
        let start = records.rest();
        if start[0] >= kind::FIRST {
            return Self::Counted(records.byte().unwrap(), records.string().unwrap().into());
        }
        let sample = Cursor::default().read(records).unwrap();
        let bytes = &start[..start.len() - records.rest().len()];
        match sample {
            Some(Decoded::Sample { length, stack, .. }) if length > 0 && length == stack.len() => {
                let head = bytes.len() - length - coded(2 * length as u64).len();
                Self::Stacked(bytes[..head].into(), stack.into())
            }
            _ => Self::Plain(bytes.into()),
        }
    }

    fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Counted(kind, fields) => {
                [&[*kind][..], &coded(fields.len() as u64), fields].concat()
            }
            Self::Stacked(head, stack) => {
                [&head[..], &coded(2 * stack.len() as u64), stack].concat()
            }
            Self::Plain(bytes) => bytes.clone(),
        }
    }

    fn change(&mut self, random: &mut Rng) {
        match self {
            Self::Counted(kind, _) if random.u8(..20) == 0 => *kind ^= random.u8(..16),
            Self::Stacked(head, _) if random.u8(..4) == 0 => change(head, random),
            Self::Counted(_, bytes) | Self::Stacked(_, bytes) | Self::Plain(bytes) => {
                change(bytes, random)
            }
        }
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Counted(kind, _) => *kind,
            Self::Stacked(..) | Self::Plain(_) => 0,
        }
    }
}

/// Each packet's header and records.
#[derive(Clone, Default)]
pub(crate) struct Recording(pub(crate) Vec<(Header, Vec<Record>)>);

impl Recording {
    /// Takes whole packets apart.
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let packets = Scanner::new(bytes).map(|packet| {
            let packet = packet.unwrap();
            let mut records = packet.records();
            let take = || (!records.is_empty()).then(|| Record::take(&mut records));
            (packet.header, std::iter::from_fn(take).collect())
        });
        Self(packets.collect())
    }

    /// Sealed packets. Records that no longer fit theirs are left out.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut all = Vec::new();
        for (header, records) in &self.0 {
            let mut bytes = vec![0; HEADER_SIZE];
            header.open(&mut bytes);
            for record in records.iter().map(Record::bytes) {
                if bytes.len() + record.len() <= MAX_SIZE {
                    bytes.extend(record);
                }
            }
            let length = bytes.len();
            packet::set_length(&mut bytes, length);
            packet::seal(&mut bytes, 0);
            all.append(&mut bytes);
        }
        all
    }

    /// Changes, drops or copies a record in a `chosen` packet. Rare kinds get their turn too.
    pub(crate) fn change_record(&mut self, chosen: impl Fn(&Header) -> bool, random: &mut Rng) {
        let mut places = Vec::new();
        for (packet, (header, records)) in self.0.iter().enumerate() {
            let records = records.iter().enumerate().filter(|_| chosen(header));
            places.extend(records.map(|(index, record)| (record.kind(), packet, index)));
        }
        places.sort_unstable();
        let kinds: Vec<_> = places.chunk_by(|one, other| one.0 == other.0).collect();
        // Samples have the most to go wrong, and sort first.
        let kind = kinds.get(random.usize(..kinds.len() + 3).saturating_sub(3));
        let Some(&(_, packet, index)) = kind.and_then(|kind| random.choice(*kind)) else {
            return;
        };
        let records = &mut self.0[packet].1;
        match random.u8(..10) {
            0 => drop(records.remove(index)),
            1 => {
                let mut copy = records[index].clone();
                copy.change(random);
                records.insert(random.usize(..=records.len()), copy);
            }
            _ => records[index].change(random),
        }
    }

    /// Does to a packet what a link might, or changes a field of its header.
    pub(crate) fn change_packet(&mut self, random: &mut Rng) {
        let [one, other] = [(); 2].map(|()| random.usize(..self.0.len()));
        let (stream, header) = (self.0[other].0.stream, &mut self.0[one].0);
        match random.u8(..10) {
            0 => header.flags ^= flag::LAST << random.u8(..7),
            1 => header.stream = awkward(stream.into(), random) as u16,
            2 => header.time_shift = awkward(header.time_shift.into(), random) as u8,
            3 => header.group_index = awkward(header.group_index.into(), random) as u8,
            4 => header.session ^= 1,
            5 => header.sequence = awkward(header.sequence.into(), random) as u32,
            6 => self.0.swap(one, other),
            7 => self.0.insert(one, self.0[other].clone()),
            _ if self.0.len() > 1 => drop(self.0.remove(one)),
            _ => {}
        }
    }
}
