// SPDX-License-Identifier: GPL-2.0

//! Descriptions that the flight recorder's ticks write themselves.
//!
//! On a board that hangs, the timer often outlives the worker that describes. So each CPU keeps its
//! latest threads and mappings in packets of its own, and kernel names once the worker stays away.

use core::mem;

use kernel::prelude::*;
use kernel::sync::rcu;

use super::kernel_names;
use super::notes::Note;
use super::session::Session;
use crate::capture::work::{WorkMeter, cost};
use crate::capture::{catalog::Catalog, mix};
use crate::platform::{Array, allocate_pages, array, gfp};
use crate::sys::{board::SYMBOL_TEXT, module_symbols::ModuleList};
use crate::wire::description::Description;
use crate::wire::packet::{Header, stream};

/// The bytes that each CPU keeps.
pub(super) const SIZE: usize = 32 << 10;
/// The most kernel names that are looked up from one roll call to the next.
const LOOK_UPS: u32 = 8;

/// Context of its methods: a tick.
pub(super) struct Rescue {
    pub(super) catalog: Catalog,
    text: Array<u8, SYMBOL_TEXT>,
    modules: ModuleList,
    /// How many notes have gone to the worker since the last roll call.
    recent: usize,
    /// While the worker stays away: the catalog's round when all was last described.
    deserted_since: Option<u64>,
    /// How many names have been looked up since the last roll call.
    lookup_count: u32,
    /// Whether a look-up has been postponed since then.
    has_postponed: bool,
    /// The worker has missed some notes.
    has_dropped: bool,
}

impl Rescue {
    /// For the CPU whose packets start with `header`. Context: may sleep.
    pub(super) fn new(header: Header) -> Result<KBox<Self>> {
        let header = Header {
            stream: stream::RESCUE,
            ..header
        };
        let rescue = Self {
            catalog: Catalog::new(allocate_pages(SIZE)?, header, false),
            text: array(0)?,
            modules: ModuleList::new(),
            recent: 0,
            deserted_since: None,
            lookup_count: 0,
            has_postponed: false,
            has_dropped: false,
        };
        Ok(KBox::new(rescue, gfp())?)
    }

    /// Describes as much of a note as is due. It also goes to the worker, if it is `queued`.
    pub(super) fn describe(
        &mut self,
        note: &Note,
        queued: bool,
        session: &Session,
        work: &WorkMeter,
    ) {
        self.recent = self.recent.saturating_add(queued.into());
        self.has_dropped |= !queued;
        match *note {
            Note::Thread(ref thread) => thread.describe(|it| add(&mut self.catalog, &it, work)),
            Note::Mapping(mapping, _) => {
                add(&mut self.catalog, &Description::Mapping(mapping), work)
            }
            Note::Kernel { address, epoch } if self.deserted_since.is_some() => {
                if self.lookup_count == LOOK_UPS || !work.try_charge(cost::KERNEL_SYMBOL) {
                    self.has_postponed = true;
                    return;
                }
                self.lookup_count = self.lookup_count.wrapping_add(1);
                self.name_function(address, epoch, session, work);
            }
            Note::Kernel { .. } | Note::Nothing | Note::Release { .. } => {}
        }
    }

    /// Describes the kernel function at `address`. In a large module that may take several calls.
    fn name_function(&mut self, address: u64, epoch: u32, session: &Session, work: &WorkMeter) {
        const PART_SIZE: usize = (cost::KERNEL_SYMBOL / 4 * 3 / cost::MODULE_SYMBOL) as usize;
        let guard = rcu::read_lock();
        let symbol = match self.modules.find(address, &guard) {
            Some(table) if table.count() > PART_SIZE => {
                // At random, so that no address always meets the wrong part.
                let part_count = table.count().div_ceil(PART_SIZE);
                let random = mix(address, work.interrupt_id()) >> 32;
                let start = (random as usize)
                    .checked_rem(part_count)
                    .unwrap_or(0)
                    .wrapping_mul(PART_SIZE);
                let symbol = table.find(address, start..start.wrapping_add(PART_SIZE));
                if symbol.is_none() {
                    self.has_postponed = true;
                    return;
                }
                symbol
            }
            Some(table) => table.find(address, 0..PART_SIZE),
            None => kernel_names::look_up(address, &mut self.text),
        };
        (session.named).add(address, epoch, symbol.as_ref().map(kernel_names::range));
        if let Some(mut symbol) = symbol {
            symbol.generation = if symbol.module.is_empty() { 0 } else { epoch };
            add(&mut self.catalog, &Description::Symbol(symbol), work);
        }
    }

    /// The worker has stayed away if, of the `unread` notes, some were there the last time too.
    /// Returns whether there is kernel code that has been noted but not named.
    pub(super) fn call_the_roll(&mut self, unread: usize, session: &Session) -> bool {
        let (round, was_deserted) = (self.catalog.round(), self.deserted_since.is_some());
        let is_deserted = unread > mem::take(&mut self.recent);
        // The first of its own descriptions are about to be overwritten, or the worker is back.
        let starts_afresh = match is_deserted {
            true => (self.deserted_since).is_some_and(|since| round >= since.saturating_add(3)),
            false => mem::take(&mut self.has_dropped),
        };
        if starts_afresh {
            session.epoch.advance();
        }
        let since = self.deserted_since.filter(|_| !starts_afresh);
        self.deserted_since = is_deserted.then_some(since.unwrap_or(round));
        self.lookup_count = 0;
        mem::take(&mut self.has_postponed) | (is_deserted && !was_deserted)
    }
}

fn add(catalog: &mut Catalog, description: &Description<'_>, work: &WorkMeter) {
    work.charge(cost::METADATA_RECORD);
    catalog.add(description);
}
