// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives each sample its thread and its stack, and counts equal samples together.

use std::collections::BTreeMap;
use std::mem;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rprof_symbols::Library;
use rprof_wire::description::thread_flag;
use rprof_wire::sample::{Head, Mode, Reading};
use rprof_wire::stacks::Stack;

use crate::catalog::Catalog;
use crate::counter::Counter;
use crate::event::Roster;
use crate::places::{Label, Places, Scope};
use crate::profile::{Function, Node, Process, Sample, Thread};
use crate::table::Id;
use crate::timeline::Lane;
use crate::unwind::{Context, Unwinder};
use crate::{Filter, Options, Profile};

/// Whose time a tick was.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Idle,
    Softirq,
    Task,
}

impl Owner {
    fn of(mode: Mode) -> Self {
        match mode {
            Mode::Idle => Self::Idle,
            Mode::Softirq => Self::Softirq,
            Mode::User | Mode::Kernel => Self::Task,
        }
    }
}

/// What follows from an [`Owner`] and the number of the task that was interrupted.
#[derive(Clone, Copy)]
struct Actor {
    thread: Id<Thread>,
    context: Context,
    wanted: bool,
}

/// What is remembered about one CPU of one session.
pub(crate) struct Cpu<'a> {
    catalog: &'a Catalog,
    number: u16,
    wanted: bool,
    depth: usize,
    actors: HashMap<(Owner, u64), Actor>,
    /// The last stack, outermost first. The next mostly starts alike, and needs no hashing so far.
    path: Vec<(Id<Label>, Id<Node>)>,
    /// One for each event. Empty, unless the timeline is requested.
    pub(crate) lanes: Vec<Lane>,
}

impl<'a> Cpu<'a> {
    pub(crate) fn new(
        catalog: &'a Catalog,
        number: u16,
        filter: &Filter,
        lane_count: usize,
    ) -> Self {
        Self {
            catalog,
            number,
            wanted: filter.cpus.contains(number.into()),
            depth: catalog.config().depth as usize,
            actors: HashMap::default(),
            path: Vec::new(),
            lanes: vec![Lane::default(); lane_count],
        }
    }
}

/// A profile in the making.
pub(crate) struct Tally<'a> {
    filter: &'a Filter,
    timeline: bool,
    places: Places<'a>,
    unwinder: Unwinder,
    roster: Roster,
    all_events: bool,
    /// Of each event.
    samples: Vec<IndexMap<Sample, u64, RandomState>>,
    missed: IndexMap<Id<Function>, u64, RandomState>,
    /// By session and id.
    counters: BTreeMap<(u32, u32), Counter>,
}

impl<'a> Tally<'a> {
    pub(crate) fn new(library: &'a Library, options: &'a Options, roster: Roster) -> Self {
        Self {
            filter: &options.filter,
            timeline: options.timeline,
            places: Places::new(library, options),
            unwinder: Unwinder::default(),
            all_events: options.all_events,
            samples: vec![IndexMap::default(); roster.events.len()],
            roster,
            missed: IndexMap::default(),
            counters: BTreeMap::new(),
        }
    }

    /// Counts a sample of the roster's `event`, and says whether it passed the filter.
    pub(crate) fn sample(
        &mut self,
        cpu: &mut Cpu<'a>,
        (event, weight): (usize, u64),
        head: &Head,
        stack: &Stack<'_>,
    ) -> bool {
        let Some(actor) = self.actor(cpu, head) else {
            return false;
        };
        let is_shown = event == self.roster.shown;
        if !is_shown && !self.all_events {
            return true;
        }
        let (ending, responsible_object) =
            self.unwinder
                .unwind(&mut self.places, &actor.context, head, stack);
        let sample = Sample {
            stack: self.intern_stack(&mut cpu.path),
            ending,
            responsible_object,
            thread: actor.thread,
            cpu: cpu.number,
            mode: head.mode,
        };
        let entry = self.samples[event].entry(sample);
        if let Some(lane) = cpu.lanes.get_mut(event) {
            lane.push(head.time, entry.index(), weight);
        }
        *entry.or_default() += weight;
        true
    }

    /// The events.
    pub(crate) fn roster(&mut self) -> &mut Roster {
        &mut self.roster
    }

    /// Counts ticks of the timer that were missed before `head`.
    pub(crate) fn missed(&mut self, cpu: &mut Cpu<'a>, head: &Head, count: u64) {
        let is_shown = self.roster.events[self.roster.shown].event.is_clock();
        if let Some(actor) = self.actor(cpu, head).filter(|_| is_shown) {
            let place = self.places.find(actor.context.scope(head.mode), head.pc);
            let missed = self.missed.entry(self.places[place].function).or_default();
            *missed = missed.saturating_add(count);
        }
    }

    /// Counts a reading. It belongs to the whole board, so only the filter's time applies.
    pub(crate) fn reading(&mut self, cpu: &Cpu<'a>, reading: Reading) {
        if self.filter.keeps_time(reading.time) {
            let counter = (self.counters.entry((cpu.catalog.session, reading.counter)))
                .and_modify(|counter| counter.add(reading))
                .or_insert_with(|| Counter::new(reading, cpu.catalog));
            counter.series.extend(self.timeline.then_some(reading));
        }
    }

    /// The counters that one session has read.
    pub(crate) fn counters(&self, session: u32) -> Vec<Counter> {
        let counters = self.counters.range((session, 0)..=(session, u32::MAX));
        let mut counters: Vec<_> = counters.map(|(_, counter)| counter.clone()).collect();
        for counter in &mut counters {
            counter.series.sort_by_key(|reading| reading.time);
        }
        counters
    }

    pub(crate) fn finish(mut self) -> Profile {
        self.missed.sort_by(|_, one, _, other| other.cmp(one));
        let Roster { mut events, shown } = self.roster;
        for (event, samples) in events.iter_mut().zip(self.samples) {
            event.samples = samples.into_iter().collect();
            event.timeline.sort_by_key(|lane| lane.session);
        }
        let timeline = events.get_mut(shown).map(|it| mem::take(&mut it.timeline));
        let samples = events.get_mut(shown).map(|it| mem::take(&mut it.samples));
        if events.iter().all(|it| it.event == Default::default()) {
            events.clear();
        }
        Profile {
            samples: samples.unwrap_or_default(),
            timeline: timeline.unwrap_or_default(),
            filter: self.filter.clone(),
            events,
            shown_event: shown,
            missed: self.missed.into_iter().collect(),
            ..self.places.profile
        }
    }

    fn intern_stack(&mut self, path: &mut Vec<(Id<Label>, Id<Node>)>) -> Id<Node> {
        let found = self.unwinder.places().iter().rev();
        let mut caller = None;
        for (depth, &place) in found.enumerate() {
            let label = self.places.label(place);
            if let Some(&(_, node)) = path.get(depth).filter(|step| step.0 == label) {
                caller = Some(node);
                continue;
            }
            for &frame in &self.places.labels[label] {
                caller = Some(self.places.profile.nodes.intern(Node { caller, frame }));
            }
            path.truncate(depth);
            path.extend(caller.map(|node| (label, node)));
        }
        caller.expect("a stack has the interrupted frame")
    }

    /// Whose tick it was, unless the filter leaves it out.
    #[inline]
    fn actor(&mut self, cpu: &mut Cpu<'a>, head: &Head) -> Option<Actor> {
        if !cpu.wanted || !self.filter.keeps_tick(head) {
            return None;
        }
        let key = (Owner::of(head.mode), head.thread);
        let actor = cpu.actors.get(&key).copied().unwrap_or_else(|| {
            let actor = self.introduce(cpu, key.0, head.thread);
            cpu.actors.insert(key, actor);
            actor
        });
        actor.wanted.then_some(actor)
    }

    #[cold]
    fn introduce(&mut self, cpu: &Cpu<'a>, owner: Owner, id: u64) -> Actor {
        let task = cpu.catalog.tasks.get(&(cpu.number, id));
        let thread = match (owner, task) {
            (Owner::Idle, _) => nobody("[idle]"),
            (Owner::Softirq, _) => nobody("[softirq]"),
            (Owner::Task, None) => nobody("[unknown]"),
            (Owner::Task, Some(task)) => cpu.catalog.resolve_thread(task),
        };
        let (catalog, generation) = (cpu.catalog, task.map_or(0, |task| task.kernel_generation));
        let context = Context {
            kernel: self.places.enter(catalog, Scope::Kernel { generation }),
            user: self
                .places
                .enter(catalog, Scope::user(catalog, cpu.number, task)),
            is_described: task.is_some(),
            is_32_bit: task.is_some_and(|task| task.flags & thread_flag::BITS_32 != 0),
            depth: cpu.depth,
        };
        Actor {
            wanted: self.filter.keeps_thread(&thread),
            thread: self.places.profile.threads.intern(thread),
            context,
        }
    }
}

pub(crate) fn nobody(name: &str) -> Thread {
    Thread {
        process: Process {
            pid: 0,
            start: 0,
            name: name.into(),
        },
        tid: 0,
        name: name.into(),
    }
}
