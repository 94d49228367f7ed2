// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a profile of each interval of a session that is still running, and adds such profiles up.
//!
//! Only descriptions and the state of the decoders outlast an interval. The intervals of a session
//! add up to what [`analyse`](crate::analyse) makes of all its packets.

use std::slice;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rprof_symbols::Library;

use crate::books::Session;
use crate::event::Event;
use crate::pack::{self, Decoders, Needs};
use crate::profile::{Frame, Function, Node, Sample};
use crate::replay::{self, Marks};
use crate::survey::Survey;
use crate::table::{Id, Table};
use crate::{Error, Input, Options, Profile};

/// A session whose packets arrive in order.
#[derive(Default)]
pub struct Live {
    survey: Survey,
    marks: Marks,
    /// These run ahead of the marks' own, to find the files that the samples touch.
    scouts: Decoders,
    files_seen: HashSet<u64>,
    /// When the last interval ended.
    time: u64,
}

impl Live {
    /// The profile of the next `packets`. First, `supply` may give `library` what they need: files
    /// when they are first touched, and JIT maps, which grow, every time.
    pub fn interval(
        &mut self,
        packets: &[u8],
        library: &Library,
        supply: impl FnOnce(Needs),
    ) -> Result<Profile, Error> {
        let input = Input::from_bytes(packets);
        let inputs = slice::from_ref(&input);
        self.survey.extend(inputs, library)?;

        let mut needs = pack::touched(&input, &self.survey, &mut self.scouts)?;
        (needs.files).retain(|(id, file)| self.files_seen.insert(*id) && library.lacks(file));
        supply(needs);

        let options = Options {
            all_events: true,
            ..Options::default()
        };
        let (survey, marks) = (&mut self.survey, &mut self.marks);
        let mut profile = replay::resume(inputs, survey, marks, library, &options)?;
        for session in &mut profile.sessions {
            session.duration = session.duration.saturating_sub(self.time);
            self.time += session.duration;
            // The ticks that follow belong to the next interval.
            session.cpus.iter_mut().for_each(|cpu| cpu.ended = true);
        }
        Ok(profile)
    }
}

/// Adds an `interval`, or a sum of them, to the `sum` of those before it, which were sampled on
/// the same events. Counters are left out.
pub fn add(sum: &mut Profile, interval: &Profile) {
    let objects = renumber(&interval.objects, |object, _| {
        sum.objects.intern(object.clone())
    });
    let functions = renumber(&interval.functions, |function, _| {
        sum.functions.intern(Function {
            object: objects[function.object.index()],
            ..function.clone()
        })
    });
    let frames = renumber(&interval.frames, |&frame, _| {
        let function = functions[frame.function.index()];
        sum.frames.intern(Frame { function, ..frame })
    });
    let nodes = renumber(&interval.nodes, |node, earlier| {
        sum.nodes.intern(Node {
            caller: node.caller.map(|caller| earlier[caller.index()]),
            frame: frames[node.frame.index()],
        })
    });
    let threads = renumber(&interval.threads, |thread, _| {
        sum.threads.intern(thread.clone())
    });

    let renumbered = |&(sample, count): &(Sample, u64)| {
        let sample = Sample {
            stack: nodes[sample.stack.index()],
            thread: threads[sample.thread.index()],
            responsible_object: sample.responsible_object.map(|id| objects[id.index()]),
            ..sample
        };
        (sample, count)
    };
    gather(&mut sum.samples, interval.samples.iter().map(renumbered));
    for (index, event) in interval.events.iter().enumerate() {
        if index == sum.events.len() {
            sum.events.push(Event {
                books: Default::default(),
                samples: Vec::new(),
                timeline: Vec::new(),
                ..*event
            });
        }
        let total = &mut sum.events[index];
        total.is_polled |= event.is_polled;
        total.books.add(&event.books);
        gather(&mut total.samples, event.samples.iter().map(renumbered));
    }

    let mut missed: HashMap<_, _> = sum.missed.drain(..).collect();
    for (function, count) in &interval.missed {
        let total = missed.entry(functions[function.index()]).or_default();
        *total = total.saturating_add(*count);
    }
    sum.missed.extend(missed);
    (sum.missed).sort_by_key(|&(function, count)| (!count, function));

    for (object, reason) in &interval.unavailable {
        (sum.unavailable).insert(objects[object.index()], reason.clone());
    }
    for session in &interval.sessions {
        add_session(&mut sum.sessions, session);
    }
}

/// Adds `more`. Equal samples are merged only when room runs out, which keeps the time for that in
/// proportion to what is added.
fn gather(samples: &mut Vec<(Sample, u64)>, more: impl ExactSizeIterator<Item = (Sample, u64)>) {
    if samples.len() + more.len() > samples.capacity() {
        let mut merged = IndexMap::<_, u64, RandomState>::default();
        for (sample, count) in samples.drain(..) {
            *merged.entry(sample).or_default() += count;
        }
        samples.reserve(2 * (merged.len() + more.len()));
        samples.extend(merged);
    }
    samples.extend(more);
}

/// The new number of each of a table's values. `copy` is shown the numbers so far.
fn renumber<T: std::hash::Hash + Eq>(
    table: &Table<T>,
    mut copy: impl FnMut(&T, &[Id<T>]) -> Id<T>,
) -> Vec<Id<T>> {
    let mut numbers = Vec::with_capacity(table.count());
    for (_, value) in table.iter() {
        numbers.push(copy(value, &numbers));
    }
    numbers
}

fn add_session(sessions: &mut Vec<Session>, later: &Session) {
    let mut sum = Session {
        counters: Vec::new(),
        ..later.clone()
    };
    let Some(earlier) = sessions.last_mut().filter(|last| last.id == later.id) else {
        return sessions.push(sum);
    };
    sum.duration += earlier.duration;
    // A session's accounts only ever gain CPUs.
    for account in &mut sum.cpus {
        if let Some(earlier) = earlier.cpus.iter().find(|it| it.cpu == account.cpu) {
            account.books.add(&earlier.books);
            account.lost_on_link += earlier.lost_on_link;
            account.excluded += earlier.excluded;
        }
    }
    *earlier = sum;
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rprof_symbols::Sources;
    use rprof_wire::{packet::stream, scan::Scanner};

    use super::*;

    fn stacks(profile: &Profile) -> BTreeMap<Vec<&str>, u64> {
        let mut stacks = BTreeMap::new();
        for (sample, count) in &profile.samples {
            let frames = profile.stack(sample.stack);
            let names = frames.map(|frame| &*profile.functions[frame.function].name);
            let thread = &*profile.threads[sample.thread].name;
            *stacks.entry(names.chain([thread]).collect()).or_default() += count;
        }
        stacks
    }

    #[test]
    fn a_sum_grows_with_distinct_samples_and_not_with_time() {
        let input = Input::from_bytes(include_bytes!("../../../tests/host/recordings/v1-fp.rprof"));
        let library = Library::new(Sources::default());
        let interval = crate::analyse(&[input], &library, &Options::default()).unwrap();
        let mut sum = Profile::default();
        (0..1000).for_each(|_| add(&mut sum, &interval));
        assert!(sum.samples.len() <= 8 * interval.samples.len());
        let total: u64 = sum.samples.iter().map(|it| it.1).sum();
        assert_eq!(total, 1000 * interval.books().recorded);
    }

    #[test]
    fn intervals_add_up_to_the_whole_wherever_they_are_cut() {
        let recordings: [&[u8]; 3] = [
            include_bytes!("../../../tests/host/recordings/v1-none.rprof"),
            include_bytes!("../../../tests/host/recordings/v1-fp.rprof"),
            include_bytes!("../../../tests/host/recordings/v1-full.rprof"),
        ];
        for recording in recordings {
            let library = || Library::new(Sources::default());
            let input = Input::from_bytes(recording);
            let whole = crate::analyse(&[input], &library(), &Options::default()).unwrap();
            let mut packets = Vec::from_iter(Scanner::new(recording).flatten());
            packets.sort_by_key(|packet| packet.header.stream != stream::HOST);
            for length in 1..=3 {
                let (mut live, mut sum, library) = (Live::default(), Profile::default(), library());
                for interval in packets.chunks(length) {
                    let bytes = Vec::from_iter(interval.iter().map(|it| it.bytes)).concat();
                    add(&mut sum, &live.interval(&bytes, &library, drop).unwrap());
                }
                assert_eq!(stacks(&sum), stacks(&whole));
                assert_eq!(sum.books(), whole.books());
                assert_eq!(sum.sessions[0].duration, whole.sessions[0].duration);
            }
        }
    }
}
