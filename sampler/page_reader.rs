// SPDX-License-Identifier: GPL-2.0

//! Reads a program's memory through pinned pages, which is safe at any address.

use kernel::page::PAGE_SHIFT;

use super::notes::Notes;
use crate::capture::work::{WorkMeter, cost};
use crate::sys::{user_memory::UserMemory, user_page::UserPage};

/// The number of no page.
const NO_PAGE: u64 = u64::MAX;

/// What a step of a sample works with. Context of all that takes one: that sample's interrupt.
pub(super) struct SampleContext<'a> {
    pub(super) memory: UserMemory<'a>,
    pub(super) notes: &'a mut Notes,
    pub(super) work: &'a WorkMeter,
}

/// The work of looking one of `memory`'s mappings up.
#[inline(always)]
pub(super) fn estimate_lookup(memory: UserMemory<'_>) -> i32 {
    // A node of the tree has about eight children.
    let level_count = (memory.count_mappings() / 64)
        .checked_ilog2()
        .map_or(0, |log| (log / 3).wrapping_add(1));
    cost::MAPPING_LOOKUP.wrapping_add(cost::MAPPING_TREE_LEVEL.wrapping_mul(level_count as i32))
}

/// Keeps the page that was last read pinned, until [`PageReader::release`].
pub(super) struct PageReader {
    /// The virtual page that was last asked for, whether or not it could be pinned.
    page_number: u64,
    page: Option<UserPage>,
    /// A page whose last reference this is, until the worker can be asked to free it.
    orphan: Option<UserPage>,
    /// Whether it reads code, for which a page of the mapped file will do.
    reads_code: bool,
}

impl PageReader {
    pub(super) fn new(reads_code: bool) -> Self {
        Self {
            page_number: NO_PAGE,
            page: None,
            orphan: None,
            reads_code,
        }
    }

    /// The page that holds `address`, if it is in RAM.
    #[inline(always)]
    pub(super) fn get_page(
        &mut self,
        context: &mut SampleContext<'_>,
        address: u64,
    ) -> Option<&UserPage> {
        if self.page_number != address >> PAGE_SHIFT {
            self.pin(context, address);
        }
        self.page.as_ref()
    }

    /// The word at the aligned `address`, if it is in RAM.
    #[inline(always)]
    pub(super) fn read_word(
        &mut self,
        context: &mut SampleContext<'_>,
        address: u64,
    ) -> Option<u64> {
        Some(self.get_page(context, address)?.read_word(address))
    }

    #[inline(never)]
    fn pin(&mut self, context: &mut SampleContext<'_>, address: u64) {
        self.unpin(context.notes);
        self.page_number = address >> PAGE_SHIFT;
        if self.orphan.is_some() {
            return;
        }
        context.work.charge(cost::PAGE_PIN);
        self.page = context.memory.pin_page(address);
        // `fork` leaves a child's code unmapped until it runs, and reclaim unmaps code too.
        if self.page.is_none() && self.reads_code {
            (context.work)
                .charge(estimate_lookup(context.memory).wrapping_add(cost::FILE_REFERENCE));
            match context.memory.pin_file_page(address) {
                Some((page, true)) => self.page = Some(page),
                Some((page, false)) => self.drop_reference(Some(page), context.notes),
                None => {}
            }
        }
    }

    /// Lets go of the page. It must be called before the sample ends.
    #[inline(always)]
    pub(super) fn release(&mut self, notes: &mut Notes) {
        if self.page_number != NO_PAGE {
            self.unpin(notes);
        }
    }

    #[inline(never)]
    fn unpin(&mut self, notes: &mut Notes) {
        self.page_number = NO_PAGE;
        let page = self.page.take();
        self.drop_reference(page, notes);
    }

    /// Drops the reference to `page`. The last one is dropped by the worker, as the orphan's is.
    #[inline(always)]
    fn drop_reference(&mut self, page: Option<UserPage>, notes: &mut Notes) {
        let last = page.and_then(|page| page.try_release().err());
        // No page is pinned while there is an orphan, so at most one of the two exists.
        if let Some(page) = last.or_else(|| self.orphan.take()) {
            self.orphan = notes.request_release(page).err();
        }
    }
}
