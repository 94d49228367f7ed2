// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decides which parts of one thread's stack a sample scans, and which it only verifies.
//!
//! ```text
//! sp           quiet        backlog.start            backlog.end        top
//! |--- scan ---|-- verify --|-- scan, then verify --|----- verify -----|
//! ```
//!
//! The outer frames of most stacks are large and last long, so above the highest recent change lies
//! a *quiet* part. What must be scanned there is the *backlog*: all of a new stack, what lies below
//! a change, and now and then everything. A sample scans as much of it as the work limit allows.
//!
//! The decoder therefore never uses a wrong word. At worst it lacks one for a while, and truncates
//! those stacks.

use core::ops::Range;

use super::super::work::WorkMeter;
use super::snapshot::{Scratch, Snapshot};
use super::values::Values;
use super::{BLOCK, CHUNK, Owner, Target};
use crate::platform::AllocError;

/// How many samples there are from one scan of all of a stack to the next. It starts at the least,
/// and doubles with each.
const REVIEW_INTERVAL: Range<u32> = 8..64;
/// A change this near to the quiet part may well reach into it.
const MARGIN: u64 = 192;
/// The most bytes above the stack pointer that every sample scans.
const MAX_BUSY_SIZE: u64 = 16 << 10;
/// The most work that passing a snapshot to another thread may take.
const MAX_INHERITANCE_WORK: i32 = 16_000;
/// The outermost bytes of a large new stack are scanned first, with this much work reserved. Often
/// all that then lies unread is one large frame, which an unwinder steps over.
const OUTERMOST_SIZE: u64 = 4096;
const OUTERMOST_WORK: i32 = 10_000;
/// A new stack of up to this size is likely to be scanned by one sample.
const MAX_SMALL_SIZE: u64 = 16 << 10;
/// So near the top, a scan of the backlog may use the work that was reserved.
const LAST_SCAN_SIZE: u64 = 2048;
/// The work that is reserved for verification, beyond its estimate, since a scan overruns.
const VERIFICATION_SLACK: i32 = 2000;
/// More scans than the work limit allows one sample. It bounds a loop that runs with interrupts off.
const MAX_SCAN_COUNT: usize = 1024;

pub(super) struct Shadow {
    owner: Owner,
    pub(super) snapshot: Snapshot,
    /// The top when it was last emptied, which is all that the decoder knows.
    first_top: u64,
    /// Where the quiet part starts.
    quiet: u64,
    /// It ends on a block, and starts on one or at an old stack pointer.
    backlog: Range<u64>,
    /// Whether the backlog is known to have changed, and is not only a precaution.
    is_behind: bool,
    /// Whether the outermost bytes are yet to be scanned ahead of the backlog.
    lacks_outermost: bool,
    /// Where the last sample's words stopped being valid, if that sample was partial.
    partial_end: Option<u64>,
    /// All above this has been scanned, or is in the backlog.
    floor: u64,
    /// The end of the highest change since the last review.
    busy: u64,
    interval: u32,
    until_review: u32,
    /// Whether the current group has used it, so that the decoder has it.
    pub(super) is_in_group: bool,
    /// The interrupt that last used it; zero if it is free.
    pub(super) used: u64,
}

impl Shadow {
    pub(super) fn new(chunk_capacity: usize) -> Result<Self, AllocError> {
        Ok(Self {
            owner: Owner::default(),
            snapshot: Snapshot::new(chunk_capacity)?,
            first_top: 0,
            quiet: 0,
            backlog: 0..0,
            is_behind: false,
            lacks_outermost: false,
            partial_end: None,
            floor: 0,
            busy: 0,
            interval: 0,
            until_review: 0,
            is_in_group: false,
            used: 0,
        })
    }

    /// Whether it has the capacity for `stack`.
    #[inline(always)]
    pub(super) fn fits(&self, stack: &Range<u64>) -> bool {
        stack.end.wrapping_sub(stack.start) <= self.snapshot.capacity()
    }

    /// Frees it if it copies `owner`'s `stack` but is too small for it now.
    pub(super) fn release_if_outgrown(&mut self, owner: Owner, stack: &Range<u64>) {
        if self.snapshot.top == stack.end && self.owner == owner {
            self.used = 0;
        }
    }

    /// Whether it is the copy of `owner`'s `stack`.
    #[inline(always)]
    pub(super) fn serves(&self, owner: Owner, stack: &Range<u64>) -> bool {
        self.snapshot.top == stack.end && self.owner == owner && self.used != 0 && self.fits(stack)
    }

    /// Whether it can pass its words to `owner`'s `stack`.
    fn can_inherit(&self, owner: Owner, stack: &Range<u64>, work: &WorkMeter) -> bool {
        let (size, stack_size) = (self.snapshot.size(), stack.end.wrapping_sub(stack.start));
        self.is_in_group
            && self.owner.generation == owner.generation
            && size / 2 <= stack_size.saturating_add(CHUNK)
            && self.snapshot.estimate_relocation() <= MAX_INHERITANCE_WORK.min(work.remaining())
            // The decoder's stack pointer must not fall below zero.
            && self.first_top >= self.snapshot.capacity()
    }

    /// Makes it the copy of `owner`'s `stack` in the current group. Returns whether that inherits
    /// another's words.
    ///
    /// The decoder then keeps the old top. Pointers to a stack travel as distances, so it sees the
    /// new stack as if that lay there.
    pub(super) fn take_over(&mut self, owner: Owner, stack: &Range<u64>, work: &WorkMeter) -> bool {
        let inherits = self.can_inherit(owner, stack, work);
        if inherits {
            self.snapshot.relocate(stack.end, work);
        } else {
            let is_cheap =
                self.snapshot.estimate_relocation() <= MAX_INHERITANCE_WORK.min(work.remaining());
            match is_cheap && self.serves(owner, stack) {
                true => self.snapshot.forget_held(work),
                false => self.snapshot.reset(stack.end),
            }
            self.first_top = stack.end;
        }
        (self.owner, self.is_in_group, self.quiet, self.busy) = (owner, true, stack.end, 0);
        (self.backlog, self.is_behind) = (stack.clone(), true);
        self.lacks_outermost = stack.end.wrapping_sub(stack.start) > MAX_SMALL_SIZE;
        (self.floor, self.used) = (stack.start, 0);
        (self.interval, self.until_review) = (REVIEW_INTERVAL.start, REVIEW_INTERVAL.start);
        inherits
    }

    /// Writes what has changed from `sp` up. If the decoder may lack words, returns where those that
    /// it can use end.
    #[inline(always)]
    pub(super) fn update(
        &mut self,
        sp: u64,
        scratch: &mut Scratch,
        values: &mut Values<'_, '_, impl Target>,
    ) -> Option<u64> {
        let (top, work) = (self.snapshot.top, values.work);
        // Nothing changes between the samples of one interrupt.
        if core::mem::replace(&mut self.used, work.interrupt_id()) == work.interrupt_id() {
            return self.partial_end;
        }
        let is_first = self.until_review == self.interval && self.interval == REVIEW_INTERVAL.start;
        let end = self.synchronize(sp, scratch, values).unwrap_or(sp);
        if values.postponed.start < values.postponed.end {
            self.extend_backlog(values.postponed.clone());
        }
        self.lacks_outermost &=
            end < top || values.postponed.end > top.saturating_sub(OUTERMOST_SIZE);
        if !is_first {
            self.busy = self.busy.max(values.cursor);
        }
        self.until_review = self.until_review.wrapping_sub(1);
        if self.until_review == 0 {
            self.review(sp, work);
        }
        self.partial_end = (end < top || self.is_behind).then_some(end);
        self.partial_end
    }

    /// Scans or verifies each part from `sp` up. Returns the address that it got to.
    #[inline(always)]
    fn synchronize(
        &mut self,
        sp: u64,
        scratch: &mut Scratch,
        values: &mut Values<'_, '_, impl Target>,
    ) -> Option<u64> {
        let (top, work) = (self.snapshot.top, values.work);
        let round_up = |address: u64| (address.saturating_add(BLOCK - 1) & !(BLOCK - 1)).min(top);
        self.snapshot.extend_to(sp, work)?;
        if sp < self.floor {
            // Less is scanned below anyway.
            if self.is_behind || self.quiet.min(sp.wrapping_add(MAX_BUSY_SIZE)) < self.floor {
                self.extend_backlog(sp..round_up(self.floor));
            }
            self.floor = sp;
        }
        let total_reserve = (self.snapshot.estimate_verification(sp))
            .wrapping_add(VERIFICATION_SLACK)
            .wrapping_add(if self.lacks_outermost {
                OUTERMOST_WORK
            } else {
                0
            });
        // Some work is left to scans, so that a backlog shrinks.
        let total_reserve = total_reserve
            .min(work.remaining().wrapping_mul(3) >> 2)
            .max(0);
        // A backlog that starts low is scanned next anyway, and one that does not needs the work.
        let max_busy_size = if self.is_behind {
            4 * CHUNK
        } else {
            MAX_BUSY_SIZE
        };
        let busy_size = self
            .quiet
            .saturating_sub(sp)
            .max(2 * MARGIN)
            .min(max_busy_size);
        let (mut position, mut scan_end) = (sp, round_up(sp.wrapping_add(busy_size)));
        let (mut reserve, mut verification_work) = (total_reserve, 0i32);
        for _ in 0..MAX_SCAN_COUNT {
            let start = position;
            position = (self.snapshot).scan(start..scan_end, reserve, scratch, values)?;
            let has_backlog = self.backlog.end != 0;
            if has_backlog && (start == sp || start <= self.backlog.start) {
                self.shrink_backlog(start..position);
            }
            if position < scan_end {
                if !has_backlog || position < self.backlog.start || scan_end > self.backlog.end {
                    self.extend_backlog(position..scan_end);
                }
                if work.is_exhausted() || position % BLOCK != 0 {
                    return Some(position);
                }
            }
            if position == top {
                return Some(top);
            }

            reserve = total_reserve.wrapping_sub(verification_work).max(0);
            // Scanning the rest makes verifying it needless.
            if self.is_behind && top.wrapping_sub(position) <= LAST_SCAN_SIZE {
                reserve = 0;
            }
            let can_scan = work.remaining() > reserve;
            if can_scan && self.backlog.contains(&position) {
                scan_end = self.backlog.end;
            } else if can_scan && values.cursor.wrapping_add(MARGIN) > position {
                scan_end = round_up(position.wrapping_add(2 * CHUNK));
                self.quiet = self.quiet.max(scan_end);
            } else {
                // What to verify, and the scan that then follows with its reserve.
                let (end, next_scan) = if can_scan && self.backlog.start > position {
                    (
                        self.backlog.start & !(BLOCK - 1),
                        (self.backlog.end, reserve),
                    )
                } else if self.lacks_outermost {
                    (top.saturating_sub(OUTERMOST_SIZE).max(position), (top, 0))
                } else {
                    (top, (top, 0))
                };
                let before = work.remaining();
                let reached = self.snapshot.verify(position..end, values.target, work)?;
                let spent = before.wrapping_sub(work.remaining());
                verification_work = verification_work.wrapping_add(spent);
                if reached == top || work.is_exhausted() {
                    return Some(reached);
                }
                if reached == end {
                    (position, scan_end) = (end, next_scan.0);
                    reserve = next_scan.1.wrapping_sub(spent).max(0);
                    continue;
                }
                // A word has changed, so any frame below it may be new.
                scan_end = round_up(reached.wrapping_add(CHUNK));
                self.quiet = self.quiet.max(scan_end);
                reserve = reserve.wrapping_sub(spent).max(0);
                if !can_scan {
                    self.extend_backlog(position..scan_end);
                    (position, reserve) = (reached, 0);
                }
            }
        }
        None
    }

    /// Removes the `scanned` range from the backlog, and any part below it, which is dead.
    #[inline(never)]
    fn shrink_backlog(&mut self, scanned: Range<u64>) {
        if self.is_behind && self.backlog.start < scanned.start {
            self.floor = self.floor.max(scanned.start.min(self.backlog.end));
        }
        self.backlog.start = self.backlog.start.max(scanned.end);
        if self.backlog.is_empty() {
            (self.backlog, self.is_behind) = (0..0, false);
        }
    }

    /// Has `range` scanned by later samples, which count as partial until then.
    #[cold]
    fn extend_backlog(&mut self, range: Range<u64>) {
        self.backlog = match self.backlog.is_empty() {
            true => range,
            false => self.backlog.start.min(range.start)..self.backlog.end.max(range.end),
        };
        self.is_behind = true;
    }

    /// Makes quiet all that has not changed since the last review, and has it scanned once.
    #[cold]
    fn review(&mut self, sp: u64, work: &WorkMeter) {
        let busy = core::mem::take(&mut self.busy).max(sp);
        self.interval = self.interval.saturating_mul(2).min(REVIEW_INTERVAL.end);
        self.until_review = self.interval;
        self.quiet = busy.saturating_add(2 * MARGIN);
        self.snapshot.watch_from(self.quiet, work);
        if self.backlog.is_empty() && self.interval > 2 * REVIEW_INTERVAL.start {
            self.backlog = sp..self.snapshot.top;
        }
    }
}
