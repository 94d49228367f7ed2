// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Counts equal samples together, in a hash table of a fixed size.
//!
//! Keys that collide are chained, so only a full table loses anything. There a new key evicts a
//! cold one, whose count becomes overflow. It inherits that key's *rank*, as in the Space-Saving
//! algorithm, so a hot key that comes late is not the next to go.

use super::work::Postponed;
use super::{mix, tree::path};
use crate::platform::{AllocError, Slice, slice};
use crate::wire::sample::{Mode, Worth};
use crate::wire::stack::chain_flag;

/// Of how many entries the coldest is evicted.
const CANDIDATES: usize = 8;
/// The words of stack that there is room for, for each entry. Entries share their stacks.
const WORDS_PER_ENTRY: usize = 8;
const NONE: u32 = u32::MAX;
/// How many bits of a stored chain's first word hold its flags.
const FLAG_BITS: u32 = 8;

/// What samples are told apart by, besides their stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The id of the thread.
    pub thread: u64,
    /// The interrupted instruction.
    pub pc: u64,
    /// What the CPU was doing.
    pub mode: Mode,
    /// The place of the event among the session's; `None` for ticks that were missed.
    pub event: Option<u8>,
}

/// Frames, innermost first, and their [`chain_flag`]s.
pub type Chain<'a> = (&'a [u64], u64);

/// A sample's frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack<'a> {
    /// The kernel's, unless it is a user sample.
    pub kernel: Option<Chain<'a>>,
    /// The user's, if the thread has any.
    pub user: Option<Chain<'a>>,
}

/// Whose frame it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The kernel's.
    Kernel,
    /// The user's.
    User,
}

#[derive(Clone, Copy)]
struct Entry {
    key: Key,
    /// Of the key and the stack.
    hash: u64,
    count: u64,
    /// The count of the keys that it has evicted.
    inherited: u64,
    next: u32,
    /// Where its stack starts among the words.
    stack: u32,
}

/// One table. The default has room for nothing.
#[derive(Default)]
pub struct Table {
    seed: u64,
    /// The first entry of each chain.
    buckets: Slice<u32>,
    entries: Slice<Entry>,
    used: usize,
    /// Where the next search for an entry to evict starts, or the next entry to pop.
    hand: usize,
    /// Stacks. Each of their two chains is its length and flags, or zero if it is absent, and then
    /// its frames.
    words: Slice<u64>,
    words_used: usize,
    /// The hash and the start of some stacks that were stored lately.
    recent_stacks: Slice<(u64, u32)>,
}

impl Table {
    /// A table of `size` entries, with room for stacks of up to `frames` frames. A program
    /// that could guess `seed` could put all entries in one bucket.
    pub fn new(size: usize, frames: Option<usize>, seed: u64) -> Result<Self, AllocError> {
        let unused = Entry {
            key: Key {
                thread: 0,
                pc: 0,
                mode: Mode::User,
                event: None,
            },
            hash: 0,
            count: 0,
            inherited: 0,
            next: NONE,
            stack: NONE,
        };
        let (words, stacks) = frames.map_or((0, 0), |frames| {
            let words = size.saturating_mul(WORDS_PER_ENTRY);
            (words.saturating_add(frames), size.div_ceil(2))
        });
        Ok(Self {
            buckets: slice(size.saturating_mul(2), |_| Ok(NONE))?,
            entries: slice(size, |_| Ok(unused))?,
            words: slice(words, |_| Ok(0))?,
            recent_stacks: slice(stacks, |_| Ok((0, NONE)))?,
            seed,
            ..Self::default()
        })
    }

    /// About how many bytes such a table takes.
    pub fn bytes(size: usize, frames: Option<usize>) -> usize {
        const ENTRY: usize = size_of::<Entry>() + 2 * size_of::<u32>();
        const WITH_STACK: usize = ENTRY + (WORDS_PER_ENTRY + 1) * size_of::<u64>();
        size.saturating_mul(frames.map_or(ENTRY, |_| WITH_STACK))
    }

    /// Adds `weight` to a sample's count, and returns the samples that this evicted.
    ///
    /// `admit` sees the frames of a stack that is new. A chain is cut before the innermost one that
    /// it refuses. A stack for which there is no room, or of which it postpones a frame, is left out.
    #[inline(always)]
    pub fn count(
        &mut self,
        key: &Key,
        weight: u64,
        stack: Option<&Stack<'_>>,
        admit: impl FnMut(Side, u64) -> Result<bool, Postponed>,
    ) -> Option<Worth> {
        let chain = |hash, chain: Option<Chain<'_>>| {
            chain.map_or(hash, |(frames, flags)| path(mix(hash, flags), frames))
        };
        let thread = mix(self.seed, key.thread);
        let stack_hash = stack.map_or(thread, |it| {
            // What parts the chains is neither flags nor a frame.
            chain(mix(chain(thread, it.kernel), u64::MAX), it.user)
        });
        let hash = mix(stack_hash, key.pc);
        if self.add_to_entry(key, hash, weight) {
            return None;
        }
        let stored = stack.map_or(Ok(NONE), |stack| self.store(stack, stack_hash, admit));
        // A later sample of a postponed stack must not find an entry that lacks it.
        let (hash, stack) = stored.map_or((mix(thread, key.pc), NONE), |stack| (hash, stack));
        if stored.is_err() && self.add_to_entry(key, hash, weight) {
            return None;
        }
        self.insert(Entry {
            key: *key,
            hash,
            count: weight,
            inherited: 0,
            next: NONE,
            stack,
        })
    }

    /// Adds `weight` to the entry with this `key` and `hash`, and returns whether there is one.
    #[inline(always)]
    fn add_to_entry(&mut self, key: &Key, hash: u64, weight: u64) -> bool {
        let mut index = bucket(&mut self.buckets, hash).map_or(NONE, |first| *first);
        while let Some(entry) = self.entries.get_mut(index as usize) {
            if entry.hash == hash && entry.key == *key {
                entry.count = entry.count.saturating_add(weight);
                return true;
            }
            index = entry.next;
        }
        false
    }

    #[inline(never)]
    fn insert(&mut self, mut new: Entry) -> Option<Worth> {
        let (index, evicted) = if self.used < self.entries.len() {
            self.used = self.used.wrapping_add(1);
            (self.used.wrapping_sub(1), None)
        } else {
            match self.evict() {
                Some((index, old)) => (index, Some(old)),
                None => return new.worth(),
            }
        };
        new.inherited = evicted.map_or(0, |old| old.rank());
        new.next = core::mem::replace(bucket(&mut self.buckets, new.hash)?, index as u32);
        *self.entries.get_mut(index)? = new;
        evicted?.worth()
    }

    /// Takes a cold entry off its chain.
    #[cold]
    fn evict(&mut self) -> Option<(usize, Entry)> {
        let size = self.entries.len();
        let candidates = (self.hand..size).chain(0..self.hand).take(CANDIDATES);
        let index = candidates.min_by_key(|&index| self.entries.get(index).map(Entry::rank))?;
        self.hand = self.hand.wrapping_add(CANDIDATES).checked_rem(size)?;
        let old = *self.entries.get(index)?;
        let mut link = bucket(&mut self.buckets, old.hash)?;
        while *link as usize != index {
            let earlier = *link as usize;
            link = &mut self.entries.get_mut(earlier)?.next;
        }
        *link = old.next;
        Some((index, old))
    }

    /// Where the stack starts among the words.
    #[inline(never)]
    fn store(
        &mut self,
        stack: &Stack<'_>,
        hash: u64,
        mut admit: impl FnMut(Side, u64) -> Result<bool, Postponed>,
    ) -> Result<u32, Postponed> {
        let Some(recent) = bucket(&mut self.recent_stacks, hash) else {
            return Ok(NONE);
        };
        if recent.0 == hash {
            return Ok(recent.1);
        }
        let mut end = self.words_used;
        for (side, chain) in [(Side::Kernel, stack.kernel), (Side::User, stack.user)] {
            let (frames, mut flags) = chain.unwrap_or_default();
            let room = self.words.get_mut(end..=end.wrapping_add(frames.len()));
            let Some([header, room @ ..]) = room else {
                return Ok(NONE);
            };
            let mut length = 1usize;
            for (slot, &frame) in room.iter_mut().zip(frames) {
                if !admit(side, frame)? {
                    flags |= chain_flag::CUT;
                    break;
                }
                (*slot, length) = (frame, length.wrapping_add(1));
            }
            *header = chain.map_or(0, |_| ((length as u64) << FLAG_BITS) | flags);
            end = end.wrapping_add(length);
        }
        *recent = (hash, core::mem::replace(&mut self.words_used, end) as u32);
        Ok(recent.1)
    }

    /// Whether three quarters of its room are in use.
    pub fn is_filling(&self) -> bool {
        let is_filling = |used: usize, room: usize| used > room.wrapping_sub(room.div_ceil(4));
        is_filling(self.used, self.entries.len()) || is_filling(self.words_used, self.words.len())
    }

    /// Chains all entries together, with those of one thread and count side by side, where they
    /// pack best. Nothing can be counted from here until it is cleared.
    pub fn gather(&mut self) {
        self.buckets.fill(NONE);
        self.hand = NONE as usize;
        for index in 0..self.used {
            self.gather_one(index);
        }
    }

    fn gather_one(&mut self, index: usize) -> Option<()> {
        let Entry { key, count, .. } = *self.entries.get(index)?;
        let kind = mix(mix(1, key.thread), key.event.map_or(0, u64::from));
        let like = bucket(&mut self.buckets, mix(kind, count))?;
        self.entries.get_mut(index)?.next = match self.entries.get_mut(*like as usize) {
            Some(like) => core::mem::replace(&mut like.next, index as u32),
            None => core::mem::replace(&mut self.hand, index) as u32,
        };
        *like = index as u32;
        Some(())
    }

    /// The key, the count and the stack of the next entry that was gathered.
    pub fn pop(&mut self) -> Option<(Key, u64, Option<Stack<'_>>)> {
        let entry = self.entries.get(self.hand)?;
        self.hand = entry.next as usize;
        let stack = self.words.get(entry.stack as usize..).and_then(|words| {
            let (kernel, rest) = split_chain(words)?;
            let (user, _) = split_chain(rest)?;
            Some(Stack { kernel, user })
        });
        Some((entry.key, entry.count, stack))
    }

    /// Empties it.
    pub fn clear(&mut self) {
        self.buckets.fill(NONE);
        self.recent_stacks.fill((0, NONE));
        (self.used, self.hand, self.words_used) = (0, 0, 0);
    }
}

impl Entry {
    fn rank(&self) -> u64 {
        self.count.saturating_add(self.inherited)
    }

    fn worth(&self) -> Option<Worth> {
        Some(Worth {
            event: self.key.event?,
            weight: self.count,
        })
    }
}

/// The place for `hash` among any number of places.
#[inline(always)]
fn bucket<T>(places: &mut [T], hash: u64) -> Option<&mut T> {
    places.get_mut(((hash >> 32).wrapping_mul(places.len() as u64) >> 32) as usize)
}

/// The chain that `words` start with, and the words after it.
fn split_chain(words: &[u64]) -> Option<(Option<Chain<'_>>, &[u64])> {
    let (&header, rest) = words.split_first()?;
    let Some(length) = (header >> FLAG_BITS).checked_sub(1) else {
        return Some((None, rest));
    };
    let (frames, rest) = rest.split_at_checked(length as usize)?;
    let flags = header % (1 << FLAG_BITS);
    Some((Some((frames, flags)), rest))
}
