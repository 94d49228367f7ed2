// SPDX-License-Identifier: GPL-2.0

//! A reference to a page of a program's memory, through which an interrupt can read it.
//!
//! The read goes through the kernel's own mapping of RAM. So it cannot reach a device whatever the
//! program maps meanwhile, and does not depend on the page being marked as accessed.

use core::{mem::ManuallyDrop, ptr::NonNull};

use kernel::{bindings, page::PAGE_SIZE};

use super::shim::user_memory as shim;

/// Dropping it may free the page, which a hard interrupt must not do on PREEMPT_RT: there, use
/// [`UserPage::try_release`].
///
/// # Invariants
///
/// It owns a reference to `page`, whose contents are the `PAGE_SIZE` bytes at `contents`.
pub(crate) struct UserPage {
    page: NonNull<bindings::page>,
    contents: *const u8,
}

// SAFETY: A reference to a page belongs to no thread.
unsafe impl Send for UserPage {}

impl UserPage {
    /// # Safety
    ///
    /// `page` must be null, or come with a reference that is now the result's.
    pub(super) unsafe fn adopt(page: *mut bindings::page) -> Option<Self> {
        // INVARIANT: By this function's contract.
        NonNull::new(page).map(|page| Self {
            page,
            // SAFETY: The page is valid.
            contents: unsafe { shim::rp_page_contents(page.as_ptr()) },
        })
    }

    /// The aligned word that holds the byte at `address`, if that lies in this page. Context: any.
    #[inline(always)]
    pub(crate) fn read_word(&self, address: u64) -> u64 {
        let offset = (address as usize % PAGE_SIZE) & !7;
        // SAFETY: The word is aligned and within the page. The program may be writing it.
        unsafe { self.contents.add(offset).cast::<u64>().read_volatile() }
    }

    /// Copies the words from `address` on, and returns whether the page has them all. Context: any.
    pub(crate) fn read(&self, address: u64, into: &mut [u64]) -> bool {
        let (offset, size) = (address as usize % PAGE_SIZE, size_of_val(into));
        let fits = size <= PAGE_SIZE - offset;
        if fits {
            // SAFETY: Both ranges are valid, and any bytes are a word. C does the copy, since the
            // program may be writing the source.
            unsafe { shim::rp_copy(into.as_mut_ptr().cast(), self.contents.add(offset), size) };
        }
        fits
    }

    /// Drops the reference, unless it is the last one. Context: any.
    pub(crate) fn try_release(self) -> Result<(), Self> {
        let this = ManuallyDrop::new(self);
        // SAFETY: The reference is ours by the invariant, and is not used again if this succeeds.
        match unsafe { shim::rp_page_put_unless_last(this.page.as_ptr()) } {
            true => Ok(()),
            false => Err(ManuallyDrop::into_inner(this)),
        }
    }
}

impl Drop for UserPage {
    fn drop(&mut self) {
        // SAFETY: The reference is ours by the invariant.
        unsafe { shim::rp_page_put(self.page.as_ptr()) };
    }
}
