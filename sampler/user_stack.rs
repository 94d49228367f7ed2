// SPDX-License-Identifier: GPL-2.0

//! The user's side of a sample's stack: its frame-pointer chain, or its words.

use core::ops::Range;

use kernel::prelude::*;

use super::classifier::Classifier;
use super::notes::Notes;
use super::page_reader::{PageReader, SampleContext};
use super::spaces::Space;
use super::stack_bounds::{StackBounds, StackBoundsCache};
use super::stack_memory::StackMemory;
use crate::capture::heap_stack::{self, StackEnd};
use crate::capture::shadows::{Owner, Registers, Shadows};
use crate::capture::table::Chain;
use crate::capture::work::{Postponed, cost};
use crate::sys::interrupt::UserRegs;
use crate::wire::{bytes::Writer, stack::chain_flag};

/// The most return addresses that one interrupt has the time to follow and to encode.
pub(super) const MAX_CHAIN_DEPTH: usize = 1024;
/// A chain that is too long to store is truncated to a multiple of this, so that its samples share
/// a few entries of the table.
const STORED_DEPTH_STEP: usize = 64;
/// The flags of a chain that the work limit has truncated.
const PARTIAL: u64 = chain_flag::CUT | chain_flag::PARTIAL;

/// What one CPU keeps between samples in order to read user stacks.
pub(super) struct UserState {
    pub(super) classifier: Classifier,
    stack_reader: PageReader,
    bounds: StackBoundsCache,
}

impl UserState {
    /// Context: may sleep.
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            classifier: Classifier::new()?,
            stack_reader: PageReader::new(false),
            bounds: StackBoundsCache::new()?,
        })
    }

    /// Releases the pages that a sample has pinned.
    #[inline(always)]
    pub(super) fn finish_sample(&mut self, notes: &mut Notes) {
        self.stack_reader.release(notes);
        self.classifier.code_reader.release(notes);
    }
}

/// The user's side of the interrupted thread.
pub(super) struct User<'a> {
    pub(super) context: SampleContext<'a>,
    pub(super) space: &'a mut Space,
    pub(super) state: &'a mut UserState,
    pub(super) regs: &'a UserRegs,
    /// Its id in the stream.
    pub(super) thread: u64,
    /// The version of its mappings when it was interrupted.
    pub(super) version: u32,
    /// Where it resumes, unless that is the sample's own PC.
    pub(super) pc: Option<u64>,
}

impl<'a> User<'a> {
    /// The stack that the stack pointer is in.
    #[inline(always)]
    fn open_stack(&mut self) -> Option<StackMemory<'_, 'a>> {
        if self.regs.is_32_bit != 0 {
            return None;
        }
        let (state, key) = (&mut *self.state, (self.thread, self.version));
        let reader = &mut state.stack_reader;
        let bounds = (state.bounds).find(&mut self.context, reader, key, self.regs.sp)?;
        Some(StackMemory {
            context: &mut self.context,
            space: self.space,
            classifier: &mut state.classifier,
            reader,
            direct_version: bounds.is_direct.then_some(self.version),
            end: bounds.end,
            bounds,
        })
    }

    /// Returns `None`, having written nothing, if the stack is not one that a host could unwind.
    #[inline(always)]
    pub(super) fn write_words(
        &mut self,
        out: &mut Writer<'_>,
        shadows: &mut Shadows,
    ) -> Option<()> {
        let (regs, work) = (self.regs, self.context.work);
        let owner = Owner {
            thread: Some(self.thread).filter(|&thread| thread != 0)?,
            generation: self.space.generation,
        };
        let pc = (self.pc).map(|pc| self.space.admit(&mut self.context, pc).then_some(pc));
        let mut stack = self.open_stack()?;
        let lr = match cfg!(CONFIG_ARM64) {
            true => stack.check_return_address(regs.lr).ok()?,
            false => None,
        };
        let mut is_partial = false;
        if !stack.bounds.is_own {
            let end = find_heap_stack_end(&mut stack, regs);
            // The word on top of the stack lets the host see that there is no more.
            (stack.end, is_partial) = (end.address.max(regs.sp.wrapping_add(8)), end.is_partial);
        }
        let registers = Registers {
            pc,
            sp: regs.sp,
            fp: regs.fp,
            lr,
            stack_end: stack.end,
            is_partial,
        };
        shadows.write(out, owner, &registers, &mut stack, work)
    }

    /// `buffer` holds the PC, the link, and as many return addresses as are asked for.
    #[inline(always)]
    pub(super) fn walk_frames<'b>(&mut self, buffer: &'b mut [u64]) -> Chain<'b> {
        let (mut start, mut count, mut flags, regs) = (2usize, 0, chain_flag::CUT, self.regs);
        if let (Some(mut stack), [_, link, callers @ ..]) = (self.open_stack(), &mut *buffer) {
            // Where a function with no frame of its own has its return address.
            let word = match cfg!(CONFIG_ARM64) {
                true => regs.lr,
                false => stack.read_word(regs.sp).unwrap_or(0),
            };
            (count, flags) = match stack.check_return_address(word) {
                Ok(address) => {
                    let (count, flags) = follow_chain(&mut stack, regs, callers);
                    match address.filter(|it| callers.first().filter(|_| count > 0) != Some(it)) {
                        Some(address) => {
                            (*link, start) = (address, 1);
                            (count, flags | chain_flag::LINK)
                        }
                        None => (count, flags),
                    }
                }
                // Without the link, the first caller could be taken for the only one.
                Err(Postponed) => (0, PARTIAL),
            };
        }
        let end = count.wrapping_add(2);
        if let Some(pc) = self.pc {
            start = start.wrapping_sub(1);
            if let Some(slot) = buffer.get_mut(start) {
                *slot = pc;
            }
        }
        (buffer.get(start..end).unwrap_or_default(), flags)
    }

    /// As [`User::walk_frames`], but no longer than a table can store within the work limit.
    #[inline(always)]
    pub(super) fn walk_storable_frames<'b>(&mut self, buffer: &'b mut [u64]) -> Chain<'b> {
        let work = self.context.work;
        // Storing a frame is about 7/16 of its cost, where following it costs the most.
        let (frames, flags) = work.with_reserve(7, || self.walk_frames(buffer));
        if (frames.len() as i32).wrapping_mul(cost::STORED_FRAME) <= work.remaining() {
            return (frames, flags);
        }
        let max_depth = work.count_affordable(cost::STORED_FRAME);
        let stored = frames.get(..max_depth & !(STORED_DEPTH_STEP - 1));
        stored
            .filter(|it| !it.is_empty())
            .map_or((frames, flags), |it| (it, flags | PARTIAL))
    }

    /// Whether `frame`, of the chain that [`User::walk_frames`] found, may leave the board.
    #[inline(always)]
    pub(super) fn accept_frame(&mut self, frame: u64) -> Result<bool, Postponed> {
        if self.pc == Some(frame) {
            return Ok(self.space.admit(&mut self.context, frame));
        }
        let kind = (self.state.classifier).classify(&mut self.context, self.space, frame)?;
        Ok(kind.is_return_address())
    }
}

/// Follows the frame pointers. Returns how many callers it found, and the chain's flags.
#[inline(always)]
fn follow_chain(
    stack: &mut StackMemory<'_, '_>,
    regs: &UserRegs,
    callers: &mut [u64],
) -> (usize, u64) {
    let (depth, work) = (callers.len(), stack.context.work);
    let limit = depth.min(work.count_affordable(cost::FRAME));
    let mut fp = regs.fp;
    let count = stack.read_frames(
        &mut fp,
        regs.sp,
        callers.get_mut(..limit).unwrap_or_default(),
    );
    match (fp, count.checked_sub(1)) {
        // A thread's outermost record may hold a return address of zero.
        (0, Some(last)) if callers.get(last) == Some(&0) => (last, 0),
        (0, _) => (count, 0),
        _ if count == depth && depth != MAX_CHAIN_DEPTH => (count, chain_flag::CUT),
        _ if count == limit || work.is_exhausted() => (count, PARTIAL),
        _ => (count, chain_flag::CUT),
    }
}

#[inline(never)]
fn find_heap_stack_end(stack: &mut StackMemory<'_, '_>, regs: &UserRegs) -> StackEnd {
    let (layout, work) = (stack.context.memory.layout(), stack.context.work);
    let StackBounds { end, .. } = *stack.bounds;
    let registers = heap_stack::Registers {
        sp: regs.sp,
        fp: regs.fp,
        goroutine: regs.goroutine,
    };
    let signal_stack: Range<u64> = layout.signal_stack_start..layout.signal_stack_end;
    let known_end = match signal_stack.contains(&regs.sp) {
        true => Some(signal_stack.end.min(end)),
        false => heap_stack::find_goroutine_end(stack, &registers, end),
    };
    if let Some(address) = known_end {
        let is_partial = false;
        return StackEnd {
            address,
            is_partial,
        };
    }
    // Half of the work is kept for encoding what the search finds.
    work.with_reserve(8, || {
        heap_stack::find_last_frame_end(stack, &registers, end, work)
    })
}
