// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Caches what the words of stacks point to, so that few need a look at mappings or instructions.
//!
//! One CPU's processes share the tables. Each key is salted with a hash of the scope in which its
//! entry holds, so a scope ends without any entry being cleared.

use super::return_address::{WordKind, native::ALIGNMENT_SHIFT};
use super::{PAGE, mix, place};
use crate::platform::{AllocError, Array, array};

const DATA_PAGE_COUNT: usize = 1024;

/// The caches of one CPU.
pub struct WordCache {
    /// The salted numbers of pages that hold no code.
    data_pages: Array<u64, DATA_PAGE_COUNT>,
    /// Salted code addresses, each with its [`WordKind`] added to its low bits without carry.
    code_words: Array<u64, 4096>,
}

/// Rejects, in a few instructions, most words that are not code addresses.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    data_pages: &'a [u64; DATA_PAGE_COUNT],
    salt: u64,
    masks: AddressMasks,
    lowest_address: u64,
}

/// Which bits a user address can have.
#[derive(Clone, Copy)]
pub struct AddressMasks {
    /// Those of a pointer that are not its authentication code.
    pub address: u64,
    /// Those of them that are zero in the address of every instruction and of every stack slot.
    invalid: u64,
}

impl AddressMasks {
    /// For user addresses below `user_end`, which lie in the `address` bits of a pointer.
    pub fn new(address: u64, user_end: u64) -> Self {
        let valid = user_end
            .checked_next_power_of_two()
            .unwrap_or(0)
            .wrapping_sub(1);
        let invalid = address & !(valid & (u64::MAX << ALIGNMENT_SHIFT));
        Self { address, invalid }
    }
}

#[inline(always)]
fn make_page_key(salt: u64, address: u64) -> u64 {
    (address >> PAGE.ilog2()) ^ salt
}

impl Filter<'_> {
    /// False only if `word` points neither to an instruction nor to a stack slot.
    #[inline(always)]
    pub fn is_address(self, word: u64) -> bool {
        // A lower word borrows from the highest bits.
        word.wrapping_sub(self.lowest_address) & self.masks.invalid == 0
    }

    /// False only if the address `word` is known to point to no code.
    #[inline(always)]
    pub fn is_outside_data(self, word: u64) -> bool {
        let key = make_page_key(self.salt, word & self.masks.address);
        self.data_pages.get(key as usize % DATA_PAGE_COUNT) != Some(&key)
    }

    /// False only if `word` is no code address, with or without an authentication code.
    #[inline(always)]
    pub fn passes(self, word: u64) -> bool {
        self.is_address(word) && self.is_outside_data(word)
    }
}

impl WordCache {
    /// Empty caches.
    pub fn new() -> Result<Self, AllocError> {
        Ok(Self {
            data_pages: array(0)?,
            code_words: array(0)?,
        })
    }

    /// The filter for the scope `salt`, which has no mapping below the page at `lowest_address`.
    #[inline(always)]
    pub fn make_filter(&self, salt: u64, lowest_address: u64, masks: AddressMasks) -> Filter<'_> {
        Filter {
            data_pages: &self.data_pages,
            salt,
            masks,
            lowest_address,
        }
    }

    /// Records that the page of `address` holds no code in the scope `salt`.
    #[inline(always)]
    pub fn add_data_page(&mut self, salt: u64, address: u64) {
        let key = make_page_key(salt, address);
        if let Some(slot) = self.data_pages.get_mut(key as usize % DATA_PAGE_COUNT) {
            *slot = key;
        }
    }

    /// The kind of the code at `address` in the scope `salt`, if it is cached.
    #[inline(always)]
    pub fn find_code(&mut self, salt: u64, address: u64) -> Option<WordKind> {
        let key = address ^ salt;
        // Keys that differ only in their low two bits have different slots.
        match *place(&mut self.code_words, mix(0, key)) ^ key {
            0 => Some(WordKind::ReturnAddress),
            1 => Some(WordKind::CoroutineExit),
            2 => Some(WordKind::OtherCode),
            _ => None,
        }
    }

    /// Records the `kind` of the code at `address` in the scope `salt`.
    pub fn add_code(&mut self, salt: u64, address: u64, kind: WordKind) {
        let key = address ^ salt;
        *place(&mut self.code_words, mix(0, key)) = key ^ kind as u64;
    }
}
