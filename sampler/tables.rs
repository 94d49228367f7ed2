// SPDX-License-Identifier: GPL-2.0

//! A CPU's two tables: its ticks count in one while the reader turns the other into packets.
//!
//! ```text
//!            +--------- full --------->+
//!  Counting  |                         |  Packing --> the CPU's ring of packets
//!            +<-------- empty ---------+
//! ```
//!
//! While the reader has the other table, ticks go on counting in theirs, however long that takes.

use kernel::prelude::*;

use super::stacks::{Coder, KERNEL_FRAMES};
use crate::capture::packer::{Packer, Slot};
use crate::capture::table::{Key, Side, Stack, Table};
use crate::capture::work::Postponed;
use crate::memory::counters;
use crate::platform::gfp;
use crate::sys::board;
use crate::sys::ring::{self, Consumer, Producer};
use crate::wire::books::{Books, EventBooks};
use crate::wire::config::{Config, Stacks};
use crate::wire::events::{MAX_EVENTS, PerEvent};
use crate::wire::packet::Header;
use crate::wire::sample::{Head, Worth};

/// How long a table counts.
const INTERVAL_NS: u64 = 9_800_000_000;
/// The same for one that is filling.
const SHORTEST_INTERVAL_NS: u64 = 1_000_000_000;

/// A table that has been swapped out, and how things stood then.
struct Full {
    table: Table,
    /// Nanoseconds since the session started.
    time: u64,
    books: Books,
    events: PerEvent<EventBooks>,
    is_last: bool,
}

/// The most frames in a stack, if there are stacks.
fn frames(config: &Config) -> Option<usize> {
    let frames = (config.depth as usize).saturating_add(KERNEL_FRAMES);
    (config.stacks != Stacks::None).then_some(frames)
}

/// About how many bytes one CPU's tables take.
pub(super) fn bytes(config: &Config) -> usize {
    Table::bytes(config.table as usize, frames(config)).saturating_mul(2)
}

/// Makes both ends. The packets start with `header`. Context: may sleep.
pub(super) fn new(
    config: &Config,
    packets: Producer<Slot>,
    header: Header,
    counters_since: Option<u64>,
) -> Result<(KBox<Counting>, KBox<Packing>)> {
    let seed = (u64::from(board::random()) << 32) | 1;
    let table = || Table::new(config.table as usize, frames(config), seed);
    let (full, to_pack) = ring::new(1, || None)?;
    let (mut emptied, empty) = ring::new(1, || None)?;
    *emptied.current() = Some(table()?);
    emptied.publish();
    let counting = Counting {
        table: table()?,
        totals: Books::default(),
        overflow: [0; MAX_EVENTS],
        swapped: 0,
        full,
        empty,
    };
    let mut packer = Packer::new(packets, header);
    packer.suit_units_to(SHORTEST_INTERVAL_NS / 1000);
    let packing = Packing {
        full: to_pack,
        empty: emptied,
        current: None,
        packer,
        coder: Coder::new(config)?,
        counters_since,
    };
    Ok((KBox::new(counting, gfp())?, KBox::new(packing, gfp())?))
}

/// The ticks' end. Context of its methods: a tick.
pub(super) struct Counting {
    table: Table,
    /// The books, but for the overflow.
    pub(super) totals: Books,
    /// The samples of each event that have been evicted.
    overflow: [u64; MAX_EVENTS],
    /// When the table took over.
    swapped: u64,
    full: Producer<Option<Full>>,
    empty: Consumer<Option<Table>>,
}

impl Counting {
    /// As [`Table::count`].
    #[inline(always)]
    pub(super) fn count(
        &mut self,
        key: &Key,
        weight: u64,
        stack: Option<&Stack<'_>>,
        admit: impl FnMut(Side, u64) -> Result<bool, Postponed>,
    ) {
        if let Some(Worth { event, weight }) = self.table.count(key, weight, stack, admit) {
            if let Some(overflow) = self.overflow.get_mut(usize::from(event)) {
                *overflow = overflow.wrapping_add(weight);
            }
        }
    }

    /// The books.
    pub(super) fn books(&self) -> Books {
        let mut books = self.totals;
        self.overflow.iter().for_each(|&count| books.lose(count));
        books
    }

    /// Hands the table to the reader, if that has given the other back, and if it is time or it
    /// is `wanted` now. Returns whether it did.
    pub(super) fn swap_if_due(&mut self, time: u64, wanted: bool, events: &[EventBooks]) -> bool {
        let interval = match self.table.is_filling() {
            true => SHORTEST_INTERVAL_NS,
            false => INTERVAL_NS,
        };
        if !wanted && time < self.swapped.saturating_add(interval) {
            return false;
        }
        let Some(empty) = self.empty.oldest().and_then(Option::take) else {
            return false;
        };
        self.empty.release();
        self.swap(empty, time, events, false);
        true
    }

    /// Hands over the last table.
    pub(super) fn finish(&mut self, time: u64, events: &[EventBooks]) {
        self.swap(Table::default(), time, events, true);
    }

    fn swap(&mut self, next: Table, time: u64, all: &[EventBooks], is_last: bool) {
        let mut events = PerEvent::default();
        for (&(mut event), &overflow) in all.iter().zip(&self.overflow) {
            event.books.lose(overflow);
            _ = events.push(event);
        }
        // There are only two tables, so there is room, and the slot holds nothing to be freed.
        *self.full.current() = Some(Full {
            books: self.books(),
            table: core::mem::replace(&mut self.table, next),
            time,
            events,
            is_last,
        });
        self.full.publish();
        self.swapped = time;
    }
}

/// The reader's end. Context of its methods: may sleep.
pub(super) struct Packing {
    full: Consumer<Option<Full>>,
    empty: Producer<Option<Table>>,
    /// The table that is partly packed.
    current: Option<Full>,
    packer: Packer<Producer<Slot>>,
    coder: Option<KBox<Coder>>,
    /// When the session started, if the named counters go in this CPU's stream.
    counters_since: Option<u64>,
}

impl Packing {
    /// Whether there is anything to pack.
    pub(super) fn has_news(&self) -> bool {
        self.current.is_some() || self.full.unread() > 0
    }

    /// Packs until the ring is a quarter full, which leaves room for any stack.
    pub(super) fn pack(&mut self) {
        while self.has_news() && !self.packer.slots().is_filling() && self.packer.prepare() {
            let Some(full) = &mut self.current else {
                self.current = self.full.oldest().and_then(Option::take);
                let Some(full) = &mut self.current else {
                    return;
                };
                self.full.release();
                full.table.gather();
                self.packer.closing.0 = self.packer.units(full.time);
                continue;
            };
            match full.table.pop() {
                Some(entry) => write(&mut self.packer, self.coder.as_deref_mut(), entry),
                None => self.conclude(),
            }
        }
    }

    /// Follows a table's samples with its books, and gives it back.
    fn conclude(&mut self) {
        let Some(mut full) = self.current.take() else {
            return;
        };
        self.packer.closing.1 = full.books;
        if let Some(start) = self.counters_since {
            // A slow reader gets here long after the swap.
            let time = self.packer.units(board::now().wrapping_sub(start));
            self.packer.readings(time, counters::values());
        }
        if full.is_last {
            return self.packer.finish(&full.events);
        }
        self.packer.flush(&full.events);
        // A lost packet then costs only its own table's stacks.
        self.packer.end_group();
        full.table.clear();
        *self.empty.current() = Some(full.table);
        self.empty.publish();
    }
}

/// Writes one entry, to a packer that has been prepared.
fn write(
    packer: &mut Packer<Producer<Slot>>,
    coder: Option<&mut Coder>,
    (key, weight, stack): (Key, u64, Option<Stack<'_>>),
) {
    let head = Head {
        time: packer.closing.0,
        thread: key.thread,
        mode: key.mode,
        pc: key.pc,
    };
    let Some(event) = key.event else {
        return packer.missed(&head, weight);
    };
    packer.worth(Worth { event, weight });
    match coder.zip(stack) {
        Some((coder, stack)) => coder.write(packer, &head, &stack),
        None => packer.sample(&head),
    }
    // The books count what is whole, until the table's own take their place.
    packer.closing.1.add(&Books {
        due: weight,
        recorded: weight,
        ..Books::default()
    });
}
