// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads snapshots from all through some recordings, one at a time, and places each in time.

use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rprof_wire::packet::{MAX_SIZE, stream};

use super::Snapshot;
use crate::books::Session;
use crate::order::{Order, Position};
use crate::{Error, Input};

/// A whole snapshot, and when it was taken.
#[derive(Debug)]
pub struct Moment {
    /// An index of [`Profile::sessions`](crate::Profile::sessions).
    pub session: usize,
    /// Nanoseconds since the start of that session. One that was taken earlier has zero.
    pub time: u64,
    /// What memory was like.
    pub snapshot: Snapshot,
}

#[derive(Default)]
struct Found {
    order: Order,
    packets: Vec<Position>,
    /// The sessions of samples that it lies between in its input.
    neighbours: [Option<u32>; 2],
}

/// A snapshot whose time is known, and whose other packets are not decoded yet.
struct Candidate<'a> {
    session: usize,
    time: u64,
    found: &'a Found,
}

/// Passes to `visit` at most `max_count` snapshots, evenly spread, in the order of `sessions`.
///
/// With a `time_range`, the candidates are those in it and the nearest on each side of it. Returns
/// the number of snapshots that `time_range` does not exclude. Snapshots that lack a packet, or that
/// belong to none of the `sessions`, are counted but skipped.
pub fn series(
    inputs: &[Input<'_>],
    sessions: &[Session],
    time_range: Option<&Range<u64>>,
    max_count: usize,
    mut visit: impl FnMut(Moment),
) -> Result<usize, Error> {
    let all_found = find(inputs)?;
    let mut candidates = Vec::new();
    for found in &all_found {
        if found.order.ended() && found.order.packets().missing == 0 {
            let header = decode_until(inputs, found, |snapshot| snapshot.page_size > 0)?;
            let location = place(&header, found, sessions).filter(|_| header.page_size > 0);
            candidates.extend(location.map(|(session, time)| Candidate {
                session,
                time,
                found,
            }));
        }
    }
    let unusable_count = all_found.len() - candidates.len();
    candidates.sort_by_key(|candidate| (candidate.session, candidate.time));
    let selected: Vec<_> = candidates
        .chunk_by(|left, right| left.session == right.session)
        .flat_map(|in_session| select_enclosing(in_session, time_range))
        .collect();

    let visit_count = selected.len().min(max_count);
    for step in 0..visit_count {
        let candidate = selected[step * (selected.len() - 1) / (visit_count - 1).max(1)];
        let mut snapshot = decode_until(inputs, candidate.found, |_| false)?;
        snapshot.tidy();
        if snapshot.is_whole() {
            visit(Moment {
                session: candidate.session,
                time: candidate.time,
                snapshot,
            });
        }
    }
    Ok(selected.len() + unusable_count)
}

/// The `candidates` of one session from the last at or before the start of `time_range` to the
/// first at or after its end. Snapshots with equal times stay together.
fn select_enclosing<'a>(
    candidates: &'a [Candidate<'a>],
    time_range: Option<&Range<u64>>,
) -> impl Iterator<Item = &'a Candidate<'a>> + use<'a> {
    let Range { start, end } = time_range.cloned().unwrap_or(0..u64::MAX);
    let times = candidates.iter().map(|candidate| candidate.time);
    let first_time = times.clone().rfind(|&time| time <= start).unwrap_or(start);
    let last_time = times.clone().find(|&time| time >= end).unwrap_or(end);
    (candidates.iter()).filter(move |candidate| (first_time..=last_time).contains(&candidate.time))
}

/// Decodes the packets of `found` until `is_sufficient` returns true, or to the last.
fn decode_until(
    inputs: &[Input<'_>],
    found: &Found,
    is_sufficient: fn(&Snapshot) -> bool,
) -> Result<Snapshot, Error> {
    let mut buffer = [0; MAX_SIZE];
    let mut snapshot = Snapshot {
        packets: found.order.packets(),
        ended: true,
        ..Snapshot::default()
    };
    for position in &found.packets {
        let packet = inputs[position.input].packet_at(position.offset, &mut buffer)?;
        snapshot.packets.malformed += u64::from(snapshot.add(&packet).is_err());
        if is_sufficient(&snapshot) {
            break;
        }
    }
    Ok(snapshot)
}

fn find(inputs: &[Input<'_>]) -> Result<Vec<Found>, Error> {
    let mut all = IndexMap::<u32, Found, RandomState>::default();
    for (index, input) in inputs.iter().enumerate() {
        let (mut latest, mut settled) = (None, all.len());
        input.scan(|offset, packet| {
            let header = &packet.header;
            if header.stream == stream::MAPS {
                let position = Position {
                    input: index,
                    offset,
                };
                let found = all.entry(header.session).or_insert_with(|| Found {
                    neighbours: [latest, None],
                    ..Found::default()
                });
                if found.order.note(header, position) {
                    found.packets.push(position);
                }
            } else if header.stream < stream::FIRST_SPECIAL {
                latest = Some(header.session);
                for found in all[settled..].values_mut() {
                    found.neighbours[1] = latest;
                }
                settled = all.len();
            }
            Ok(())
        })?;
    }
    Ok(all.into_values().collect())
}

/// The neighbour that is nearest by the board's monotonic clock, and the time in it.
fn place(snapshot: &Snapshot, found: &Found, sessions: &[Session]) -> Option<(usize, u64)> {
    let taken = snapshot.monotonic_time;
    let places = found.neighbours.iter().flatten().filter_map(|&id| {
        let index = sessions.iter().position(|session| session.id == id)?;
        let start = sessions[index].board.as_ref()?.monotonic_start;
        let time = taken.saturating_sub(start).min(sessions[index].duration);
        Some((taken.abs_diff(start + time), (index, time)))
    });
    places.min().map(|(_, place)| place)
}
