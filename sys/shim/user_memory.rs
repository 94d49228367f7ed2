// SPDX-License-Identifier: GPL-2.0

//! The declarations of `user_memory.h`.

use kernel::bindings::{file, page};
use kernel::prelude::*;

/// The landmarks of an address space.
#[repr(C)]
pub(crate) struct Layout {
    /// The stack pointer that the program started with.
    pub(crate) first_stack: u64,
    pub(crate) thread_pointer: u64,
    pub(crate) vdso: u64,
    pub(crate) signal_stack_start: u64,
    pub(crate) signal_stack_end: u64,
    pub(crate) is_first_thread: u64,
}
static_assert!(size_of::<Layout>() == 48);

#[derive(PartialEq, Eq)]
#[repr(C)]
pub(in crate::sys) struct Vma {
    pub(in crate::sys) start: u64,
    pub(in crate::sys) end: u64,
    pub(in crate::sys) offset: u64,
    pub(in crate::sys) file: *mut file,
    pub(in crate::sys) is_code: bool,
    pub(in crate::sys) is_anonymous: bool,
    pub(in crate::sys) is_device: bool,
    pub(in crate::sys) is_gap: bool,
}
static_assert!(size_of::<Vma>() == 40);

#[repr(C)]
pub(in crate::sys) struct Progress {
    pub(in crate::sys) count: usize,
    pub(in crate::sys) detail: usize,
}
static_assert!(size_of::<Progress>() == 16);

extern "C" {
    pub(in crate::sys) fn rp_user_read(
        sequence: u32,
        to: *mut c_void,
        from: u64,
        size: usize,
    ) -> bool;
    pub(in crate::sys) fn rp_user_verify(
        sequence: u32,
        address: u64,
        words: *const u64,
        masks: *const [u8; 8],
        chunk_count: usize,
        first_mask: u64,
        word_limit: usize,
    ) -> Progress;
    pub(in crate::sys) fn rp_user_frames(
        sequence: u32,
        chain: &mut u64,
        start: u64,
        end: u64,
        mask: u64,
        out: *mut u64,
        capacity: usize,
    ) -> Progress;
    pub(in crate::sys) fn rp_user_count_unchanged(
        sequence: u32,
        top: u64,
        words: *const [u64; 2],
        count: usize,
    ) -> usize;
    pub(in crate::sys) fn rp_user_end() -> u64;
    pub(in crate::sys) fn rp_layout(out: *mut Layout);
    pub(in crate::sys) fn rp_mapping_count() -> u32;
    pub(in crate::sys) fn rp_mm_is_private() -> bool;
    pub(in crate::sys) fn rp_mm_sequence() -> u32;
    pub(in crate::sys) fn rp_vma_at(address: u64, out: *mut Vma) -> bool;
    pub(in crate::sys) fn rp_user_page(address: u64) -> *mut page;
    pub(in crate::sys) fn rp_file_page(
        file: *mut file,
        offset: u64,
        is_valid: &mut bool,
    ) -> *mut page;
    pub(in crate::sys) fn rp_page_contents(page: *mut page) -> *const u8;
    pub(in crate::sys) fn rp_copy(to: *mut c_void, from: *const u8, size: usize);
    pub(in crate::sys) fn rp_page_put_unless_last(page: *mut page) -> bool;
    pub(in crate::sys) fn rp_page_put(page: *mut page);
}
