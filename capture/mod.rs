// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's algorithms, which know nothing of the kernel.
//!
//! Only constructors allocate. Nothing else sleeps or panics, so it may run in any context.

#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

pub mod budget;
pub mod build_id;
pub mod catalog;
pub mod governor;
pub mod heap_stack;
pub mod packer;
pub mod range_map;
pub mod regions;
pub mod return_address;
pub mod ring;
pub mod schedule;
pub mod shadows;
pub mod table;
pub mod tree;
pub mod word_cache;
pub mod work;

/// No packet crosses a multiple of this in memory, so none crosses a page of any size.
pub const PAGE: usize = 4096;

/// The end of the [`PAGE`] bytes that hold `address`.
#[inline(always)]
pub fn find_page_end(address: u64) -> u64 {
    const OFFSET_MASK: u64 = PAGE as u64 - 1;
    (address | OFFSET_MASK).saturating_add(1)
}

/// Stirs `value` into `state`. The high bits of the result depend on all the bits of both.
#[inline(always)]
pub fn mix(state: u64, value: u64) -> u64 {
    (state.rotate_left(29) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The state that [`mix`] stirred `value` into.
#[inline(always)]
pub fn unmix(mixed: u64, value: u64) -> u64 {
    (mixed.wrapping_mul(0xf1de_83e1_9937_733d) ^ value).rotate_right(29)
}

/// The place for `hash` in a table whose size is a power of two.
#[inline(always)]
pub fn place<T, const N: usize>(table: &mut [T; N], hash: u64) -> &mut T {
    const { assert!(N.is_power_of_two() && N > 1) };
    // The shift leaves only as many bits as an index has.
    #[expect(clippy::indexing_slicing)]
    &mut table[(hash >> u64::BITS.wrapping_sub(N.ilog2())) as usize]
}
