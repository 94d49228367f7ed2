// SPDX-License-Identifier: GPL-2.0

//! Finds out what a word of a user stack points to, and so whether it may leave the board.

use kernel::prelude::*;

use super::page_reader::{PageReader, SampleContext};
use super::spaces::{ANONYMOUS_BIT, DEVICE_BIT, Space};
use crate::capture::range_map::Entry;
use crate::capture::return_address::{WordKind, native};
use crate::capture::word_cache::{AddressMasks, Filter, WordCache};
use crate::capture::work::{Postponed, cost};
use crate::sys::{board, user_memory::get_user_end};

/// Numbers below this are common in a program's data. Above it, a word that lies in a mapping of
/// code is a pointer.
const LOW_ADDRESSES_END: u64 = 1 << 32;

/// One CPU's. Context of its methods: a sample of a thread that runs in `space`.
pub(super) struct Classifier {
    cache: WordCache,
    pub(super) code_reader: PageReader,
    pub(super) masks: AddressMasks,
}

impl Classifier {
    /// Context: may sleep.
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            cache: WordCache::new()?,
            code_reader: PageReader::new(true),
            masks: AddressMasks::new(board::pointer_masks().user, get_user_end()),
        })
    }

    #[inline(always)]
    pub(super) fn make_filter(&self, space: &Space) -> Filter<'_> {
        (self.cache).make_filter(space.data_salt, space.lowest_address, self.masks)
    }

    /// What `address`, which has no authentication code, points to. If that is code, its mapping
    /// has been described.
    #[inline(always)]
    pub(super) fn classify(
        &mut self,
        context: &mut SampleContext<'_>,
        space: &mut Space,
        address: u64,
    ) -> Result<WordKind, Postponed> {
        match self.cache.find_code(space.code_salt, address) {
            Some(kind) => Ok(kind),
            None => self.classify_uncached(context, space, address),
        }
    }

    #[inline(never)]
    fn classify_uncached(
        &mut self,
        context: &mut SampleContext<'_>,
        space: &mut Space,
        address: u64,
    ) -> Result<WordKind, Postponed> {
        if !self.make_filter(space).passes(address) {
            return Ok(WordKind::Data);
        }
        let Some(mapping) = space.find_code(context, address)? else {
            self.cache.add_data_page(space.data_salt, address);
            return Ok(WordKind::Data);
        };
        // This entry serves every process that maps the same file.
        let (file_salt, offset) = (mapping.value, address.wrapping_sub(mapping.start));
        let kind = match self.cache.find_code(file_salt, offset) {
            Some(kind) => kind,
            // A virtual machine may push any address of the code that it has generated, and jump.
            None if file_salt & ANONYMOUS_BIT != 0 && address >= LOW_ADDRESSES_END => {
                WordKind::ReturnAddress
            }
            None if !context.work.try_charge(cost::CALL_CHECK) => return Err(Postponed),
            None => match self.decode(context, space, &mapping, address) {
                Some(kind) => {
                    self.cache.add_code(file_salt, offset, kind);
                    kind
                }
                None if address >= LOW_ADDRESSES_END => WordKind::ReturnAddress,
                // Not cached, since the page may be back when the word is next written.
                None => return Ok(WordKind::OtherCode),
            },
        };
        self.cache.add_code(space.code_salt, address, kind);
        Ok(kind)
    }

    /// Classifies `address` by the instructions around it, if those before it are in RAM.
    fn decode(
        &mut self,
        context: &mut SampleContext<'_>,
        space: &Space,
        mapping: &Entry,
        address: u64,
    ) -> Option<WordKind> {
        let (mut words, start) = ([0; 4], (address & !7).wrapping_sub(8));
        if !read_directly(context, space, mapping, start, &mut words) {
            for (word, word_address) in words.iter_mut().zip((start..u64::MAX).step_by(8)) {
                *word = match self.code_reader.read_word(context, word_address) {
                    None if word_address == address.wrapping_sub(1) & !7 => return None,
                    value => value.unwrap_or(0),
                };
            }
        }
        let bytes = words.map(u64::to_le_bytes);
        let (preceding, rest) = bytes
            .as_flattened()
            .get(address as usize % 8..)?
            .split_first_chunk()?;
        Some(native::classify(*preceding, *rest.first_chunk()?))
    }
}

/// Reads code at its own address, which is cheaper than pinning its page, if that cannot be or become
/// a device. Returns whether it did.
fn read_directly(
    context: &SampleContext<'_>,
    space: &Space,
    mapping: &Entry,
    address: u64,
    into: &mut [u64],
) -> bool {
    let range = mapping.range();
    let is_safe = mapping.value & DEVICE_BIT == 0
        && range.start <= address
        && address.saturating_add(size_of_val(into) as u64) <= range.end
        && context.memory.is_private();
    let Some(version) = space.get_checked_version().filter(|_| is_safe) else {
        return false;
    };
    let is_read = context.memory.read(version, address, into);
    context.work.charge(if is_read { 0 } else { cost::FAULT });
    is_read
}
