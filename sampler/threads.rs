// SPDX-License-Identifier: GPL-2.0

//! The threads that one CPU has had described, and the address spaces that they run in.
//!
//! There is room for thousands of threads but only a few spaces. A thread whose space has made way
//! brings its generation back, so a crowd of processes is not described again at every turn.

use kernel::prelude::*;

use super::notes::Notes;
use super::spaces::{CHANGING, Space};
use crate::capture::{mix, place, work::WorkMeter};
use crate::platform::{Array, Slice, array, slice};
use crate::sys::interrupt::{Identity, Interrupt};
use crate::wire::{
    config::{Config, Stacks},
    sample::Mode,
};

/// Equals no generation.
const UNDESCRIBED: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct Known {
    /// Of its [`Identity`].
    digest: u64,
    /// What samples call it; zero if it could not be described.
    id: u64,
    /// The generation that it was described in; zero for a thread with no address space.
    generation: u64,
    /// A version of the mappings at which that held, as of when the thread last ran.
    version: u32,
    /// The index of its space, or one that is out of range.
    space: u8,
}

const NOBODY: Known = Known {
    digest: 0,
    id: 0,
    generation: UNDESCRIBED,
    version: CHANGING,
    space: u8::MAX,
};

/// Context of its methods: a tick.
pub(super) struct Threads {
    /// The thread of the last sample.
    identity: Identity,
    current: Known,
    spaces: Slice<Space>,
    recent: Array<Known, 2048>,
    has_stacks: bool,
    /// Salts the digests, so that all threads can be forgotten at once.
    salt: u64,
    last_id: u64,
    clock: u64,
}

impl Threads {
    /// Context: may sleep.
    pub(super) fn new(config: &Config) -> Result<Self> {
        let has_stacks = config.stacks != Stacks::None;
        let count = if has_stacks { 32 } else { 10 };
        Ok(Self {
            identity: Identity::default(),
            current: NOBODY,
            spaces: slice(count, |index| Space::new(index, count))?,
            recent: array(NOBODY)?,
            has_stacks,
            salt: 1,
            last_id: 0,
            clock: 0,
        })
    }

    /// Lets every thread and mapping be described again.
    pub(super) fn forget(&mut self) {
        (self.identity, self.current) = (Identity::default(), NOBODY);
        self.salt = mix(self.salt, 1);
        self.spaces.iter_mut().for_each(Space::renew);
    }

    /// The id of the interrupted thread, and its address space if the sample will refer to that.
    #[inline(always)]
    pub(super) fn identify(
        &mut self,
        interrupt: &Interrupt,
        notes: &mut Notes,
        work: &WorkMeter,
    ) -> (u64, Option<&mut Space>) {
        if !same(&self.identity, interrupt.thread()) {
            self.switch(interrupt);
        }
        let needed = interrupt.mode() == Mode::User || self.has_stacks;
        let mut space = self.spaces.get_mut(usize::from(self.current.space));
        let version = interrupt.mappings_version();
        if let Some(space) = space
            .as_mut()
            .filter(|space| needed && !space.is_checked(version))
        {
            if let Some(memory) = interrupt.user_memory() {
                space.check(memory, version, work);
            }
        }
        let generation = space.as_ref().map_or(0, |space| space.generation);
        if self.current.generation != generation {
            self.last_id = self.last_id.wrapping_add(1);
            self.current
                .describe(self.last_id, generation, interrupt, notes, work);
        }
        (self.current.id, space)
    }

    /// The id of a thread that is no longer running; zero if it has none.
    #[cold]
    pub(super) fn recall(&mut self, thread: &Identity) -> u64 {
        let recent = place(&mut self.recent, mix(0, thread.tid.into()));
        let mut candidates = [&self.current, recent].into_iter();
        let known = candidates.find(|known| known.digest == digest(self.salt, thread));
        known.map_or(0, |known| known.id)
    }

    #[inline(never)]
    fn switch(&mut self, interrupt: &Interrupt) {
        let (mut old, new) = (self.current, interrupt.thread());
        let space = self.spaces.get(usize::from(old.space));
        old.version = space.map_or(CHANGING, |space| space.version_of(old.generation));
        *place(&mut self.recent, mix(0, self.identity.tid.into())) = old;

        let (known, digest) = (
            *place(&mut self.recent, mix(0, new.tid.into())),
            digest(self.salt, new),
        );
        self.identity = *new;
        self.current = match known.digest == digest {
            true => known,
            false => Known { digest, ..NOBODY },
        };
        if new.mm == 0 {
            return;
        }
        let space = self.spaces.get(usize::from(self.current.space));
        if space.is_none_or(|space| space.generation != self.current.generation) {
            self.current.space = self.find_space(interrupt);
        }
        if let Some(space) = self.spaces.get_mut(usize::from(self.current.space)) {
            self.clock = self.clock.wrapping_add(1);
            space.used = self.clock;
        }
    }

    /// The index of the interrupted thread's space, which may take the place of the least used.
    fn find_space(&mut self, interrupt: &Interrupt) -> u8 {
        let Identity {
            pid, exec_id, mm, ..
        } = self.identity;
        let start_time = interrupt.process().start_time;
        let key = [pid.into(), exec_id, mm, start_time]
            .into_iter()
            .fold(1, mix);
        let spaces = (0..u8::MAX).zip(self.spaces.iter_mut());
        let best = spaces.min_by_key(|(_, it)| {
            if it.key == key {
                0
            } else {
                it.used.wrapping_add(1)
            }
        });
        best.map_or(u8::MAX, |(index, space)| {
            if space.key != key {
                space.key = key;
                space.renew();
                space.revive(self.current.generation, self.current.version);
            }
            index
        })
    }
}

impl Known {
    #[cold]
    fn describe(
        &mut self,
        id: u64,
        generation: u64,
        interrupt: &Interrupt,
        notes: &mut Notes,
        work: &WorkMeter,
    ) {
        let noted = notes.thread(
            id,
            generation,
            interrupt.thread(),
            interrupt.process(),
            work,
        );
        (self.id, self.generation) = if noted {
            (id, generation)
        } else {
            (0, UNDESCRIBED)
        };
    }
}

fn digest(salt: u64, it: &Identity) -> u64 {
    let [first, second] = it.name;
    let words = [
        first,
        second,
        it.tid.into(),
        it.exec_id,
        it.mm,
        it.start_time,
    ];
    words.into_iter().fold(salt, mix)
}

/// Compares without a branch for each field, and without the call that `==` would make.
#[inline(always)]
pub(super) fn same(a: &Identity, b: &Identity) -> bool {
    let ([a0, a1], [b0, b1]) = (a.name, b.name);
    (a.start_time == b.start_time)
        & (a.exec_id == b.exec_id)
        & (a.mm == b.mm)
        & (a0 == b0)
        & (a1 == b1)
        & (a.tid == b.tid)
}
