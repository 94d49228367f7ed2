// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the end of a stack that lies in a heap, as a goroutine's or a coroutine's does.
//!
//! The end of its mapping says nothing there, and what lies above the stack is the program's data.

use core::ops::Range;

use super::return_address::WordKind;
use super::work::{Postponed, WorkMeter, cost};

/// How far above the last return address the search for another goes, where no frame pointer leads.
pub const MAX_FRAME_SIZE: u64 = 8192;
/// Go's limit on the size of a stack, rounded up to a power of two.
const MAX_GOROUTINE_STACK: u64 = 1 << 30;

/// The memory of the interrupted thread.
pub trait Memory {
    /// The two words at `address`, if they are resident.
    fn read_pair(&mut self, address: u64) -> Option<[u64; 2]>;
    /// What `word` points to.
    fn classify(&mut self, word: u64) -> Result<WordKind, Postponed>;
    /// The address and the kind of the first word in `range` that is a return address.
    fn search_return_address(
        &mut self,
        range: Range<u64>,
    ) -> Result<Option<(u64, WordKind)>, Postponed>;
}

/// The registers that tell where a stack ends.
#[derive(Clone, Copy)]
pub struct Registers {
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer.
    pub fp: u64,
    /// The register in which Go keeps the current goroutine.
    pub goroutine: u64,
}

/// Where a stack ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackEnd {
    /// The first address that must not be read.
    pub address: u64,
    /// The work limit ended the search, so the stack may go on.
    pub is_partial: bool,
}

/// The end of the running goroutine's stack, if it holds `registers.sp` and ends by `mapping_end`.
///
/// A goroutine starts with the bounds of its stack, which Go keeps there for C code to read.
pub fn find_goroutine_end(
    memory: &mut impl Memory,
    registers: &Registers,
    mapping_end: u64,
) -> Option<u64> {
    let [start, end] = memory.read_pair(registers.goroutine)?;
    let is_stack = (start..end).contains(&registers.sp)
        && end <= mapping_end
        && end.wrapping_sub(start) <= MAX_GOROUTINE_STACK
        && start % 1024 == 0
        && end % 1024 == 0;
    is_stack.then_some(end)
}

/// The end of the outermost frame that can be found from `registers`, at most `mapping_end`.
pub fn find_last_frame_end(
    memory: &mut impl Memory,
    registers: &Registers,
    mapping_end: u64,
    work: &WorkMeter,
) -> StackEnd {
    let mut address = registers.sp;
    let is_partial = advance_to_end(memory, &mut address, registers.fp, mapping_end, work).is_err();
    StackEnd {
        address,
        is_partial,
    }
}

/// Moves `end` past one return address after another.
fn advance_to_end(
    memory: &mut impl Memory,
    end: &mut u64,
    mut fp: u64,
    mapping_end: u64,
    work: &WorkMeter,
) -> Result<(), Postponed> {
    // Frame pointers lead past large frames, and cost less than the search below.
    while (*end..=mapping_end.saturating_sub(16)).contains(&fp) {
        if !work.try_charge(cost::ENCODED_WORD) {
            return Err(Postponed);
        }
        let Some([caller_fp, return_address]) = memory.read_pair(fp) else {
            break;
        };
        let kind = memory.classify(return_address)?;
        if !kind.is_return_address() {
            break;
        }
        *end = fp.wrapping_add(16);
        if kind == WordKind::CoroutineExit {
            return Ok(());
        }
        fp = caller_fp;
    }
    loop {
        let window = *end..mapping_end.min(end.saturating_add(MAX_FRAME_SIZE));
        let Some((address, kind)) = memory.search_return_address(window)? else {
            return Ok(());
        };
        *end = address.wrapping_add(8);
        if kind == WordKind::CoroutineExit {
            return Ok(());
        }
    }
}
