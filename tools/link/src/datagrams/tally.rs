// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counts what a lossy link did to packets, from their sequence numbers.

use std::{collections::HashMap, fmt};

use rangemap::RangeSet;
use rprof_wire::packet::{self, Header, flag, stream};
use rprof_wire::scan::Gap;

/// What came, and what did not. Packets lost at a stream's very end leave no trace here.
#[derive(Debug, Default)]
pub struct Tally {
    /// Whole packets, copies included.
    pub packets: u64,
    /// Packets that came again by accident.
    pub duplicated: u64,
    /// Packets that came after a later one.
    pub reordered: u64,
    /// Bytes that were part of no whole packet.
    pub stray_bytes: u64,
    last_fault: Option<packet::Error>,
    sessions: HashMap<u32, HashMap<u16, Stream>>,
}

/// Sequence numbers, widened so that they do not wrap.
#[derive(Debug, Default)]
struct Stream {
    /// Those that came as themselves.
    originals: RangeSet<u64>,
    /// Those that came as themselves or as a deliberate copy.
    present: RangeSet<u64>,
}

impl Tally {
    pub(super) fn add(&mut self, header: &Header) {
        let streams = self.sessions.entry(header.session).or_default();
        let stream = streams.entry(header.stream).or_default();
        let next = stream.originals.last().map_or(0, |range| range.end);
        let ahead = header.sequence.wrapping_sub(next as u32) as i32;
        let number = next.checked_add_signed(ahead.into());
        let number = number.unwrap_or(header.sequence.into());

        self.packets += 1;
        stream.present.insert(number..number + 1);
        if header.has(flag::REPEAT) {
            return;
        }
        if stream.originals.contains(&number) {
            self.duplicated += 1;
        } else if number < next {
            self.reordered += 1;
        }
        stream.originals.insert(number..number + 1);
    }

    pub(super) fn add_gap(&mut self, gap: &Gap) {
        self.stray_bytes += gap.length as u64;
        self.last_fault = Some(gap.cause);
    }

    /// Packets that have not come, though a later one has.
    pub fn lost(&self) -> u64 {
        let streams = self.sessions.values().flat_map(HashMap::values);
        let lost = |Stream { present, .. }: &Stream| {
            let end = present.last().map_or(0, |range| range.end);
            end - present.iter().map(|run| run.end - run.start).sum::<u64>()
        };
        streams.map(lost).sum()
    }

    /// How many sessions the packets belong to, not counting snapshots of memory.
    pub fn sessions(&self) -> usize {
        let sessions = self.sessions.values();
        (sessions.filter(|streams| !streams.contains_key(&stream::MAPS))).count()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} packets", self.packets)?;
        if self.sessions() > 1 {
            write!(f, " of {} sessions", self.sessions())?;
        }
        let (lost, duplicated, reordered) = (self.lost(), self.duplicated, self.reordered);
        write!(
            f,
            ", {lost} lost, {duplicated} duplicated, {reordered} reordered"
        )?;
        match self.last_fault {
            Some(fault) => write!(f, ", {} stray bytes ({fault})", self.stray_bytes),
            None => Ok(()),
        }
    }
}
