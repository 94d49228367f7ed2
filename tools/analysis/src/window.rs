// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds from when on a flight recorder's rings are all whole.
//!
//! Each ring overwrites at its own pace. A profile of all that they hold would have more of an idle
//! CPU than of a busy one, and would start with samples whose stacks or names are gone.

use foldhash::HashMap;
use rprof_wire::packet::{Packet, stream};
use rprof_wire::sample::{Cursor, Record};

/// A CPU whose samples end this long before another's has hung, or gone offline.
const STOPPED_NS: u64 = 2_500_000_000;
/// How much of such a CPU is kept, though the others no longer have that time.
const TAIL_NS: u64 = 5_000_000_000;

/// The times of one CPU's ring.
#[derive(Default)]
struct Span {
    /// From then on it has its stacks, and books to start from.
    start: Option<u64>,
    end: u64,
}

/// One session's window. Times are nanoseconds since the session started.
#[derive(Default)]
pub(crate) struct Window {
    cpus: HashMap<u16, Span>,
    /// The sequence number of the first packet of descriptions.
    first_descriptions: Option<u32>,
}

impl Window {
    /// Takes note of a packet. Each stream's must come in order.
    pub(crate) fn note(&mut self, packet: &Packet<'_>) {
        let header = &packet.header;
        if header.stream == stream::DESCRIPTIONS {
            self.first_descriptions.get_or_insert(header.sequence);
            return;
        }
        let span = self.cpus.entry(header.stream).or_default();
        span.start = span.start.or((header.sequence == 0).then_some(0));
        let unit = 1u64.checked_shl(header.time_shift.into()).unwrap_or(0);
        let (mut cursor, mut records) = (Cursor::default(), packet.records());
        while let Ok(Some(record)) = cursor.read(&mut records) {
            let time = match record {
                Record::Sample { head, .. } => head.time,
                Record::Books { time, .. } => time,
                _ => continue,
            };
            span.end = span.end.max(time.saturating_mul(unit));
            if matches!(record, Record::Books { .. }) && header.group_index == 0 {
                span.start.get_or_insert(span.end.saturating_add(1));
            }
        }
    }

    /// Where it starts, given the earliest `restart` of its descriptions.
    pub(crate) fn start(&self, restart: Option<u64>) -> u64 {
        let described = restart.filter(|_| self.first_descriptions != Some(0));
        let starts = self.cpus.values().filter_map(|span| span.start);
        starts.chain(described).max().unwrap_or(0)
    }

    /// If the CPU stopped well before the others: by how much, and from when its samples count.
    pub(crate) fn tail(&self, cpu: u16) -> Option<(u64, u64)> {
        let span = self.cpus.get(&cpu)?;
        let early = self.cpus.values().map(|other| other.end).max()? - span.end;
        let start = span.start?.max(span.end.saturating_sub(TAIL_NS));
        (early > STOPPED_NS).then_some((early, start))
    }
}
