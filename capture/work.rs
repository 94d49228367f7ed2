// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Bounds the work of one interrupt.
//!
//! Every step whose count depends on the profiled program is charged to a [`WorkMeter`], at a fixed
//! cost. No clock is read, so a sample has the same result on a fast CPU and on a slow one.

use core::cell::Cell;

/// The work that one interrupt may start. The rest of its 50,000 instructions is for interrupt entry
/// and exit, the sample's header, sealing packets and the step that crosses the limit.
/// Those steps take more instructions on x86-64.
pub const WORK_LIMIT: i32 = if cfg!(target_arch = "x86_64") {
    31_000
} else {
    34_000
};
/// An interrupt that does more work than this is timed, and paid for from the budget.
pub const ORDINARY_WORK: i32 = 5000;

/// The instructions that each step takes at most, in the costlier of its usual cases.
pub mod cost {
    /// x86-64 copies and fills by string instructions, of which an emulator counts each byte.
    const BYTES_PER_INSTRUCTION: i32 = if cfg!(target_arch = "x86_64") { 1 } else { 4 };

    /// Each sample of an interrupt but the first, without its stack.
    pub const SAMPLE: i32 = 600;
    /// The interrupts and wake-ups that counters cause, should they follow another interrupt.
    pub const COUNTER_INTERRUPT: i32 = 4000;
    /// The overflow and the sample of each counter then, without its stack.
    pub const COUNTER_OVERFLOW: i32 = 2500;
    /// Adding a mapping of code to those that are known, apart from moving the others.
    pub const CODE_INSERTION: i32 = 400;
    /// Looking a mapping up.
    pub const MAPPING_LOOKUP: i32 = 350;
    /// How much more that is for each level of the kernel's tree beyond the second.
    pub const MAPPING_TREE_LEVEL: i32 = 130;
    /// Taking and dropping a reference to a mapping's file.
    pub const FILE_REFERENCE: i32 = 150;
    /// Queueing a request for metadata.
    pub const METADATA_REQUEST: i32 = 130;
    /// Writing a metadata record in the interrupt.
    pub const METADATA_RECORD: i32 = 700;
    /// Looking a kernel function's name up.
    pub const KERNEL_SYMBOL: i32 = 10_000;
    /// Comparing an address with one symbol of a module.
    pub const MODULE_SYMBOL: i32 = 8;
    /// Pinning and releasing a page.
    pub const PAGE_PIN: i32 = 600;
    /// A read of user memory that faults.
    pub const FAULT: i32 = 1200;
    /// Searching the known mappings for an address.
    pub const RANGE_SEARCH: i32 = 120;
    /// Decoding the instructions around an address.
    pub const CALL_CHECK: i32 = 240;
    /// Following a frame pointer, and hashing the frame.
    pub const FRAME: i32 = 15;
    /// The same for a kernel frame, or one in a pinned page.
    pub const SLOW_FRAME: i32 = 36;
    /// Hashing a frame again, forwards or backwards.
    pub const FRAME_HASH: i32 = 5;
    /// Accepting and encoding a frame that is new to its group.
    pub const NEW_FRAME: i32 = 60;
    /// Accepting a frame and storing it in a table.
    pub const STORED_FRAME: i32 = 27;
    /// Copying a block of a stack and comparing it with the snapshot.
    pub const BLOCK: i32 = if cfg!(target_arch = "x86_64") { 52 } else { 37 };
    /// Zeroing a block of a snapshot.
    pub const CLEARED_BLOCK: i32 = 12;
    /// Starting on some blocks of one page.
    pub const SCANNED_PIECE: i32 = 200;
    /// Filtering the words of a block that has changed.
    pub const CHANGED_BLOCK: i32 = 55;
    /// Looking the page of one of them up, if it may be an address.
    pub const CHANGED_ADDRESS: i32 = 14;
    /// Classifying and encoding a word that passed the filter.
    pub const ENCODED_WORD: i32 = 86;
    /// How much less that is for a pointer up the stack.
    pub const POINTER_SAVING: i32 = 25;
    /// Filtering a word in the search for a stack's end.
    pub const FILTERED_WORD: i32 = 11;
    /// Comparing a word that the decoder holds with the stack.
    pub const VERIFIED_WORD: i32 = 13;
    /// The same for a word in a watch list.
    pub const WATCHED_WORD: i32 = 8;
    /// Adding a block, or one of its words, to a watch list.
    pub const WATCHED_BLOCK: i32 = if cfg!(target_arch = "x86_64") { 42 } else { 28 };
    /// Passing a block, or one of its held words, to another thread.
    pub const RELOCATION_STEP: i32 = 15;
    /// Stepping over a chunk of a stack in that comparison.
    pub const VERIFIED_CHUNK: i32 = 10;

    /// Copying or filling `byte_count` bytes, which are fewer than 2^31.
    pub const fn copy(byte_count: usize) -> i32 {
        (byte_count as i32).wrapping_div(BYTES_PER_INSTRUCTION)
    }
}

/// What one CPU's current interrupt may still do.
#[derive(Default)]
pub struct WorkMeter {
    remaining: Cell<i32>,
    interrupt_id: u64,
}

impl WorkMeter {
    /// Starts an interrupt that may do `limit` work.
    #[inline(always)]
    pub fn start_interrupt(&mut self, limit: i32) {
        self.remaining.set(limit);
        self.interrupt_id = self.interrupt_id.wrapping_add(1);
    }

    /// Rises with each interrupt, from 1.
    #[inline(always)]
    pub fn interrupt_id(&self) -> u64 {
        self.interrupt_id
    }

    /// Negative once the limit has been crossed.
    #[inline(always)]
    pub fn remaining(&self) -> i32 {
        self.remaining.get()
    }

    /// Whether the limit has been reached.
    #[inline(always)]
    pub fn is_exhausted(&self) -> bool {
        self.remaining() <= 0
    }

    /// How many steps of `step_cost` fit.
    #[inline(always)]
    pub fn count_affordable(&self, step_cost: i32) -> usize {
        self.remaining().max(0).checked_div(step_cost).unwrap_or(0) as usize
    }

    /// Charges work that is done regardless.
    #[inline(always)]
    pub fn charge(&self, cost: i32) {
        self.remaining.set(self.remaining().wrapping_sub(cost));
    }

    /// Charges `step_count` steps of `step_cost`.
    #[inline(always)]
    pub fn charge_each(&self, step_count: usize, step_cost: i32) {
        self.charge((step_count as i32).wrapping_mul(step_cost));
    }

    /// Runs `step` with `sixteenths` of the remaining work withheld from it.
    #[inline(always)]
    pub fn with_reserve<T>(&self, sixteenths: i32, step: impl FnOnce() -> T) -> T {
        let reserve = (self.remaining().max(0) >> 4).wrapping_mul(sixteenths);
        self.charge(reserve);
        let result = step();
        self.charge(reserve.wrapping_neg());
        result
    }

    /// Charges `cost` if it fits, and returns whether it did.
    #[inline(always)]
    pub fn try_charge(&self, cost: i32) -> bool {
        let fits = cost <= self.remaining();
        if fits {
            self.charge(cost);
        }
        fits
    }
}

/// The work limit has postponed a step to a later sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Postponed;
