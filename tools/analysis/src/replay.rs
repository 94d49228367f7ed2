// SPDX-License-Identifier: MIT OR Apache-2.0

//! The second pass over the inputs: decodes each CPU's packets in order, and settles its books.

use std::collections::BTreeMap;
use std::{iter, mem};

use rprof_symbols::Library;
use rprof_wire::decoder::{Decoder, Event};
use rprof_wire::packet::{MAX_SIZE, Packet, flag, stream};
use rprof_wire::sample::{Head, Reading, Worth};

use crate::books::{Account, Board, Session};
use crate::catalog::Catalog;
use crate::event::Roster;
use crate::ledger::Ledger;
use crate::order::Order;
use crate::survey::Survey;
use crate::tally::{Cpu, Tally};
use crate::timeline::Lane;
use crate::{Error, Input, Options, Profile, text};

/// The most that all samples may weigh together, so that no sum of them overflows, even in JSON.
const MOST_WEIGHT: u64 = 1 << 53;

/// Where each CPU's stream has got to, by session and CPU.
pub(crate) type Marks = BTreeMap<(u32, u16), Mark>;

/// What a stream's later packets depend on.
#[derive(Default)]
pub(crate) struct Mark {
    decoder: Decoder,
    ledgers: Vec<Ledger>,
    worth: Worth,
}

/// One CPU's stream.
struct Stream<'a> {
    order: &'a mut Order,
    decoder: Decoder,
    cpu: Cpu<'a>,
    /// For each of the session's events, its index in the roster and its ledger.
    events: Vec<(usize, Ledger)>,
    /// Whether events have books of their own, of which the stream's are only the sum.
    has_events: bool,
    worth: Worth,
    /// The time that the profile counts from.
    origin: u64,
    /// What came before this time is left out. It is earlier than that for a CPU that had stopped.
    since: u64,
    /// As in [`Account`].
    stopped: Option<u64>,
    /// The latest time that the stream has told of.
    end: u64,
    /// As in [`Lane`]. `None` if the session has no tables or the timeline is not requested.
    table_times: Option<Vec<u64>>,
}

impl<'a> Stream<'a> {
    /// `spare` is what is left of [`MOST_WEIGHT`].
    fn decode(&mut self, packet: &Packet<'_>, tally: &mut Tally<'a>, spare: &mut u64) {
        let (origin, since, mut is_malformed) = (self.origin, self.since, false);
        let moved = |head: Head| {
            let time = head.time.saturating_sub(origin);
            (head.time >= since).then_some(Head { time, ..head })
        };
        let outcome = self.decoder.decode(packet, |event| match event {
            Event::Worth(worth) => self.worth = worth,
            Event::Sample(head, stack) => {
                let Worth { event, weight } = self.worth;
                let entry = self.events.get_mut(usize::from(event));
                let Some((event, ledger)) = entry.filter(|_| (1..=*spare).contains(&weight)) else {
                    is_malformed = true;
                    return;
                };
                *spare -= weight;
                let Some(head) = moved(head) else {
                    return ledger.early_sample(weight);
                };
                self.end = self.end.max(head.time);
                let kept = tally.sample(&mut self.cpu, (*event, weight), &head, &stack);
                ledger.sample(weight, kept);
            }
            Event::Missed(head, count) => {
                if let Some(head) = moved(head) {
                    tally.missed(&mut self.cpu, &head, count);
                    if !self.has_events {
                        self.events[0].1.add_missed(count);
                    }
                }
            }
            Event::Reading(reading) => {
                if let Some(time) = reading.time.checked_sub(origin) {
                    tally.reading(&self.cpu, Reading { time, ..reading });
                }
            }
            Event::Books(time, books) => {
                self.end = self.end.max(time.saturating_sub(origin));
                if let Some(times) = &mut self.table_times {
                    times.extend((times.last() < Some(&self.end)).then_some(self.end));
                }
                if !self.has_events {
                    self.events[0].1.books(books, time < since);
                }
            }
            Event::EventBooks(it) => {
                let entry = self.events.get_mut(usize::from(it.event));
                if let Some((event, ledger)) = entry.filter(|_| self.has_events) {
                    ledger.books(it.books, false);
                    tally.roster().events[*event].is_polled |= it.is_polled;
                }
            }
        });
        if outcome.is_err() || is_malformed {
            self.order.note_malformed();
        }
        if packet.header.has(flag::LAST) {
            // Frees the stack snapshots, which would otherwise add up over all sessions.
            self.decoder = Decoder::default();
        }
    }

    /// Adds its books to each event's, and returns those of the event that is shown.
    fn settle(&self, cpu: u16, roster: &mut Roster) -> Account {
        let mut account = Account {
            cpu,
            packets: self.order.packets(),
            ended: self.order.ended(),
            stopped: self.stopped,
            ..Account::default()
        };
        for (event, ledger) in &self.events {
            let (books, lost_on_link) = ledger.settle();
            roster.events[*event].books.add(&books);
            if *event == roster.shown {
                (account.books, account.lost_on_link) = (books, lost_on_link);
                account.excluded = ledger.count_excluded();
            }
        }
        account
    }
}

pub(crate) fn replay(
    inputs: &[Input<'_>],
    mut survey: Survey,
    library: &Library,
    options: &Options,
) -> Result<Profile, Error> {
    resume(inputs, &mut survey, &mut Marks::new(), library, options)
}

/// The profile of the `inputs` that follow the `marks`, which are moved on.
pub(crate) fn resume(
    inputs: &[Input<'_>],
    survey: &mut Survey,
    marks: &mut Marks,
    library: &Library,
    options: &Options,
) -> Result<Profile, Error> {
    let catalogs = &survey.catalogs;
    let roster = Roster::new(catalogs.values(), options.event)?;
    let sessions = catalogs.values().map(|catalog| {
        let window = survey.windows.get(&catalog.session);
        session(catalog, window.map(|window| window.start(catalog.restart)))
    });
    let mut sessions: Vec<_> = sessions.collect();
    let mut streams = BTreeMap::new();
    let lane_count = usize::from(options.timeline) * roster.events.len();
    for (&(id, number), order) in &mut survey.orders {
        let (index, _, catalog) = catalogs.get_full(&id).expect("each stream has a session");
        if number == stream::DESCRIPTIONS {
            sessions[index].descriptions = order.packets();
        } else if number < stream::FIRST_SPECIAL {
            let events = roster.indices(catalog).into_iter();
            let mark = marks.remove(&(id, number)).unwrap_or_default();
            let ledgers = mark
                .ledgers
                .into_iter()
                .chain(iter::repeat(Ledger::default()));
            let origin = sessions[index].overwritten.unwrap_or(0);
            let tail = survey.windows.get(&id).and_then(|it| it.tail(number));
            let stream = Stream {
                order,
                decoder: mark.decoder,
                cpu: Cpu::new(catalog, number, &options.filter, lane_count),
                events: events.zip(ledgers).collect(),
                has_events: !catalog.config().event.is_empty(),
                worth: mark.worth,
                origin,
                since: tail.map_or(origin, |(_, start)| start.min(origin)),
                stopped: tail.map(|(early, _)| early),
                end: 0,
                table_times: (options.timeline && catalog.config().table != 0).then(Vec::new),
            };
            streams.insert((id, number), (index, stream));
        }
    }

    let mut tally = Tally::new(library, options, roster);
    let (mut buffer, mut spare) = ([0; MAX_SIZE], MOST_WEIGHT);
    for input in inputs {
        input.scan(|_, packet| {
            let header = &packet.header;
            let Some((_, stream)) = streams.get_mut(&(header.session, header.stream)) else {
                return Ok(());
            };
            if let Some(late) = stream.order.turn(header) {
                for position in late {
                    let late = inputs[position.input].packet_at(position.offset, &mut buffer)?;
                    stream.decode(&late, &mut tally, &mut spare);
                }
                stream.decode(packet, &mut tally, &mut spare);
            }
            Ok(())
        })?;
    }

    for ((id, cpu), (index, stream)) in streams {
        let session = &mut sessions[index];
        session.duration = session.duration.max(stream.end);
        session.cpus.push(stream.settle(cpu, tally.roster()));
        let mark = Mark {
            decoder: stream.decoder,
            ledgers: stream.events.iter().map(|(_, it)| it.next()).collect(),
            worth: stream.worth,
        };
        marks.insert((id, cpu), mark);
        for (event, lane) in iter::zip(&mut tally.roster().events, stream.cpu.lanes) {
            event.timeline.push(Lane {
                session: index,
                cpu,
                table_times: stream.table_times.clone().unwrap_or_default(),
                ..lane
            });
        }
    }
    for session in &mut sessions {
        session.counters = tally.counters(session.id);
    }
    let warnings = library.warnings();
    let warnings = warnings
        .iter()
        .map(|warning| text(warning.to_string().as_bytes()));
    let mut profile = Profile {
        sessions,
        has_snapshots: survey.has_snapshots,
        damage: mem::take(&mut survey.damage),
        warnings: warnings.collect(),
        ..tally.finish()
    };
    profile.add_unattributed_missed();
    Ok(profile)
}

fn session(catalog: &Catalog, overwritten: Option<u64>) -> Session {
    let later = |time: u64| time.saturating_add(overwritten.unwrap_or(0));
    Session {
        id: catalog.session,
        overwritten,
        is_complete_run: overwritten.is_none() && catalog.is_complete_run(),
        board: catalog.board.clone().map(|board| Board {
            start: later(board.start),
            monotonic_start: later(board.monotonic_start),
            ..board
        }),
        settings: catalog.settings.values().cloned().collect(),
        ..Session::default()
    }
}
