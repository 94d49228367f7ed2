// SPDX-License-Identifier: GPL-2.0

//! Reads the current thread's memory and mappings, taking no lock and no page fault.
//!
//! Mappings are looked up as page faults do it: under RCU, and down from the root of their tree.
//! A writer that was interrupted cannot hold that up, since a node is marked dead only once its
//! replacement is in place. No other way through the tree has that property.

use core::{marker::PhantomData, mem::MaybeUninit, ops::Range};

use kernel::prelude::*;
use kernel::{fs::File, sync::aref::ARef};

use super::mapped_file::{self, MappedFile};
pub(crate) use super::shim::user_memory::Layout;
use super::shim::{filled, user_memory as shim};
use super::user_page::UserPage;
use crate::capture::shadows::{Chunk, HeldWords, WatchedWord};

/// The current thread's address space. Context of its methods: any but NMI.
///
/// # Invariants
///
/// For `'a`, the current thread is a user thread that keeps its address space.
#[derive(Clone, Copy)]
pub(crate) struct UserMemory<'a>(PhantomData<(&'a (), *mut ())>);

/// A mapping or a gap between two, as it was at one moment.
pub(crate) struct Mapping {
    pub(crate) range: Range<u64>,
    /// Where it starts in its file.
    pub(crate) offset: u64,
    pub(crate) is_code: bool,
    pub(crate) is_gap: bool,
    /// Reading it may have effects.
    pub(crate) is_device: bool,
    /// It is private memory without a file.
    pub(crate) is_anonymous: bool,
    /// Given only for code.
    pub(crate) file: Option<MappedFile>,
}

/// The end of the addresses that any program can have. Context: any.
pub(crate) fn get_user_end() -> u64 {
    // SAFETY: It has no preconditions.
    unsafe { shim::rp_user_end() }
}

impl UserMemory<'_> {
    /// # Safety
    ///
    /// The type's invariant must hold.
    #[inline(always)]
    pub(super) unsafe fn current() -> Self {
        Self(PhantomData)
    }

    /// Runs `work` on the caller's address space, if it has one. Context: a system call.
    pub(crate) fn of_caller<R>(work: impl FnOnce(UserMemory<'_>) -> R) -> Option<R> {
        // INVARIANT: Only exec and exit take a thread's address space, and `work` can do neither.
        current!().mm().map(|_| work(UserMemory(PhantomData)))
    }

    /// Its landmarks.
    pub(crate) fn layout(self) -> Layout {
        // SAFETY: There is an address space by the invariant, and the shim fills it all.
        unsafe { filled(|out| shim::rp_layout(out)) }
    }

    /// Copies from `address`, if the mappings are at `version`. Returns false if that faults.
    #[inline(always)]
    pub(crate) fn read(self, version: u32, address: u64, into: &mut [u64]) -> bool {
        let (buffer, size) = (into.as_mut_ptr().cast(), size_of_val(into));
        // SAFETY: There is an address space by the invariant. `into` has the size claimed, for bytes
        // of any value. The shim checks the source.
        unsafe { shim::rp_user_read(version, buffer, address, size) }
    }

    /// As [`Target::verify`](crate::capture::shadows::Target::verify), if the mappings are at `version`.
    #[inline(always)]
    pub(crate) fn verify(self, version: u32, words: &HeldWords<'_>) -> (usize, usize) {
        static_assert!(size_of::<Chunk>() == 64 * size_of::<u64>());
        let chunk_count = (words.masks.len()).min(size_of_val(words.blocks) / size_of::<Chunk>());
        // SAFETY: There is an address space by the invariant, and both slices have `chunk_count`
        // chunks. The shim checks the addresses.
        let progress = unsafe {
            shim::rp_user_verify(
                version,
                words.address,
                words.blocks.as_ptr().cast(),
                words.masks.as_ptr(),
                chunk_count,
                words.first_mask,
                words.word_limit,
            )
        };
        (progress.count, progress.detail)
    }

    /// How many of `words`, from the first on, are sure to lie that far below `top` at `version`.
    #[inline(always)]
    pub(crate) fn count_unchanged(self, version: u32, top: u64, words: &[WatchedWord]) -> usize {
        // SAFETY: There is an address space by the invariant. The pointer and the length are those
        // of a slice. The shim checks each address.
        unsafe { shim::rp_user_count_unchanged(version, top, words.as_ptr(), words.len()) }
    }

    /// Follows frame pointers from `fp` for as long as they rise within `stack`, and leaves `fp` at
    /// the first that it did not. Stores return addresses under `mask`. Returns how many, and whether
    /// it was stopped by a fault, or by the mappings not being at `version`.
    #[inline(always)]
    pub(crate) fn frames(
        self,
        version: u32,
        fp: &mut u64,
        stack: Range<u64>,
        mask: u64,
        into: &mut [u64],
    ) -> (usize, bool) {
        let (Range { start, end }, buffer) = (stack, into.as_mut_ptr());
        // SAFETY: There is an address space by the invariant, and `into` has the capacity claimed.
        // The shim checks that the stack is the user's.
        let progress =
            unsafe { shim::rp_user_frames(version, fp, start, end, mask, buffer, into.len()) };
        (progress.count, progress.detail != 0)
    }

    /// The page of RAM that is mapped at `address`.
    pub(crate) fn pin_page(self, address: u64) -> Option<UserPage> {
        // SAFETY: There is an address space by the invariant. The shim returns a reference or null.
        unsafe { UserPage::adopt(shim::rp_user_page(address)) }
    }

    /// The cached page of the file whose code is mapped at `address`, and whether its contents are
    /// valid. They are not while it is being read in or evicted.
    pub(crate) fn pin_file_page(self, address: u64) -> Option<(UserPage, bool)> {
        let (vma, file) = self.look_up_settled(address)?;
        let (file, offset) = (
            file?,
            vma.offset.wrapping_add(address.wrapping_sub(vma.start)),
        );
        let mut is_valid = false;
        // SAFETY: The file is open, since it is mapped. The shim returns a reference or null.
        let page =
            unsafe { UserPage::adopt(shim::rp_file_page(file.as_ptr(), offset, &mut is_valid)) };
        Some((page?, is_valid))
    }

    /// The mapping or gap that holds `address`, unless it is being changed at this moment.
    pub(crate) fn mapping_at(self, address: u64) -> Option<Mapping> {
        let (vma, file) = self.look_up_settled(address)?;
        Some(Mapping {
            range: vma.start..vma.end,
            offset: vma.offset,
            is_code: vma.is_code,
            is_device: vma.is_device,
            is_gap: vma.is_gap,
            is_anonymous: vma.is_anonymous,
            file: file.map(MappedFile::new),
        })
    }

    /// As [`Self::look_up`], but the file is known to be the mapping's, and so fully open.
    #[inline(always)]
    fn look_up_settled(self, address: u64) -> Option<(shim::Vma, Option<ARef<File>>)> {
        let version = self.version();
        let (vma, file) = self.look_up(address)?;
        // With a writer about, the first look may have caught memory that was being recycled.
        let settled = version % 2 == 0 && self.version() == version;
        (settled || self.look_up(address)?.0 == vma).then_some((vma, file))
    }

    /// About how many mappings there are.
    pub(crate) fn count_mappings(self) -> u32 {
        // SAFETY: There is an address space, by the invariant.
        unsafe { shim::rp_mapping_count() }
    }

    /// Whether only the current thread has it, so that no other CPU can map anything.
    pub(crate) fn is_private(self) -> bool {
        // SAFETY: There is an address space, by the invariant.
        unsafe { shim::rp_mm_is_private() }
    }

    /// Moves whenever the mappings may have changed.
    pub(crate) fn version(self) -> u32 {
        // SAFETY: There is an address space, by the invariant.
        unsafe { shim::rp_mm_sequence() }
    }

    fn look_up(self, address: u64) -> Option<(shim::Vma, Option<ARef<File>>)> {
        let mut vma = MaybeUninit::uninit();
        // SAFETY: There is an address space by the invariant; the shim fills `vma` if it succeeds.
        let vma = unsafe { shim::rp_vma_at(address, vma.as_mut_ptr()).then(|| vma.assume_init()) }?;
        // SAFETY: The shim took a reference to the file, if it gave one.
        let file = unsafe { mapped_file::adopt(vma.file) };
        Some((vma, file))
    }
}
