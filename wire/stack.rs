// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The bytes of a sample's stack, which refer back to the earlier stacks of their group.
//!
//! A *chain* is a list of frames. The chains of a group form one tree, so a chain is sent as the
//! deepest node that it shares with the tree, and the frames that grow from there.
//!
//! *Words* are those words of a user stack that point to code or further up the stack. The group
//! remembers them in *shadows*, one for each recent thread, and only changes are sent.

use core::ops::DerefMut;

use super::bytes::{Writer, zigzag};
use super::config::MAX_STACK_KB;
use super::sample::Bases;

/// The most bytes in one sample's stack.
pub const MAX_SIZE: usize = 96 * 1024;
/// The most shadows in a group.
pub const MAX_SHADOWS: usize = 64;
/// The most words in a shadow.
pub const MAX_WORDS: usize = MAX_STACK_KB as usize * 1024 / 8;
/// How many code addresses a group remembers.
pub const DICTIONARY_SIZE: usize = 1024;

/// The low bits of a chain's first number. The rest counts its new frames.
pub mod chain_flag {
    /// The innermost caller is only a guess: the link register, or the word on top of the stack.
    pub const LINK: u64 = 1 << 0;
    /// The walk ended before the stack did.
    pub const CUT: u64 = 1 << 1;
    /// How many bits those flags take.
    pub const BITS: u32 = 2;
    /// It was the work limit that ended the walk. It travels in a prefix.
    pub const PARTIAL: u64 = 1 << 2;
    /// The chain lacks its innermost frames, and only adds to the tree. It travels in a prefix.
    pub const OUTER_ONLY: u64 = 1 << 3;
}

/// In place of a node's number: the first number has the flags from [`chain_flag::PARTIAL`] up, and
/// the chain follows.
pub const PREFIX_NODE: u32 = u32::MAX;

/// Writes a chain that leaves the tree at `node`, whose address is `from`, with the `new` frames,
/// innermost first. Node zero is the root, with address zero.
#[inline(always)]
pub fn write_chain(out: &mut Writer<'_>, flags: u64, node: u32, mut from: u64, new: &[u64]) {
    if flags >> chain_flag::BITS != 0 {
        out.lend(|out| write_chain_prefix(out, flags));
    }
    out.number(((new.len() as u64) << chain_flag::BITS) | (flags % (1 << chain_flag::BITS)));
    out.number(node.into());
    for &frame in new.iter().rev() {
        out.number(zigzag(from, frame));
        from = frame;
    }
}

#[cold]
fn write_chain_prefix(out: &mut Writer<'_>, flags: u64) {
    out.number(flags >> chain_flag::BITS);
    out.number(PREFIX_NODE.into());
}

/// The low bits of the first number of words. The rest is the shadow's index.
pub mod words_flag {
    /// The shadow starts empty, and the address of its top follows.
    pub const RESET: u64 = 1 << 0;
    /// The stack goes on above the top.
    pub const CUT: u64 = 1 << 1;
    /// How many bits the flags take.
    pub const BITS: u32 = 2;
}

/// The low bits of a value's first number. The rest counts the unchanged words before it.
pub mod value_kind {
    /// Neither code nor stack, so it stays on the board.
    pub const OTHER: u64 = 0;
    /// An address on the stack. How many words up from its own place follows.
    pub const STACK: u64 = 1;
    /// A code address that enters the dictionary. The index of a base and a step follow.
    pub const CODE: u64 = 2;
    /// No value, and the last of its stack: the work limit was reached. Words below here may be
    /// missing, and those from here up are unknown for this sample, though the shadow keeps them.
    pub const PARTIAL: u64 = 3;
    /// This and the three kinds above it: the quarter of the dictionary that has the address.
    /// A byte follows, with its index there.
    pub const KNOWN: u64 = 4;
    /// How many bits the kind takes.
    pub const BITS: u32 = 3;
}

/// The code addresses that a group's words have held lately, in a box of the caller's kind.
pub struct Dictionary<B> {
    addresses: B,
    bases: Bases,
}

impl<B: DerefMut<Target = [u64; DICTIONARY_SIZE]>> Dictionary<B> {
    /// Makes a dictionary, which must be cleared before each group.
    pub fn new(addresses: B) -> Self {
        Self {
            addresses,
            bases: Bases::default(),
        }
    }

    /// Starts a new group.
    pub fn clear(&mut self) {
        self.addresses.fill(0);
        self.bases = Bases::default();
    }

    #[inline(always)]
    fn index(address: u64) -> usize {
        ((address as u32).wrapping_mul(0x9e37_79b1) >> 22) as usize
    }

    /// Enters `address`. Returns whether it was there already.
    #[inline(always)]
    fn enter(&mut self, address: u64) -> bool {
        let place = self.addresses.get_mut(Self::index(address));
        place.is_some_and(|place| core::mem::replace(place, address) == address)
    }

    /// The address at `index`.
    #[inline]
    pub fn known(&self, index: usize) -> Option<u64> {
        self.addresses.get(index).copied()
    }

    /// Enters and returns the address of a [`value_kind::CODE`].
    #[inline]
    pub fn learn(&mut self, number: u64) -> u64 {
        let address = self.bases.follow(number as u8, number >> 3);
        self.enter(address);
        address
    }

    /// Writes a user address that points to code, after `skipped` unchanged words.
    #[inline(always)]
    pub fn write_code(&mut self, out: &mut Writer<'_>, skipped: usize, address: u64) {
        if self.enter(address) {
            let index = Self::index(address);
            write_kind(out, skipped, value_kind::KNOWN | (index >> 8) as u64);
            out.byte(index as u8);
        } else {
            let (base, step) = self.bases.step_to(address);
            write_kind(out, skipped, value_kind::CODE);
            // User addresses have at most 57 bits, so the shift loses nothing.
            out.number((step << 3) | u64::from(base));
        }
    }
}

/// Writes a value that points `distance` words up the stack, after `skipped` unchanged words.
#[inline(always)]
pub fn write_pointer(out: &mut Writer<'_>, skipped: usize, distance: u64) {
    write_kind(out, skipped, value_kind::STACK);
    out.number(distance);
}

/// Writes a value that stays on the board, after `skipped` unchanged words.
#[inline(always)]
pub fn write_other(out: &mut Writer<'_>, skipped: usize) {
    write_kind(out, skipped, value_kind::OTHER);
}

/// Ends words that the work limit left incomplete, after `skipped` unchanged words.
pub fn write_partial(out: &mut Writer<'_>, skipped: usize) {
    write_kind(out, skipped, value_kind::PARTIAL);
}

#[inline(always)]
fn write_kind(out: &mut Writer<'_>, skipped: usize, kind: u64) {
    out.number(((skipped as u64) << value_kind::BITS) | kind);
}

/// Writes the start of words: which shadow, its `top` if it is reset, and how many words lie
/// between the stack pointer and the top.
///
/// Values follow: the user's PC unless the sample is a user sample, the link register, the frame
/// pointer (counted from the stack pointer), then each word that changed, upwards from the stack
/// pointer.
#[inline(always)]
pub fn write_words(out: &mut Writer<'_>, shadow: usize, flags: u64, top: u64, depth: usize) {
    out.number(((shadow as u64) << words_flag::BITS) | flags);
    if flags & words_flag::RESET != 0 {
        out.number(top);
    }
    out.number(depth as u64);
}
