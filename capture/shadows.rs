// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sends the words of a user stack that are return addresses or point up the stack, and that have
//! changed.
//!
//! A shadow is a copy of a thread's stack as its last sample saw it. Most of a stack stays the
//! same, so comparing with the shadow is all that most words cost. A fixed set of shadows serves
//! any number of threads. One that finds its shadow taken sends its whole stack again, unless it
//! *inherits* a sibling's: the threads of a pool have much the same frames.

mod compare;
mod shadow;
mod snapshot;
mod values;
mod watch_list;

use core::ops::Range;

use shadow::Shadow;
use snapshot::Scratch;
use values::Values;
pub use watch_list::WatchedWord;

use super::work::{Postponed, WorkMeter, cost};
use super::{PAGE, word_cache::Filter};
use crate::platform::{AllocError, Array, Slice, array, slice};
use crate::wire::bytes::Writer;
use crate::wire::stack::{self, DICTIONARY_SIZE, words_flag};

type Dictionary = stack::Dictionary<Array<u64, DICTIONARY_SIZE>>;

/// The unit in which stacks are compared. It lies at a multiple of its size.
pub type Block = [u64; 8];
const BLOCK: u64 = size_of::<Block>() as u64;
/// The unit in which stacks are verified. It lies at a multiple of its size below the top.
pub type Chunk = [Block; CHUNK_BLOCKS];
const CHUNK_BLOCKS: usize = 8;
const CHUNK: u64 = size_of::<Chunk>() as u64;
const KIB_CHUNKS: usize = 1024 / size_of::<Chunk>();
const PAGE_BLOCKS: usize = PAGE / size_of::<Block>();

/// How many shadows there are of each size in KiB, besides one for the deepest stack allowed.
const SIZES: [(usize, usize); 4] = [(14, 8), (10, 16), (5, 32), (1, 64)];

/// The thread that was interrupted.
pub trait Target {
    /// Copies memory from within one page. Returns whether it was resident.
    fn read(&mut self, address: u64, into: &mut [Block]) -> bool;
    /// Compares `words` with memory, a chunk at a time, until one differs or cannot be read, or the
    /// limit is reached. Returns how many chunks were equal, and how many words it read.
    fn verify(&mut self, words: &HeldWords<'_>) -> (usize, usize);
    /// How many of `words`, from the first on, are sure to lie that far below `top`.
    fn count_unchanged(&mut self, top: u64, words: &[WatchedWord]) -> usize;
    /// The filter of its code.
    fn filter(&self) -> Filter<'_>;
    /// The code address in `word`, which lies at `address`, if the thread can return there.
    fn find_return_address(&mut self, word: u64, address: u64) -> Result<Option<u64>, Postponed>;
}

/// The words that the decoder holds, of consecutive chunks.
pub struct HeldWords<'a> {
    /// Where the first chunk lies.
    pub address: u64,
    /// The copy of those chunks, and perhaps more.
    pub blocks: &'a [Block],
    /// For each chunk, a little-endian mask with a bit for each word that is held.
    pub masks: &'a [[u8; CHUNK_BLOCKS]],
    /// The bits of the first mask that count.
    pub first_mask: u64,
    /// No chunk is begun once so many words have been read.
    pub word_limit: usize,
}

impl HeldWords<'_> {
    /// Does what [`Target::verify`] does, with a function that reads the word at an address.
    pub fn verify_with(&self, mut read_word: impl FnMut(u64) -> Option<u64>) -> (usize, usize) {
        let (mut word_count, mut kept_bits) = (0usize, self.first_mask);
        let chunks = self.blocks.chunks_exact(CHUNK_BLOCKS).zip(self.masks);
        let addresses = (self.address..u64::MAX).step_by(size_of::<Chunk>());
        let confirmed = chunks
            .zip(addresses)
            .take_while(|&((chunk, mask), address)| {
                let mut mask =
                    u64::from_le_bytes(*mask) & core::mem::replace(&mut kept_bits, u64::MAX);
                if word_count >= self.word_limit {
                    return false;
                }
                while let Some(&word) = chunk.as_flattened().get(mask.trailing_zeros() as usize) {
                    word_count = word_count.wrapping_add(1);
                    let offset = u64::from(mask.trailing_zeros()) << 3;
                    if read_word(address.wrapping_add(offset)) != Some(word) {
                        return false;
                    }
                    mask &= mask.wrapping_sub(1);
                }
                true
            });
        (confirmed.count(), word_count)
    }
}

/// Where an unwinder starts from, and where the stack ends.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// Unless the sample has it already: the PC, if it is known to be code.
    pub pc: Option<Option<u64>>,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer.
    pub fp: u64,
    /// The link register, if it is a return address.
    pub lr: Option<u64>,
    /// The end of the stack's frames.
    pub stack_end: u64,
    /// The work limit has left `stack_end` too low.
    pub is_partial: bool,
}

/// Whose stack a shadow copies.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Owner {
    /// A thread.
    pub thread: u64,
    /// The generation of its address space.
    pub generation: u64,
}

/// The encoder of words.
pub struct Shadows {
    /// Smallest first.
    shadows: Slice<Shadow>,
    latest: usize,
    limit: u64,
    scratch: Scratch,
    dictionary: Dictionary,
}

impl Shadows {
    /// Makes shadows for reading up to `limit_kb` of each stack.
    pub fn new(limit_kb: usize) -> Result<Self, AllocError> {
        let sizes = SIZES
            .iter()
            .flat_map(|&(count, kb)| core::iter::repeat_n(kb, count));
        let mut sizes = sizes.chain([limit_kb]).map(|kb| kb.min(limit_kb));
        let shadows = slice(sizes.clone().count(), |_| {
            Shadow::new(sizes.next().unwrap_or(0).saturating_mul(KIB_CHUNKS))
        })?;
        Ok(Self {
            shadows,
            latest: 0,
            limit: (limit_kb as u64).saturating_mul(1024),
            scratch: Scratch::new()?,
            dictionary: Dictionary::new(array(0)?),
        })
    }

    /// Starts a new group.
    pub fn clear(&mut self, work: &WorkMeter) {
        work.charge(cost::copy(size_of::<[u64; DICTIONARY_SIZE]>()));
        self.dictionary.clear();
        for shadow in self.shadows.iter_mut() {
            shadow.is_in_group = false;
        }
    }

    /// Writes the words of `target`'s stack, as far as `work` allows.
    ///
    /// Returns `None`, having written nothing, if the stack pointer is not in a stack.
    #[inline(never)]
    pub fn write(
        &mut self,
        out: &mut Writer<'_>,
        owner: Owner,
        registers: &Registers,
        target: &mut impl Target,
        work: &WorkMeter,
    ) -> Option<()> {
        let (sp, end) = (registers.sp, registers.stack_end);
        let stack = sp..find_top(sp, end, self.limit)?;
        let latest = self.shadows.get(self.latest)?;
        let reset = !(latest.is_in_group && latest.serves(owner, &stack))
            && self.choose(owner, &stack, work)?;
        let shadow = self.shadows.get_mut(self.latest)?;

        let (top, size) = (stack.end, stack.end.wrapping_sub(sp));
        let cut = if top < end { words_flag::CUT } else { 0 };
        let flags = if reset { cut | words_flag::RESET } else { cut };
        stack::write_words(out, self.latest, flags, top, (size / 8) as usize);

        let mut values = Values {
            out,
            dictionary: &mut self.dictionary,
            target,
            work,
            cursor: sp,
            postponed: top..0,
        };
        if let Some(pc) = registers.pc {
            values.write_register(pc);
        }
        values.write_register(registers.lr);
        if !values.write_pointer(0, registers.fp, sp, top) {
            stack::write_other(values.out, 0);
        }
        let partial_end = shadow.update(sp, &mut self.scratch, &mut values);
        if let Some(end) = partial_end.or(registers.is_partial.then_some(top)) {
            let skipped = end.saturating_sub(values.cursor) / 8;
            stack::write_partial(values.out, skipped as usize);
        }
        Some(())
    }

    /// Makes the right shadow for `stack` the latest. Returns whether it starts empty.
    #[inline(never)]
    fn choose(&mut self, owner: Owner, stack: &Range<u64>, work: &WorkMeter) -> Option<bool> {
        let mut shadows = self.shadows.iter_mut().enumerate();
        if let Some((index, shadow)) = shadows.find(|(_, it)| it.serves(owner, stack)) {
            self.latest = index;
            return Some(!shadow.is_in_group && !shadow.take_over(owner, stack, work));
        }
        work.charge_each(self.shadows.len(), 2 * cost::FRAME);
        (self.shadows.iter_mut()).for_each(|it| it.release_if_outgrown(owner, stack));
        // Of those that are as old, the first is the smallest.
        let shadows = self.shadows.iter_mut().enumerate();
        let fitting = shadows.filter(|(_, it)| it.fits(stack));
        let (index, shadow) = fitting.min_by_key(|(_, it)| it.used)?;
        self.latest = index;
        Some(!shadow.take_over(owner, stack, work))
    }
}

/// Where to stop reading the stack from `sp` to `end`. The top of one that is larger than `limit`
/// moves in steps, so its shadow lasts.
#[inline(always)]
fn find_top(sp: u64, end: u64, limit: u64) -> Option<u64> {
    let end = end.checked_next_multiple_of(BLOCK)?;
    let furthest = (sp & !(BLOCK - 1)).checked_add(limit)?;
    (sp < end && sp % 8 == 0).then(|| match end <= furthest {
        true => end,
        false => furthest & (limit.next_power_of_two() / 16).wrapping_neg(),
    })
}
