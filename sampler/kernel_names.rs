// SPDX-License-Identifier: GPL-2.0

//! Names the kernel functions that samples hit, asking the kernel only once for each.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::prelude::*;

use super::session::Session;
use crate::platform::{Array, array, gfp};
use crate::sys::board::{self, SYMBOL_TEXT};
use crate::wire::description::Symbol;

/// The kernel code that ticks need not note, as far as it fits a cache that the describer fills.
///
/// An entry is the tag of a line of 128 bytes, over a bit for each four of them.
pub(super) struct NamedCode(Array<AtomicU64, LINES>);

const LINES: usize = 4096;
const LINE: u64 = 128;

impl NamedCode {
    /// Context: may sleep.
    pub(super) fn new() -> Result<Self> {
        Ok(Self(KVBox::init(
            pin_init::init_array_from_fn(|_| AtomicU64::new(0)),
            gfp(),
        )?))
    }

    /// Whether the function at `address` has been named in `epoch`. Context: any.
    #[inline(always)]
    pub(super) fn has(&self, address: u64, epoch: u32) -> bool {
        self.entry(address, epoch).is_some_and(|(entry, tag)| {
            let entry = entry.load(Relaxed);
            (entry >> 32) as u32 == tag && (entry as u32) >> (address % LINE / 4) & 1 != 0
        })
    }

    /// Enters as much of the function at `address` as shares its line, or without one the address
    /// alone. Two who do so at once may undo each other's entry. Context: any.
    pub(super) fn add(&self, address: u64, epoch: u32, function: Option<Range<u64>>) {
        let function = function.unwrap_or(address & !3..(address | 3).saturating_add(1));
        let line = address & !(LINE - 1);
        let words_before = |end: u64| end.saturating_sub(line).min(LINE);
        let (first, end) = (
            words_before(function.start).div_ceil(4),
            words_before(function.end) / 4,
        );
        let bits = !(u64::MAX << end) & (u64::MAX << first);
        if let Some((entry, tag)) = self.entry(address, epoch) {
            let old = Some(entry.load(Relaxed)).filter(|old| (old >> 32) as u32 == tag);
            entry.store(old.unwrap_or(u64::from(tag) << 32) | bits, Relaxed);
        }
    }

    #[inline(always)]
    fn entry(&self, address: u64, epoch: u32) -> Option<(&AtomicU64, u32)> {
        let line = address / LINE;
        // Kernel code differs in the tag's low bits, and epochs in its high ones.
        let tag = ((line >> LINES.ilog2()) as u32) ^ epoch.reverse_bits();
        Some((self.0.get(line as usize % LINES)?, tag))
    }
}

/// A function that has been named, and the one epoch that this holds for, or zero.
struct Named {
    range: Range<u64>,
    generation: u32,
}

/// Context of its methods: may sleep.
pub(super) struct KernelNames {
    /// By address.
    named: KVVec<Named>,
    text: Array<u8, SYMBOL_TEXT>,
}

impl KernelNames {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            named: KVVec::new(),
            text: array(0)?,
        })
    }

    /// Lets every function be named again.
    pub(super) fn forget(&mut self) {
        self.named.clear();
    }

    /// The function that was at `address` in `epoch`, unless that is unknown or has been told.
    pub(super) fn symbol(
        &mut self,
        address: u64,
        epoch: u32,
        session: &Session,
    ) -> Option<Symbol<'_>> {
        let index = self
            .named
            .partition_point(|named| named.range.end <= address);
        if let Some(named) = self
            .named
            .get(index)
            .filter(|named| named.range.start <= address)
        {
            if named.generation == 0 || named.generation == epoch {
                session.named.add(address, epoch, Some(named.range.clone()));
                return None;
            }
        }

        let Some(mut symbol) = look_up(address, &mut self.text) else {
            session.named.add(address, epoch, None);
            return None;
        };
        let range = range(&symbol);
        if !symbol.module.is_empty() {
            // Asked after the look-up, so that a module cannot have been swapped in between.
            if epoch < session.modules_since() {
                return None;
            }
            symbol.generation = epoch;
            self.named
                .retain(|old| old.range.end <= range.start || range.end <= old.range.start);
        }
        session.named.add(address, epoch, Some(range.clone()));
        // Failing to remember it only means naming it again.
        if self.named.reserve(1, gfp()).is_ok() {
            let index = self
                .named
                .partition_point(|named| named.range.end <= address);
            let named = Named {
                range,
                generation: symbol.generation,
            };
            let _ = self.named.insert_within_capacity(index, named);
        }
        Some(symbol)
    }
}

/// The addresses of a function.
pub(super) fn range(symbol: &Symbol<'_>) -> Range<u64> {
    symbol.start..symbol.start.wrapping_add(symbol.length)
}

/// The function at `address`, with its names in `text`.
pub(super) fn look_up(address: u64, text: &mut [u8; SYMBOL_TEXT]) -> Option<Symbol<'_>> {
    let text = core::str::from_utf8(board::print_symbol(address, text)).ok()?;
    let (place, module) = text.split_once(' ').unwrap_or((text, ""));
    let (name, numbers) = place.rsplit_once('+')?;
    // The next program may get this one's address at any time, and no module is told of that.
    let tag = name
        .strip_prefix("bpf_prog_")
        .and_then(|rest| rest.get(..16));
    let is_bpf = tag.is_some_and(|tag| tag.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let (name, module) = if is_bpf {
        ("bpf_prog", "bpf")
    } else {
        (name, module)
    };
    let (offset, length) = numbers.split_once('/')?;
    let hex = |number: &str| u64::from_str_radix(number.strip_prefix("0x")?, 16).ok();
    let (offset, length) = (hex(offset)?, hex(length)?);
    (offset < length).then_some(Symbol {
        generation: 0,
        start: address.checked_sub(offset)?,
        length,
        name: name.as_bytes(),
        module: module.trim_matches(['[', ']']).as_bytes(),
    })
}
