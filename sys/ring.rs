// SPDX-License-Identifier: GPL-2.0

//! The storage of a ring, lent slot by slot as [`Cursors`] says. No slot crosses a page.

use core::ptr::NonNull;

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::platform;
use crate::capture::{PAGE, ring::Cursors};

#[repr(C, align(4096))]
struct Page([u8; PAGE]);
static_assert!(align_of::<Page>() == PAGE && PAGE_SIZE % PAGE == 0);

/// # Invariants
///
/// `base` is the start of `pages`' capacity, where each of the first `slots` slots holds a `T`.
/// `cursors` has that many slots.
struct Ring<T> {
    cursors: Cursors,
    base: NonNull<Page>,
    slots: usize,
    _pages: VVec<Page>,
    _holds: core::marker::PhantomData<T>,
}

// SAFETY: Each slot is reached from only one side at a time, so values are sent but never shared.
unsafe impl<T: Send> Send for Ring<T> {}
// SAFETY: As above.
unsafe impl<T: Send> Sync for Ring<T> {}

impl<T> Ring<T> {
    const PER_PAGE: usize = PAGE / size_of::<T>();

    /// Points into `pages` if `index` is below `slots`.
    #[expect(clippy::arithmetic_side_effects)] // The divisor is a constant, and not zero.
    fn slot(&self, index: usize) -> *mut T {
        const_assert!(Self::PER_PAGE > 0);
        let page = self.base.as_ptr().wrapping_add(index / Self::PER_PAGE);
        page.cast::<T>().wrapping_add(index % Self::PER_PAGE)
    }
}

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        for index in 0..self.slots {
            // SAFETY: The slot holds a `T` by the invariant, and both sides are gone.
            unsafe { self.slot(index).drop_in_place() };
        }
    }
}

/// Makes a ring of at least `bytes`, with each slot as `make` returns it. Context: may sleep.
pub(crate) fn new<T>(bytes: usize, make: impl Fn() -> T) -> Result<(Producer<T>, Consumer<T>)> {
    let count = bytes.div_ceil(PAGE).max(1);
    let slots = count.checked_mul(Ring::<T>::PER_PAGE).ok_or(EINVAL)?;
    let mut pages = VVec::<Page>::with_capacity(count, platform::gfp())?;
    let base = NonNull::new(pages.as_mut_ptr()).ok_or(ENOMEM)?;
    let cursors = Cursors::new(slots);
    let ring = Ring::<T> {
        cursors,
        base,
        slots,
        _pages: pages,
        _holds: core::marker::PhantomData,
    };
    for index in 0..slots {
        // SAFETY: The slot is within `pages`, and aligned since a page is.
        // INVARIANT: Holds once this loop is done, and nothing in it returns early.
        unsafe { ring.slot(index).write(make()) };
    }
    let ring = Arc::new(ring, platform::gfp())?;
    // INVARIANT: The head of new cursors is slot zero.
    Ok((
        Producer {
            current: ring.slot(0),
            ring: ring.clone(),
        },
        Consumer { ring },
    ))
}

/// The side that fills slots. Context of its methods: any.
///
/// # Invariants
///
/// `current` is the slot at the head. This is the ring's only producer.
pub(crate) struct Producer<T> {
    ring: Arc<Ring<T>>,
    current: *mut T,
}

// SAFETY: `current` is as good as a `&mut T`.
unsafe impl<T: Send> Send for Producer<T> {}

impl<T> Producer<T> {
    /// The slot that is being filled.
    #[inline(always)]
    pub(crate) fn current(&mut self) -> &mut T {
        // SAFETY: The slot at the head is the producer's, and the head moves only by `&mut self`.
        unsafe { &mut *self.current }
    }

    /// How many more slots can be published.
    pub(crate) fn free(&self) -> usize {
        self.ring
            .cursors
            .capacity()
            .saturating_sub(self.ring.cursors.unread())
    }

    /// How many slots await the consumer.
    pub(crate) fn unread(&self) -> usize {
        self.ring.cursors.unread()
    }

    /// Whether a quarter of the ring awaits the consumer.
    pub(crate) fn is_filling(&self) -> bool {
        self.ring.cursors.unread() >= self.ring.slots / 4
    }

    /// Hands the current slot to the consumer, unless the ring is full.
    pub(crate) fn publish(&mut self) {
        if let Some(head) = self.ring.cursors.publish() {
            self.current = self.ring.slot(head);
        }
    }
}

/// The side that empties slots; there is only one. Context of its methods: any.
pub(crate) struct Consumer<T> {
    ring: Arc<Ring<T>>,
}

impl<T> Consumer<T> {
    /// How many slots are waiting.
    pub(crate) fn unread(&self) -> usize {
        self.ring.cursors.unread()
    }

    /// The oldest of them.
    pub(crate) fn oldest(&mut self) -> Option<&mut T> {
        let index = self.ring.cursors.oldest()?;
        // SAFETY: A published slot is the consumer's until `release`, which needs `&mut self`.
        Some(unsafe { &mut *self.ring.slot(index) })
    }

    /// The one that so many newer ones follow.
    pub(crate) fn newest_but(&mut self, newer: usize) -> Option<&mut T> {
        let index = self.ring.cursors.newest_but(newer)?;
        // SAFETY: As above.
        Some(unsafe { &mut *self.ring.slot(index) })
    }

    /// Hands the oldest slot back.
    pub(crate) fn release(&mut self) {
        self.ring.cursors.release();
    }
}
