// SPDX-License-Identifier: GPL-2.0

//! Takes one CPU's samples, and enters what became of each in the books.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::family::Family;
use super::notes::Notes;
use super::overflows::Glimpse;
use super::overhead::InterruptMeter;
use super::packets::Packets;
use super::page_reader::SampleContext;
use super::session::Shared;
use super::spaces::Space;
use super::stacks::{Coder, Scene, Walker};
use super::stream::{Carrier, Outlet};
use super::tables::Counting;
use super::threads::Threads;
use crate::capture::packer::Packer;
use crate::capture::table::Key;
use crate::capture::work::{ORDINARY_WORK, WorkMeter};
use crate::sys::{board, interrupt::Interrupt};
use crate::wire::books::{Books, EventBooks};
use crate::wire::config::{Config, Modes};
use crate::wire::sample::{Head, Mode, Worth};

/// Which ticks are wanted, where not all are.
struct Filter {
    modes: Modes,
    family: Option<Arc<Family>>,
}

/// What became of a sample.
#[derive(Clone, Copy)]
pub(super) enum Fate {
    Recorded,
    Filtered,
    Lost,
}

impl Fate {
    /// Adds the sample's `weight` to the total that it belongs to.
    #[inline(always)]
    pub(super) fn enter(self, books: &mut Books, weight: u64) {
        let total = match self {
            Self::Recorded => &mut books.recorded,
            Self::Filtered => &mut books.filtered,
            Self::Lost => &mut books.lost,
        };
        *total = total.wrapping_add(weight);
    }
}

/// A thread's id, its mode and its PC.
type Place = (u64, Mode, u64);

/// Where samples go.
#[allow(clippy::large_enum_variant)] // A box would cost each sample a load.
pub(super) enum Sink {
    Packets(Packer<Packets>, Option<KBox<Coder>>),
    Table(KBox<Counting>),
}

/// Context of its methods: a tick, or an overflow.
pub(super) struct Recorder {
    pub(super) sink: Sink,
    pub(super) notes: Notes,
    pub(super) meter: InterruptMeter,
    filter: Option<Filter>,
    threads: Threads,
    walker: Option<KBox<Walker>>,
    /// When the session started.
    start: u64,
}

impl Recorder {
    /// Context: may sleep.
    #[inline(never)]
    pub(super) fn new(
        config: &Config,
        meter: InterruptMeter,
        outlet: Outlet,
        session: &Arc<Shared>,
        family: Option<Arc<Family>>,
    ) -> Result<Self> {
        let sink = match outlet.carrier {
            Carrier::Ring(ring, overwriter) => {
                let packets = Packets::new(ring, overwriter);
                Sink::Packets(Packer::new(packets, outlet.header), Coder::new(config)?)
            }
            Carrier::Tables(counting) => Sink::Table(counting),
        };
        let filtered = config.mode != Modes::All || family.is_some();
        Ok(Self {
            sink,
            notes: Notes::new(outlet.notes, session.clone(), outlet.header)?,
            meter,
            filter: filtered.then_some(Filter {
                modes: config.mode,
                family,
            }),
            threads: Threads::new(config)?,
            walker: Walker::new(config)?,
            start: session.start,
        })
    }

    /// The running totals, in which all that a table was given counts as recorded.
    #[inline(always)]
    pub(super) fn totals(&mut self) -> &mut Books {
        match &mut self.sink {
            Sink::Packets(packer, _) => &mut packer.closing.1,
            Sink::Table(counting) => &mut counting.totals,
        }
    }

    /// The same, once they have been dated `now`.
    #[inline(always)]
    pub(super) fn totals_at(&mut self, now: u64) -> &mut Books {
        match &mut self.sink {
            Sink::Packets(packer, _) => {
                packer.closing.0 = packer.units(now.wrapping_sub(self.start));
                &mut packer.closing.1
            }
            Sink::Table(counting) => &mut counting.totals,
        }
    }

    /// Whether samples have left the reader or the worker to be woken.
    #[inline(always)]
    pub(super) fn has_wakeups(&mut self) -> bool {
        match &mut self.sink {
            Sink::Packets(packer, _) => self.notes.needs_worker | packer.slots().needs_reader,
            Sink::Table(_) => self.notes.needs_worker,
        }
    }

    /// Wakes those.
    #[inline(never)]
    pub(super) fn send_wakeups(&mut self, session: &Shared) {
        if core::mem::take(&mut self.notes.needs_worker) {
            session.work_soon();
        }
        if let Sink::Packets(packer, _) = &mut self.sink {
            if core::mem::take(&mut packer.slots().needs_reader) {
                session.wake_soon();
            }
        }
    }

    /// The books.
    pub(super) fn books(&self) -> Books {
        match &self.sink {
            Sink::Packets(packer, _) => packer.closing.1,
            Sink::Table(counting) => counting.books(),
        }
    }

    /// Takes a sample or not. Without a `glimpse`, it is of the code that is interrupted.
    #[inline(always)]
    pub(super) fn sample(
        &mut self,
        now: u64,
        interrupt: &Interrupt,
        glimpse: Option<&Glimpse>,
        worth: Option<Worth>,
    ) -> Fate {
        if !self.wants(interrupt, glimpse) {
            return Fate::Filtered;
        }
        if !self.prepare() {
            return Fate::Lost;
        }
        let work = &self.meter.work;
        let (place, space) = locate(
            &mut self.threads,
            &mut self.notes,
            work,
            (interrupt, glimpse),
        );
        // The later samples of an interrupt repeat the first one's stack, at little cost.
        let has_time = || self.meter.budget.allows(now) && work.remaining() > -ORDINARY_WORK;
        let walker = self.walker.as_mut().filter(|_| has_time());
        // Made only where it is needed, since it goes through memory.
        let scene = || Scene {
            interrupt,
            glimpse,
            space,
            notes: &mut self.notes,
            work,
        };
        match (&mut self.sink, walker) {
            (Sink::Packets(packer, coder), walker) => {
                let time = packer.units(now.wrapping_sub(self.start));
                let head = || head(place, time);
                if let Some(worth) = worth {
                    packer.worth(worth);
                }
                match walker.zip(coder.as_mut()) {
                    Some((walker, coder)) => walker.write(coder, packer, &head(), scene()),
                    None => packer.sample(&head()),
                }
            }
            (Sink::Table(counting), walker) => {
                let Worth { event, weight } = worth.unwrap_or_default();
                let key = key(place, Some(event));
                match walker {
                    Some(walker) => walker.count(counting, &key, weight, scene()),
                    None => counting.count(&key, weight, None, |_, _| Ok(true)),
                }
            }
        }
        Fate::Recorded
    }

    /// Records where ticks were missed, if that is wanted and there is room.
    #[cold]
    pub(super) fn report_missed(&mut self, now: u64, interrupt: &Interrupt, count: u64) {
        if !(self.wants(interrupt, None) && self.prepare()) {
            return;
        }
        let work = &self.meter.work;
        let (place, _) = locate(&mut self.threads, &mut self.notes, work, (interrupt, None));
        match &mut self.sink {
            Sink::Packets(packer, _) => {
                let time = packer.units(now.wrapping_sub(self.start));
                packer.missed(&head(place, time), count);
            }
            Sink::Table(counting) => {
                counting.count(&key(place, None), count, None, |_, _| Ok(true))
            }
        }
    }

    /// Ends the stream. Context: the timer is stopped for good.
    pub(super) fn finish(&mut self, events: &[EventBooks]) {
        let now = board::now();
        self.totals_at(now);
        match &mut self.sink {
            Sink::Packets(packer, _) => packer.finish(events),
            Sink::Table(counting) => counting.finish(now.wrapping_sub(self.start), events),
        }
    }

    #[inline(always)]
    fn wants(&self, interrupt: &Interrupt, glimpse: Option<&Glimpse>) -> bool {
        self.filter.as_ref().is_none_or(|filter| {
            let (mode, pid) = match glimpse {
                Some(glimpse) => (glimpse.mode, glimpse.thread.pid),
                None => (interrupt.mode(), interrupt.thread().pid),
            };
            filter.modes.include(mode == Mode::User)
                && filter.family.as_ref().is_none_or(|it| it.contains(pid))
        })
    }

    /// Gets ready to take a record, unless the ring is full.
    #[inline(always)]
    fn prepare(&mut self) -> bool {
        if self.notes.are_outdated() {
            self.forget();
        }
        match &mut self.sink {
            Sink::Packets(packer, _) => packer.prepare(),
            Sink::Table(_) => true,
        }
    }

    #[cold]
    fn forget(&mut self) {
        self.notes.forget();
        self.threads.forget();
        // Frames that the group has seen are not noted again. A table knows them by thread.
        if let Sink::Packets(packer, _) = &mut self.sink {
            packer.end_group();
        }
    }
}

#[inline(always)]
fn key((thread, mode, pc): Place, event: Option<u8>) -> Key {
    Key {
        thread,
        pc,
        mode,
        event,
    }
}

#[inline(always)]
fn head((thread, mode, pc): Place, time: u64) -> Head {
    Head {
        time,
        thread,
        mode,
        pc,
    }
}

/// Identifies the thread, and sees to it that the place where it was gets a name.
#[inline(always)]
fn locate<'a>(
    threads: &'a mut Threads,
    notes: &mut Notes,
    work: &WorkMeter,
    (interrupt, glimpse): (&Interrupt, Option<&Glimpse>),
) -> (Place, Option<&'a mut Space>) {
    let (mode, pc) = glimpse.map_or((interrupt.mode(), interrupt.pc()), |it| (it.mode, it.pc));
    let (thread, mut space) = match glimpse.filter(|it| !it.is_of(interrupt)) {
        Some(switched_out) => (threads.recall(&switched_out.thread), None),
        None => threads.identify(interrupt, notes, work),
    };
    if mode != Mode::User {
        notes.kernel_address(pc, work);
    } else if let (Some(space), Some(memory)) = (&mut space, interrupt.user_memory()) {
        if !space.admit(
            &mut SampleContext {
                memory,
                notes,
                work,
            },
            pc,
        ) {
            space.give_up();
        }
    }
    ((thread, mode, pc), space)
}
