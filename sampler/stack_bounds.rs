// SPDX-License-Identifier: GPL-2.0

//! Finds the mapping that a thread's stack pointer is in, and whether it is the thread's own stack.

use core::ops::Range;

use kernel::prelude::*;

use super::page_reader::{PageReader, SampleContext, estimate_lookup};
use crate::platform::{Array, array};
use crate::sys::user_memory::Mapping;

const CACHE_SIZE: usize = 64;
/// How far a stack pointer may be below the mapping of a program's first stack, which grows only
/// when it is touched.
const MAX_UNTOUCHED_SIZE: u64 = 1 << 20;

/// Where a thread's frames can lie.
#[derive(Clone, Copy, Default)]
pub(super) struct StackBounds {
    thread: u64,
    /// The version of the mappings at which this holds.
    version: u32,
    /// Whether it is the stack that the thread started on, all of which up to `end` holds frames.
    /// Any other lies somewhere in a heap.
    pub(super) is_own: bool,
    /// Whether it may be read at its own addresses while the version stands, and that has worked.
    pub(super) is_direct: bool,
    pub(super) start: u64,
    pub(super) end: u64,
}

impl StackBounds {
    fn range(&self) -> Range<u64> {
        self.start..self.end
    }
}

/// The bounds of the stacks of one CPU's recent threads.
pub(super) struct StackBoundsCache(Array<StackBounds, CACHE_SIZE>);

impl StackBoundsCache {
    /// Context: may sleep.
    pub(super) fn new() -> Result<Self> {
        Ok(Self(array(StackBounds::default())?))
    }

    /// The bounds of the stack that holds `sp`, for `thread` at `version` of its mappings.
    #[inline(always)]
    pub(super) fn find(
        &mut self,
        context: &mut SampleContext<'_>,
        reader: &mut PageReader,
        (thread, version): (u64, u32),
        sp: u64,
    ) -> Option<&mut StackBounds> {
        let bounds = self.0.get_mut(thread as usize % CACHE_SIZE)?;
        let is_known = bounds.thread == thread && bounds.range().contains(&sp);
        // Thread zero is any that could not be described.
        if !is_known || bounds.version != version || thread == 0 {
            let previous = Some(*bounds).filter(|_| is_known && thread != 0);
            *bounds = look_up(context, reader, previous, (thread, version), sp)?;
        }
        Some(bounds)
    }
}

#[inline(never)]
fn look_up(
    context: &mut SampleContext<'_>,
    reader: &mut PageReader,
    previous: Option<StackBounds>,
    (thread, version): (u64, u32),
    sp: u64,
) -> Option<StackBounds> {
    context.work.charge(estimate_lookup(context.memory));
    let Some(mapping) = context.memory.mapping_at(sp) else {
        // The mapping is being changed. Pinned pages are safe to read whatever it becomes.
        return previous.map(|previous| StackBounds {
            is_direct: false,
            ..previous
        });
    };
    let Range { start, end } = mapping.range;
    if mapping.is_gap {
        // Any other stack pointer that is not mapped is just a number of the program's.
        context.work.charge(estimate_lookup(context.memory));
        let first_stack = context.memory.layout().first_stack;
        let above = (context.memory.mapping_at(end).filter(|it| !it.is_gap))?.range;
        let is_growing = above.contains(&first_stack) && end.wrapping_sub(sp) <= MAX_UNTOUCHED_SIZE;
        return is_growing.then_some(StackBounds {
            thread,
            version,
            is_own: true,
            is_direct: false,
            start: sp,
            end: find_word_end(first_stack),
        });
    }
    let was_own = previous.filter(|it| it.is_own && (start..=end).contains(&it.end));
    let own_end = (was_own.map(|it| it.end)).or_else(|| find_own_end(context, reader, &mapping));
    let is_own = own_end.is_some_and(|own_end| sp < own_end);
    Some(StackBounds {
        thread,
        version,
        is_own,
        // While the version is odd, mappings change without it moving.
        is_direct: is_own && mapping.is_anonymous && !mapping.is_device && version % 2 == 0,
        start: own_end.filter(|_| !is_own).unwrap_or(start),
        end: own_end.filter(|_| is_own).unwrap_or(end),
    })
}

/// The end of the aligned word that holds `address`, which a program can set to anything.
fn find_word_end(address: u64) -> u64 {
    (address | 7).saturating_add(1)
}

/// Where the frames of the thread's own stack end, if that lies in `mapping`.
fn find_own_end(
    context: &mut SampleContext<'_>,
    reader: &mut PageReader,
    mapping: &Mapping,
) -> Option<u64> {
    let layout = context.memory.layout();
    // Above a program's first frame lie its arguments.
    if mapping.range.contains(&layout.first_stack) {
        return Some(find_word_end(layout.first_stack));
    }
    // Above a thread's lies its thread-local data. That of the first thread is in a heap, and so is
    // that of Go's, which on x86-64 differs from the ABI's in not pointing to itself.
    let pointer = layout.thread_pointer;
    let is_thread_stack = layout.is_first_thread == 0
        && mapping.range.contains(&pointer)
        && (!cfg!(CONFIG_X86_64) || reader.read_word(context, pointer) == Some(pointer));
    is_thread_stack.then_some(pointer)
}
