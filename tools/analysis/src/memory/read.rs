// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the snapshots in a recording, and decodes the first, the last and the totals of the rest.

use std::ops::Range;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rprof_wire::bytes::{Malformed, Reader};
use rprof_wire::maps::{self, Record};
use rprof_wire::packet::{MAX_SIZE, Packet, stream};

use super::{Cache, History, Kind, MAX_PAGES, Peaks, Region, Snapshot, Zone, joined};
use crate::order::{Order, Position};
use crate::{Error, Input, text};

const PAGE_SIZES: Range<u32> = 1 << 10..1 << 19;
const MAX_ORDERS: usize = 32;
const MAX_ZONES: usize = 4096;
/// Times are rounded to the precision that reports print, so that a printed time selects its snapshot.
const TIME_RESOLUTION_NS: u64 = 100_000_000;

/// What the first pass learns of a snapshot.
#[derive(Default)]
struct SnapshotIndex {
    order: Order,
    /// Its page size, without which none of it can be read.
    page_size: u64,
    monotonic_time: u64,
    /// Nanoseconds since the recording's first snapshot, in multiples of [`TIME_RESOLUTION_NS`].
    elapsed_ns: u64,
    /// The offsets of all its packets.
    offsets: Vec<u64>,
    /// The offsets of the packets that hold totals or caches.
    summary_offsets: Vec<u64>,
}

impl SnapshotIndex {
    fn add_packet(&mut self, packet: &Packet<'_>, offset: u64) {
        let position = Position { input: 0, offset };
        if !self.order.note(&packet.header, position) {
            return;
        }
        let mut part = Snapshot::default();
        if part.add(packet).is_err() {
            self.order.note_malformed();
        }
        self.page_size = self.page_size.max(part.page_size);
        self.monotonic_time = self.monotonic_time.max(part.monotonic_time);
        self.offsets.push(offset);
        if part.pages() > 0 || !part.caches.is_empty() {
            self.summary_offsets.push(offset);
        }
    }

    fn make_empty_snapshot(&self) -> Snapshot {
        Snapshot {
            packets: self.order.packets(),
            ended: self.order.ended(),
            ..Snapshot::default()
        }
    }

    /// Decodes the snapshot's packets at `offsets`.
    fn decode(&self, input: &Input<'_>, offsets: &[u64]) -> Result<Snapshot, Error> {
        let mut snapshot = self.make_empty_snapshot();
        let mut buffer = [0; MAX_SIZE];
        for &offset in offsets {
            // The first pass has counted the malformed packets.
            snapshot.add(&input.packet_at(offset, &mut buffer)?).ok();
        }
        snapshot.tidy();
        Ok(snapshot)
    }
}

/// Reads the snapshots of a recording, in the order that they start in it.
pub fn read(input: &Input<'_>) -> Result<History, Error> {
    read_range(input, &(0..u64::MAX))
}

/// Reads the snapshots taken from `time.start` to `time.end` nanoseconds, both inclusive, after the
/// recording's first.
pub fn read_range(input: &Input<'_>, time: &Range<u64>) -> Result<History, Error> {
    let mut sessions = IndexMap::<u32, SnapshotIndex, RandomState>::default();
    let damage = input.scan(|offset, packet| {
        if packet.header.stream == stream::MAPS {
            let snapshot = sessions.entry(packet.header.session).or_default();
            snapshot.add_packet(packet, offset);
        }
        Ok(())
    })?;
    let mut snapshots = Vec::from_iter(sessions.into_values());
    if snapshots.is_empty() {
        return Err(Error::NoSnapshot(damage.input));
    }
    if snapshots.iter().all(|snapshot| snapshot.page_size == 0) {
        return Err(Error::HeadlessSnapshot(damage.input));
    }
    let duration_ns = assign_elapsed_times(&mut snapshots);
    snapshots.retain(|snapshot| (time.start..=time.end).contains(&snapshot.elapsed_ns));

    let is_whole = |it: &SnapshotIndex| it.page_size > 0 && it.make_empty_snapshot().is_whole();
    let last_readable = || snapshots.iter().rposition(|it| it.page_size > 0);
    let Some(last_index) = snapshots.iter().rposition(is_whole).or_else(last_readable) else {
        return Err(Error::NoSnapshotInRange {
            name: damage.input,
            last_seconds: Duration::from_nanos(duration_ns).as_secs_f64(),
        });
    };
    let last = &snapshots[last_index];
    let comparable = snapshots[..=last_index].iter();
    let comparable = comparable.filter(|it| is_whole(it) && it.page_size == last.page_size);
    let comparable = Vec::from_iter(comparable);
    let (first, peaks) = match comparable[..] {
        [first, _, ..] => (
            Some(first.decode(input, &first.offsets)?),
            Some(find_peaks(input, &comparable)?),
        ),
        _ => (None, None),
    };
    Ok(History {
        first,
        peaks,
        last: last.decode(input, &last.offsets)?,
        count: snapshots.len(),
        passed_over: snapshots.len() - 1 - last_index,
        damage,
    })
}

/// Sets each snapshot's `elapsed_ns`, and returns the last. No time passes across a reboot, or up to
/// a snapshot whose timestamp is missing.
fn assign_elapsed_times(snapshots: &mut [SnapshotIndex]) -> u64 {
    let mut previous_time = None;
    let mut elapsed_ns = 0u64;
    for snapshot in snapshots.iter_mut() {
        if snapshot.page_size > 0
            && let Some(previous) = previous_time.replace(snapshot.monotonic_time)
        {
            let interval = snapshot.monotonic_time.saturating_sub(previous);
            elapsed_ns = elapsed_ns.saturating_add(interval);
        }
        let steps = elapsed_ns.saturating_add(TIME_RESOLUTION_NS / 2) / TIME_RESOLUTION_NS;
        snapshot.elapsed_ns = steps * TIME_RESOLUTION_NS;
    }
    snapshots.last().map_or(0, |last| last.elapsed_ns)
}

/// `snapshots` must not be empty.
fn find_peaks(input: &Input<'_>, snapshots: &[&SnapshotIndex]) -> Result<Peaks, Error> {
    let mut peaks = Peaks::new(Duration::from_nanos(snapshots[0].elapsed_ns));
    for snapshot in snapshots {
        let summary = snapshot.decode(input, &snapshot.summary_offsets)?;
        peaks.update(&summary, Duration::from_nanos(snapshot.elapsed_ns));
    }
    Ok(peaks)
}

fn require(condition: bool) -> Result<(), Malformed> {
    condition.then_some(()).ok_or(Malformed)
}

fn range(start: u64, pages: u64) -> Result<Range<u64>, Malformed> {
    require(start.saturating_add(pages) <= MAX_PAGES).map(|()| start..start + pages)
}

impl Snapshot {
    /// Each record stands alone, so packets may be added in any order.
    pub(super) fn add(&mut self, packet: &Packet<'_>) -> Result<(), Malformed> {
        let mut records = packet.records();
        while let Some(record) = Record::read(&mut records)? {
            match record {
                Record::Snapshot(whole) => {
                    require(whole.page_size.is_power_of_two())?;
                    require(PAGE_SIZES.contains(&whole.page_size))?;
                    require(u32::from(whole.coarseness) <= MAX_PAGES.ilog2())?;
                    self.page_size = whole.page_size.into();
                    self.monotonic_time = whole.monotonic_time;
                    self.realtime = whole.realtime;
                    self.coarseness = whole.coarseness.into();
                }
                Record::Zone(zone) => self.zones.push(Zone {
                    node: zone.node,
                    name: text(zone.name),
                    range: range(zone.start, zone.pages)?,
                    free_blocks: free_blocks(zone.free_blocks)?,
                }),
                Record::Total(total) => {
                    let kind = Kind::from_number(total.kind);
                    let sum = &mut self.totals[kind as usize];
                    require(kind != Kind::Hole)?;
                    *sum = range(*sum, total.pages)?.end;
                }
                Record::Cache(cache) => {
                    let (name, pages) = (text(cache.name), range(0, cache.pages)?.end);
                    self.caches.insert(cache.index, Cache { name, pages });
                }
                Record::Cma(area) => self.cma.push(range(area.start, area.pages)?),
                Record::Regions(regions) => self.add_regions(&regions)?,
            }
        }
        Ok(())
    }

    /// Puts in order what has been added. What contradicts the rest is malformed.
    pub(super) fn tidy(&mut self) {
        self.zones.sort_by_key(|zone| zone.range.start);
        self.cma.sort_by_key(|area| area.start);
        self.cma = joined(self.cma.drain(..));
        let claimed = self.regions.len() + self.zones.len();
        self.zones.truncate(MAX_ZONES);
        self.regions.sort_by_key(|region| region.range.start);
        (self.regions).dedup_by(|later, earlier| later.range.start < earlier.range.end);
        if self.regions.len() + self.zones.len() < claimed {
            self.packets.malformed = self.packets.malformed.max(1);
        }
    }

    fn add_regions(&mut self, regions: &maps::Regions<'_>) -> Result<(), Malformed> {
        let (mut start, mut list) = (regions.start, Reader::new(regions.list));
        while !list.is_empty() {
            let region = maps::Region::read(&mut list)?;
            let range = range(start, region.pages)?;
            start = range.end;
            self.regions.extend((region.pages > 0).then_some(Region {
                range,
                kind: region.kind,
                detail: region.detail,
            }));
        }
        Ok(())
    }
}

fn free_blocks(numbers: &[u8]) -> Result<Vec<u64>, Malformed> {
    let (mut numbers, mut counts) = (Reader::new(numbers), Vec::new());
    while !numbers.is_empty() {
        let count = numbers.number()?;
        require(counts.len() < MAX_ORDERS && count <= MAX_PAGES >> counts.len())?;
        counts.push(count);
    }
    Ok(counts)
}
