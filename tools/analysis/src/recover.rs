// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds a session's packets in an image of a board's memory, and makes a recording of them.
//!
//! No packet crosses a page, so it is contiguous in any image whose pages are uncompressed, which
//! `image` provides. A first pass chooses the session. A second, over only the chunks that had
//! packets, lists it.

mod flattened;
mod image;
mod kdump;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use memchr::memmem::Finder;
use rprof_wire::description::Description;
use rprof_wire::packet::{self, HEADER_SIZE, Header, MAGIC, MAX_SIZE, Packet, flag, stream};
use rprof_wire::sample::Cursor;

use self::image::{Image, open_image};
use crate::{Error, Input};

/// Small enough to stay in the processor's cache between the read and the search.
const CHUNK: u64 = 256 * 1024;
/// A longer run of missing packets is no damage to a ring: what lies before it is a stale copy.
const LONGEST_GAP: i64 = 64;
/// The most other sessions that are named.
const MOST_OTHERS: usize = 8;

/// What became of the packets in an image.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The session that was recovered.
    pub session: u32,
    /// Whether it is a flight recorder's.
    pub is_flight: bool,
    /// Its packets that are in the recording.
    pub recovered: u64,
    /// Those of them that were still being filled.
    pub open: u64,
    /// Its packets that were left out as damaged.
    pub damaged: u64,
    /// Its packets that were left out as copies, or as older than its rings.
    pub stale: u64,
    /// Its packets that are not in the image at all, going by the gaps in its sequence numbers.
    pub missing: u64,
    /// The packets of other sessions.
    pub foreign: u64,
    /// Some of those sessions.
    pub others: BTreeSet<u32>,
    /// The pages that a kdump file lists, but that are missing from it or corrupt.
    pub unreadable_page_count: u64,
    /// Whether the dump is truncated or corrupt, so that packets may be missing from it.
    pub is_partial_dump: bool,
}

/// Where a packet is, and which of two copies to prefer: the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    is_sealed: bool,
    length: usize,
    offset: u64,
}

/// Which of two sessions to prefer: the greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// The flight recorder's own memory was found, not just a copy from `/proc/profile/flight`.
    has_rings: bool,
    is_flight: bool,
    /// By the board's clock.
    start: Option<u64>,
    session: u32,
}

/// A recording that lies scattered in an image.
pub struct Recovery<'a> {
    image: Box<dyn Image + 'a>,
    packets: Vec<Found>,
    /// What was taken, and what was left out.
    pub findings: Findings,
}

impl<'a> Recovery<'a> {
    /// Finds the session that is `wanted`, or else the latest, a flight recorder's before any other.
    pub fn find(input: &'a Input<'a>, wanted: Option<u32>) -> Result<Self, Error> {
        let mut image = open_image(input)?;
        let (mut best, mut chunks, mut findings) = (None, Vec::new(), Findings::default());
        let all = (0..image.get_size()).step_by(CHUNK as usize);
        search(&mut *image, all, |offset, bytes| {
            let chunk = offset - offset % CHUNK;
            chunks.extend((chunks.last() != Some(&chunk)).then_some(chunk));
            let Some(candidate) = whole(bytes).and_then(|(packet, _)| Candidate::of(&packet))
            else {
                return;
            };
            if candidate.start.is_some() && findings.others.len() <= MOST_OTHERS {
                findings.others.insert(candidate.session);
            }
            if wanted.is_none_or(|wanted| wanted == candidate.session) {
                best = best.max(Some(candidate));
            }
        })?;
        findings.unreadable_page_count = image.count_unreadable_pages();
        findings.is_partial_dump = findings.unreadable_page_count > 0 || image.is_incomplete();
        let Some(best) = best else {
            let name = input.name().into();
            return Err(match wanted {
                Some(session) => Error::NoSession(name, session),
                None if findings.is_partial_dump => Error::NoPacketsInPartialDump(name),
                None => Error::NoPackets(name),
            });
        };
        findings.others.remove(&best.session);
        (findings.session, findings.is_flight) = (best.session, best.is_flight);

        let mut streams = BTreeMap::<u16, Vec<(Header, Found)>>::new();
        search(&mut *image, chunks.into_iter(), |offset, bytes| {
            let claimed = packet::session_of(bytes) == Some(best.session);
            let is_copy = Packet::unchecked(bytes).is_ok_and(|it| it.header.has(flag::REPEAT));
            match whole(bytes) {
                _ if claimed && is_copy && best.has_rings => findings.stale += 1,
                None => findings.damaged += u64::from(claimed),
                Some(_) if !claimed => findings.foreign += 1,
                Some((Packet { header, .. }, length)) => {
                    let found = Found {
                        is_sealed: !header.has(flag::OPEN),
                        length,
                        offset,
                    };
                    streams
                        .entry(header.stream)
                        .or_default()
                        .push((header, found));
                }
            }
        })?;

        let (mut packets, mut gap_count) = (Vec::new(), 0);
        // Descriptions, which have the highest numbers, go first.
        for (&number, all) in streams.iter().rev() {
            let kept = match number {
                stream::RESCUE => all.iter().map(|&(_, found)| found).collect(),
                _ => {
                    let (run, gaps) = latest_run(all);
                    gap_count += gaps;
                    run
                }
            };
            findings.stale += (all.len() - kept.len()) as u64;
            packets.extend(kept);
        }
        findings.missing = gap_count.saturating_sub(findings.damaged);
        findings.recovered = packets.len() as u64;
        findings.open = packets.iter().filter(|it| !it.is_sealed).count() as u64;
        Ok(Self {
            image,
            packets,
            findings,
        })
    }

    /// Writes the recording.
    pub fn write(&mut self, out: &mut dyn Write) -> io::Result<()> {
        for found in &self.packets {
            let mut buffer = [0; MAX_SIZE];
            let read = self
                .image
                .read_at(found.offset, &mut buffer[..found.length]);
            let mut bytes = read.map_err(io::Error::other)?.to_vec();
            if !found.is_sealed {
                packet::set_length(&mut bytes, found.length);
                packet::seal(&mut bytes, 0);
            }
            out.write_all(&bytes)?;
        }
        Ok(())
    }
}

impl Candidate {
    /// The session of a packet, if that is one of samples or of their descriptions.
    fn of(packet: &Packet<'_>) -> Option<Self> {
        let header = &packet.header;
        let mut start = None;
        if header.stream == stream::DESCRIPTIONS {
            let mut records = packet.records();
            while let Ok(Some(description)) = Description::read(&mut records) {
                if let Description::Session(session) = description {
                    start = Some(session.realtime_start);
                }
            }
        } else if header.cpu().is_none() || header.has(flag::OPEN) {
            return None;
        }
        let is_flight = header.has(flag::FLIGHT);
        Some(Self {
            has_rings: is_flight && !header.has(flag::REPEAT),
            is_flight,
            start,
            session: header.session,
        })
    }
}

/// Shows `visit` the offset of each magic number in the `chunks`, and the bytes from there on.
fn search(
    image: &mut dyn Image,
    chunks: impl Iterator<Item = u64>,
    mut visit: impl FnMut(u64, &[u8]),
) -> Result<(), Error> {
    /// Some AMD processors copy several times slower to just past the start of a page.
    #[repr(align(4096))]
    struct Buffer([u8; CHUNK as usize + MAX_SIZE]);

    let (finder, mut buffer) = (Finder::new(&MAGIC), Box::new(Buffer([0; _])));
    for base in chunks {
        let bytes = image.read_at(base, &mut buffer.0)?;
        let starts = finder.find_iter(bytes);
        for start in starts.take_while(|&start| (start as u64) < CHUNK) {
            visit(base + start as u64, &bytes[start..]);
        }
    }
    Ok(())
}

/// The packet that `bytes` start with, and how much of it can be trusted: all of a sealed one, and
/// of an open one as many records as are whole.
fn whole(bytes: &[u8]) -> Option<(Packet<'_>, usize)> {
    let packet = Packet::unchecked(bytes).ok()?;
    if !packet.header.has(flag::OPEN) {
        return Packet::parse(bytes).ok().map(|it| (it, it.bytes.len()));
    }
    let (mut cursor, mut records, mut length) = (Cursor::default(), packet.records(), HEADER_SIZE);
    while match packet.header.cpu() {
        Some(_) => matches!(cursor.read(&mut records), Ok(Some(_))),
        None => matches!(Description::read(&mut records), Ok(Some(_))),
    } {
        length = packet.bytes.len() - records.rest().len();
    }
    Some((packet, length))
}

/// One copy of each packet that was in a stream's ring at the end, in order, and the count of
/// sequence numbers between them that have no packet.
fn latest_run(all: &[(Header, Found)]) -> (Vec<Found>, u64) {
    // Nothing vouches for the number of an open packet, and numbers wrap.
    let sealed = || all.iter().filter(|(_, found)| found.is_sealed);
    let base = sealed().chain(all).next().map_or(0, |it| it.0.sequence);
    let number = |header: &Header| i64::from(header.sequence.wrapping_sub(base) as i32);
    let newest = sealed().map(|(header, _)| number(header)).max();

    let mut copies = BTreeMap::new();
    for (header, found) in all {
        let ahead = newest.map_or(1, |newest| number(header) - newest);
        if found.is_sealed || (1..=LONGEST_GAP).contains(&ahead) {
            let best = copies.entry(number(header)).or_insert(*found);
            *best = (*best).max(*found);
        }
    }
    let mut later = None;
    let run = copies.into_iter().rev().take_while(|&(number, _)| {
        let next = later.replace(number);
        next.is_none_or(|next| next - number <= LONGEST_GAP)
    });
    let run = Vec::from_iter(run);
    let gaps = run
        .array_windows()
        .map(|[later, earlier]| later.0.abs_diff(earlier.0) - 1);
    let packets = run.iter().rev().map(|&(_, found)| found);
    (packets.collect(), gaps.sum())
}
