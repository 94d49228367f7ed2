// SPDX-License-Identifier: GPL-2.0

//! What one CPU knows of a process's mappings, and has had described.
//!
//! A mapping is looked up when a sample first points into it, from the interrupt. So no process is
//! too short-lived, those that are never sampled cost nothing, and the number of mappings does not
//! matter. Within a *generation*, mappings of code are only added. When one is found changed, a new
//! generation starts empty. A generation can be *revived* without what was known of it, for as long
//! as no mapping changes.

use core::ops::Range;

use kernel::alloc::AllocError;

use super::page_reader::{SampleContext, estimate_lookup};
use crate::capture::mix;
use crate::capture::range_map::{Entry, RangeMap};
use crate::capture::work::{Postponed, WorkMeter, cost};
use crate::sys::user_memory::{Mapping, UserMemory};
use crate::wire::description::{self as wire, file};

const CODE_CAPACITY: usize = 256;
/// With more, the next sample starts a generation. One interrupt cannot add enough to fill the rest.
const MAX_CODE_COUNT: usize = CODE_CAPACITY - 64;
/// The most mappings of code that are looked up again when any mapping changes. With more, a new
/// generation costs less.
const MAX_REVALIDATED: usize = 24;
/// Set in the hash of a mapping that has no file.
pub(super) const ANONYMOUS_BIT: u64 = 1;
/// Set in that of one which may be a device.
pub(super) const DEVICE_BIT: u64 = 2;
/// Programs are linked no lower, and small numbers are common.
const LOWEST_ADDRESS: u64 = 1 << 16;
/// Equals no version of the mappings.
const UNCHECKED: u64 = u64::MAX;
/// A version at which nothing holds, as at any that is odd.
pub(super) const CHANGING: u32 = UNCHECKED as u32;

/// Context of its methods: a sample of one of the process's threads.
pub(super) struct Space {
    /// The mappings that have been described, each with a hash of what it maps.
    code: RangeMap<CODE_CAPACITY>,
    /// Some mappings and gaps that hold no code, until the mappings change.
    data: RangeMap<32>,
    /// No code or stack lies below this, until the mappings change.
    pub(super) lowest_address: u64,
    /// Stands for the generation in caches.
    pub(super) code_salt: u64,
    /// Stands for the generation and the version of its mappings in caches.
    pub(super) data_salt: u64,
    /// The version of the mappings that `code` was last checked against.
    checked: u64,
    /// The interrupt that last checked it.
    checking_interrupt: u64,
    /// Its generation.
    pub(super) generation: u64,
    /// The last generation that it started, and what keeps those apart from other spaces'.
    newest: u64,
    step: u64,
    /// If the generation was revived, the version of the mappings that it cannot outlast.
    revived: Option<u32>,
    /// The next sample must start a generation.
    stale: bool,
    /// Tells the address space from all others, past and future.
    pub(super) key: u64,
    /// When it was last switched to.
    pub(super) used: u64,
}

impl Space {
    /// Makes number `index` of `count` spaces. Context: may sleep.
    pub(super) fn new(index: usize, count: usize) -> Result<Self, AllocError> {
        Ok(Self {
            code: RangeMap::new()?,
            data: RangeMap::new()?,
            lowest_address: LOWEST_ADDRESS,
            code_salt: 0,
            data_salt: 0,
            checked: UNCHECKED,
            checking_interrupt: 0,
            generation: index as u64,
            newest: index as u64,
            step: count as u64,
            revived: None,
            stale: false,
            key: 0,
            used: 0,
        })
    }

    /// Starts a generation in which nothing is known.
    pub(super) fn renew(&mut self) {
        self.code.clear();
        self.newest = self.newest.wrapping_add(self.step);
        (self.generation, self.revived) = (self.newest, None);
        (self.checked, self.checking_interrupt, self.stale) = (UNCHECKED, 0, false);
    }

    /// Goes back from a new generation to one that held at `version`, unless that is odd.
    pub(super) fn revive(&mut self, generation: u64, version: u32) {
        if version % 2 == 0 {
            (self.generation, self.revived) = (generation, Some(version));
        }
    }

    /// The version of the mappings at which `generation` is known to hold, or [`CHANGING`].
    pub(super) fn version_of(&self, generation: u64) -> u32 {
        match self.generation == generation && !self.stale {
            true => self.revived.unwrap_or(self.checked as u32),
            false => CHANGING,
        }
    }

    /// Whether what is known still holds at this `version` of the mappings.
    #[inline(always)]
    pub(super) fn is_checked(&self, version: u32) -> bool {
        self.checked == u64::from(version)
    }

    /// The version of the mappings at which what is known holds, if there is one.
    pub(super) fn get_checked_version(&self) -> Option<u32> {
        self.checked.try_into().ok()
    }

    /// Makes what is known hold at `version`.
    #[inline(never)]
    pub(super) fn check(&mut self, memory: UserMemory<'_>, version: u32, work: &WorkMeter) {
        if self.checking_interrupt == work.interrupt_id() {
            return;
        }
        let entries = self.code.entries();
        let holds = match self.revived {
            _ if self.stale || entries.len() > MAX_CODE_COUNT => false,
            Some(revived) => revived == version,
            None => {
                entries.len() <= MAX_REVALIDATED
                    && work.try_charge(
                        estimate_lookup(memory)
                            .wrapping_add(cost::FILE_REFERENCE)
                            .wrapping_mul(entries.len() as i32),
                    )
                    && entries.iter().all(|entry| self.is_mapped(memory, entry))
            }
        };
        if !holds {
            self.renew();
        }
        // While the version is odd, mappings change without it moving.
        let (checked, scope) = match version % 2 {
            0 => (version.into(), 0),
            _ => (UNCHECKED, work.interrupt_id()),
        };
        (self.checked, self.checking_interrupt) = (checked, work.interrupt_id());
        self.code_salt = mix(1, self.generation);
        self.data_salt = mix(mix(self.code_salt, version.into()), scope);
        self.data.clear();
        self.lowest_address = LOWEST_ADDRESS;
    }

    fn is_mapped(&self, memory: UserMemory<'_>, entry: &Entry) -> bool {
        memory.mapping_at(entry.start).is_some_and(|mapping| {
            let is_same = mapping.range == entry.range() && self.hash(&mapping) == entry.value;
            mapping.is_code && is_same
        })
    }

    /// Stands for the contents of `mapping`: in every process if it has a file.
    fn hash(&self, mapping: &Mapping) -> u64 {
        let (hash, kind) = match &mapping.file {
            Some(file) => (mix(file.id(), mapping.offset), 0),
            None => (
                mix(mix(2, self.generation), mapping.range.start),
                ANONYMOUS_BIT,
            ),
        };
        (hash & !(ANONYMOUS_BIT | DEVICE_BIT))
            | kind
            | if mapping.is_device { DEVICE_BIT } else { 0 }
    }

    /// Whether the PC `address` is in code. If so, its mapping has been described.
    #[inline(always)]
    pub(super) fn admit(&mut self, context: &mut SampleContext<'_>, address: u64) -> bool {
        self.code.find(address).is_some() || self.admit_unknown(context, address)
    }

    #[cold]
    fn admit_unknown(&mut self, context: &mut SampleContext<'_>, address: u64) -> bool {
        if self.revived.is_some() && context.notes.has_code(self.generation, address) {
            return true;
        }
        let is_code = matches!(self.look_up(context, address), Ok(Some(_)));
        if is_code {
            context.notes.remember_code(self.generation, address);
        }
        is_code
    }

    /// The mapping of code that holds `address`, which has then been described.
    pub(super) fn find_code(
        &mut self,
        context: &mut SampleContext<'_>,
        address: u64,
    ) -> Result<Option<Entry>, Postponed> {
        if !context.work.try_charge(cost::RANGE_SEARCH) {
            return Err(Postponed);
        }
        if self.data.find(address).is_some() {
            return Ok(None);
        }
        match self.code.find(address) {
            Some(&entry) => Ok(Some(entry)),
            None => self.look_up(context, address),
        }
    }

    #[cold]
    fn look_up(
        &mut self,
        context: &mut SampleContext<'_>,
        address: u64,
    ) -> Result<Option<Entry>, Postponed> {
        context.work.charge(estimate_lookup(context.memory));
        let mapping = context.memory.mapping_at(address).ok_or(Postponed)?;
        let range = mapping.range.clone();
        if !mapping.is_code {
            if range.start == 0 && mapping.is_gap {
                self.lowest_address = self.lowest_address.max(range.end);
            }
            context.work.charge(cost::RANGE_SEARCH);
            if self.data.insert(range.clone(), 0).is_none() {
                self.data.clear();
                self.data.insert(range, 0);
            }
            return Ok(None);
        }
        context.work.charge(cost::FILE_REFERENCE);
        // Nothing else would show that another CPU has just put it in the place of an older one.
        let is_current =
            !self.stale && self.revived.is_none_or(|it| it == context.memory.version());
        let is_described =
            self.revived.is_some() && context.notes.has_code(self.generation, range.start);
        let moved_size = is_current.then(|| self.code.insert(range, self.hash(&mapping)));
        let moved_size = moved_size.flatten();
        let move_cost = cost::copy(moved_size.unwrap_or(0));
        context
            .work
            .charge(move_cost.wrapping_add(cost::CODE_INSERTION));
        if moved_size.is_none() || !(is_described || describe(context, self.generation, mapping)) {
            // It may have been inserted, and must not pass for described.
            self.code.clear();
            self.give_up();
            return Err(Postponed);
        }
        if self.code.entries().len() > MAX_CODE_COUNT {
            self.checked = UNCHECKED;
        }
        Ok(self.code.find(address).copied())
    }

    /// Has the next sample start a generation, so that what went unnamed in this one stays so.
    #[cold]
    pub(super) fn give_up(&mut self) {
        (self.stale, self.checked) = (true, UNCHECKED);
    }
}

/// Has a mapping of the generation `space` described, unless the queue is full.
fn describe(context: &mut SampleContext<'_>, space: u64, mapping: Mapping) -> bool {
    let Range { start, end } = mapping.range;
    let (file, offset) = match &mapping.file {
        Some(file) => (file.id().max(file::FIRST), mapping.offset),
        None if start != context.memory.layout().vdso => (file::ANONYMOUS, 0),
        None if start <= u32::MAX.into() => (file::VDSO_32, 0),
        None => (file::VDSO, 0),
    };
    let length = end.wrapping_sub(start);
    let described = wire::Mapping {
        cpu: 0,
        space,
        start,
        length,
        offset,
        file,
    };
    context.notes.mapping(described, mapping.file, context.work)
}
