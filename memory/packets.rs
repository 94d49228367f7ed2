// SPDX-License-Identifier: GPL-2.0

//! Makes a snapshot's packets one at a time, as they are read.

use kernel::prelude::*;

use super::snapshot::Snapshot;
use crate::capture::regions::DETAILS;
use crate::platform::{Array, array};
use crate::sys::board;
use crate::wire::bytes::Writer;
use crate::wire::maps::{Kind, Record, Region, Regions, Total, Zone};
use crate::wire::packet::{self, HEADER_SIZE, Header, MAX_SIZE, flag, stream};

const REGIONS_A_RECORD: usize = 64;
const LIST_SIZE: usize = REGIONS_A_RECORD * Region::MAX_SIZE;

/// How far a snapshot has been read.
pub(super) struct Packets {
    /// Of the next packet to be made.
    header: Header,
    /// The number of the next record, while there is one.
    next: Option<usize>,
    packet: Array<u8, MAX_SIZE>,
    /// `packet` has been made, and not yet read.
    is_pending: bool,
    list: Array<u8, LIST_SIZE>,
}

impl Packets {
    /// Context: may sleep.
    pub(super) fn new() -> Result<Self> {
        let header = Header::default();
        Ok(Self {
            header,
            next: None,
            packet: array(0)?,
            is_pending: false,
            list: array(0)?,
        })
    }

    /// Starts on a new snapshot.
    pub(super) fn restart(&mut self) {
        self.header = Header {
            stream: stream::MAPS,
            session: board::random(),
            ..Header::default()
        };
        (self.next, self.is_pending) = (Some(0), false);
    }

    /// Offers `take` each packet in turn, until it fails or there are no more.
    pub(super) fn read(
        &mut self,
        snapshot: &Snapshot,
        mut take: impl FnMut(&[u8]) -> Result,
    ) -> Result {
        loop {
            match (self.is_pending, self.next) {
                (true, _) => take(packet::trim(&*self.packet).ok_or(EIO)?)?,
                (false, Some(next)) => self.make(snapshot, next),
                (false, None) => return Ok(()),
            }
            self.is_pending = !self.is_pending;
        }
    }

    fn make(&mut self, snapshot: &Snapshot, first: usize) {
        self.header.open(&mut *self.packet);
        let mut length = HEADER_SIZE;
        self.next = (first..count(snapshot)).find(|&number| {
            let mut out = Writer::at(&mut *self.packet, length);
            if let Some(record) = record(snapshot, number, &mut self.list) {
                record.write(&mut out);
            }
            length = if out.fits() { out.position() } else { length };
            !out.fits()
        });
        packet::set_length(&mut *self.packet, length);
        packet::seal(
            &mut *self.packet,
            if self.next.is_none() { flag::LAST } else { 0 },
        );
        self.header.sequence = self.header.sequence.wrapping_add(1);
    }
}

#[derive(Clone, Copy)]
enum Section {
    Summary,
    Zones,
    Totals,
    Caches,
    Cma,
    Regions,
}

/// The sections, and how many numbers each has for its records.
fn sections(snapshot: &Snapshot) -> [(Section, usize); 6] {
    [
        (Section::Summary, 1),
        (Section::Zones, snapshot.zones.len()),
        (Section::Totals, Kind::Hole as usize),
        (Section::Caches, DETAILS),
        (Section::Cma, snapshot.cma.len()),
        (
            Section::Regions,
            snapshot.regions.count().div_ceil(REGIONS_A_RECORD),
        ),
    ]
}

fn count(snapshot: &Snapshot) -> usize {
    sections(snapshot).iter().map(|(_, count)| count).sum()
}

/// The record with this number, if there is one. It may borrow `list`.
fn record<'a>(
    snapshot: &'a Snapshot,
    mut index: usize,
    list: &'a mut [u8; LIST_SIZE],
) -> Option<Record<'a>> {
    let (section, _) = sections(snapshot).into_iter().find(|&(_, count)| {
        index
            .checked_sub(count)
            .map(|later| index = later)
            .is_none()
    })?;
    let mut out = Writer::at(list, 0);
    Some(match section {
        Section::Summary => Record::Snapshot(snapshot.summary),
        Section::Zones => {
            let zone = snapshot.zones.get(index)?;
            zone.free_blocks()
                .iter()
                .for_each(|&blocks| out.number(blocks));
            let (node, start, pages, name) = (zone.node, zone.start, zone.pages, zone.name());
            Record::Zone(Zone {
                node,
                start,
                pages,
                name,
                free_blocks: out.finish()?,
            })
        }
        Section::Totals => Record::Total(Total {
            kind: index as u8,
            pages: *snapshot.totals.get(index)?,
        }),
        Section::Caches => Record::Cache(snapshot.caches.get(index)?),
        Section::Cma => Record::Cma(*snapshot.cma.get(index)?),
        Section::Regions => {
            let first = index.checked_mul(REGIONS_A_RECORD)?;
            let regions = (first..)
                .take(REGIONS_A_RECORD)
                .map_while(|it| snapshot.regions.get(it));
            regions.for_each(|(_, region)| region.write(&mut out));
            Record::Regions(Regions {
                start: snapshot.regions.get(first)?.0,
                list: out.finish()?,
            })
        }
    })
}
