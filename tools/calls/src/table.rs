// SPDX-License-Identifier: MIT OR Apache-2.0

//! A hash table that only grows, and whose values never move.
//!
//! Only its own thread searches it and adds to it, but a signal handler may interrupt either at any
//! instruction. A search may then miss, so a value may be added twice; none is ever lost. Any thread
//! or process may iterate over the values.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize, compiler_fence};

use crate::shared::arena::Arena;
use crate::shared::{Link, ListNode, Shareable};

const INITIAL_BUCKET_COUNT: usize = 64;
/// With this many buckets for each value, a search seldom meets another value first.
const BUCKETS_PER_VALUE: usize = 4;
/// Linear probing does not wrap around, but continues into these. The last one stays empty.
const OVERFLOW_BUCKET_COUNT: usize = 32;

/// The start of a value is in one cache line.
#[repr(C, align(64))]
struct Entry<T> {
    value: T,
    next: Link<Self>,
    hash: usize,
}

// SAFETY: The other fields are an atomic and a constant integer.
unsafe impl<T: Shareable> Shareable for Entry<T> {}

impl<T: Shareable> ListNode for Entry<T> {
    fn get_next(&self) -> &Link<Self> {
        &self.next
    }
}

type Bucket<T> = Link<Entry<T>>;

/// # Invariants
///
/// `buckets` has at least `mask + 1 + OVERFLOW_BUCKET_COUNT` elements, of which the last is empty.
/// An array that is no smaller may replace it, but the old one stays valid.
#[repr(C)]
pub(crate) struct Table<T> {
    buckets: AtomicPtr<Bucket<T>>,
    mask: AtomicUsize,
    entries: Link<Entry<T>>,
    length: AtomicUsize,
}

/// Spreads a sum of addresses over the low bits.
#[inline(always)]
pub(crate) fn hash(sum: usize) -> usize {
    sum.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

/// Puts `entry` into the first empty one of `buckets` from its hash on. Returns whether one was.
fn insert<T: Shareable>(buckets: &[Bucket<T>], mask: usize, entry: &Entry<T>) -> bool {
    let mut candidates = buckets[entry.hash & mask..buckets.len() - 1].iter();
    candidates.any(|bucket| bucket.replace(None, entry))
}

impl<T: Shareable> Table<T> {
    pub(crate) fn new(arena: &Arena) -> Option<Self> {
        let buckets = arena.allocate_array(INITIAL_BUCKET_COUNT + OVERFLOW_BUCKET_COUNT)?;
        Some(Self {
            buckets: AtomicPtr::new(buckets.as_mut_ptr()),
            mask: AtomicUsize::new(INITIAL_BUCKET_COUNT - 1),
            entries: Link::default(),
            length: AtomicUsize::new(0),
        })
    }

    /// Returns the value with this `hash` for which `predicate` holds.
    #[inline(always)]
    pub(crate) fn find(&self, hash: usize, predicate: impl Fn(&T) -> bool) -> Option<&'static T> {
        let index = hash & self.mask.load(Relaxed);
        compiler_fence(SeqCst);
        let mut bucket = self.buckets.load(Relaxed).wrapping_add(index);
        // SAFETY: By the invariant, as the array is no older than the mask.
        while let Some(entry) = unsafe { &*bucket }.get_trusted() {
            if predicate(&entry.value) {
                return Some(&entry.value);
            }
            bucket = bucket.wrapping_add(1);
        }
        None
    }

    /// Adds a value, unless there is no memory.
    pub(crate) fn add(&self, arena: &Arena, hash: usize, value: T) -> Option<&'static T> {
        let next = Link::default();
        let entry = &*arena.store(Entry { value, next, hash })?;
        self.entries.push(entry);
        let length = self.length.fetch_add(1, Relaxed) + 1;
        let mask = self.mask.load(SeqCst);
        // SAFETY: By the invariant, as the array is no older than the mask.
        let buckets = unsafe {
            core::slice::from_raw_parts(self.buckets.load(SeqCst), mask + 1 + OVERFLOW_BUCKET_COUNT)
        };
        if !insert(buckets, mask, entry) || length * BUCKETS_PER_VALUE > mask {
            // Without more buckets it is only slower.
            self.grow(arena);
        }
        Some(&entry.value)
    }

    /// Iterates over every value, newest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        self.entries.iter().map(|entry| &entry.value)
    }

    fn grow(&self, arena: &Arena) -> Option<()> {
        let old_buckets = self.buckets.load(SeqCst);
        let mask = 2 * self.mask.load(SeqCst) + 1;
        let buckets = arena.allocate_array(mask + 1 + OVERFLOW_BUCKET_COUNT)?;
        for entry in self.entries.iter() {
            insert(buckets, mask, entry);
        }
        // It fails if a signal handler has grown the table meanwhile.
        let new_buckets = buckets.as_mut_ptr();
        let result = (self.buckets).compare_exchange(old_buckets, new_buckets, SeqCst, SeqCst);
        result.ok()?;
        self.mask.fetch_max(mask, SeqCst);
        Some(())
    }
}
