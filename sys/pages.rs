// SPDX-License-Identifier: GPL-2.0

//! Zones and pages as they are at this moment, read with no lock on them.

use core::mem::MaybeUninit;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::{Mutex, new_mutex};
use kernel::{bindings, container_of, types::Opaque};

use super::shim;
pub(crate) use super::shim::{Page, PageType, Zone};

/// Pages are online or not in aligned chunks of at least this many. `RP_CHUNK_PAGES` is the same.
pub(crate) const CHUNK_PAGES: u64 = (2 << 20) / kernel::page::PAGE_SIZE as u64;

/// The most zones that there can be.
pub(crate) fn zone_limit() -> u32 {
    // SAFETY: It has no preconditions.
    unsafe { shim::rp_zone_limit() }
}

/// The zones that have memory. Context: any.
pub(crate) fn zones() -> impl Iterator<Item = Zone> {
    (0..zone_limit()).filter_map(|index| {
        let mut zone = MaybeUninit::uninit();
        // SAFETY: The index is below the limit, and the shim fills `zone` if it returns true.
        unsafe { shim::rp_zone(index, zone.as_mut_ptr()).then(|| zone.assume_init()) }
    })
}

/// How many pages the allocator manages.
pub(crate) fn total() -> u64 {
    // SAFETY: It has no preconditions.
    unsafe { shim::rp_total_pages() }
}

// SAFETY: Its one pointer is to a static string.
unsafe impl Send for Zone {}
// SAFETY: As above.
unsafe impl Sync for Zone {}

impl Zone {
    /// As in `/proc/zoneinfo`.
    pub(crate) fn name(&self) -> &'static [u8] {
        // SAFETY: Only the shim makes a `Zone`, from one whose name is a static string.
        unsafe { CStr::from_char_ptr(self.name) }.to_bytes()
    }

    /// How many free blocks it has of each order.
    pub(crate) fn free_blocks(&self) -> &[u64] {
        self.free_blocks
            .get(..self.orders as usize)
            .unwrap_or_default()
    }
}

/// The right to look at pages. Context of its methods: may sleep.
///
/// The lock that holds memory hotplug off is not exported. But a chunk's `struct page`s go only
/// after it is marked offline and the notifiers have been told, so a notifier that waits for the
/// current chunk does as well.
#[pin_data]
pub(crate) struct Walk {
    #[pin]
    block: Opaque<bindings::notifier_block>,
    #[pin]
    chunk: Mutex<()>,
}

impl Walk {
    /// Runs `work` with a walk, allocating nothing.
    pub(crate) fn run(work: impl FnOnce(&Self) -> Result) -> Result {
        let block = bindings::notifier_block {
            notifier_call: Some(Self::notify),
            ..pin_init::zeroed()
        };
        pin_init::stack_pin_init!(let walk = pin_init!(Self {
            block: Opaque::new(block),
            chunk <- new_mutex!(()),
        }));
        // SAFETY: The block is pinned, and is unregistered below.
        to_result(unsafe { shim::rp_memory_notifier_register(walk.block.get()) })?;
        let result = work(&walk);
        // SAFETY: It was registered above.
        unsafe { shim::rp_memory_notifier_unregister(walk.block.get()) };
        result
    }

    /// # Safety
    ///
    /// `block` must be that of a registered `Walk`.
    unsafe extern "C" fn notify(
        block: *mut bindings::notifier_block,
        _: c_ulong,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: By this function's contract, and unregistering waits until this returns.
        let walk = unsafe { &*container_of!(Opaque::cast_from(block), Self, block) };
        drop(walk.chunk.lock());
        bindings::NOTIFY_DONE as c_int
    }

    /// Shows `look` the chunk that holds `pfn`, if that is online.
    #[inline(always)]
    pub(crate) fn chunk<R>(&self, pfn: u64, look: impl FnOnce(&Chunk) -> R) -> Option<R> {
        // SAFETY: This may sleep.
        unsafe { shim::rp_cond_resched() };
        let (_held, start) = (self.chunk.lock(), pfn & !(CHUNK_PAGES - 1));
        // SAFETY: Any page may be asked for.
        let first = unsafe { shim::rp_online_page(start) };
        // INVARIANT: It is online, and the lock keeps its pages for as long as `look` has it.
        (!first.is_null()).then(|| look(&Chunk { first, start }))
    }
}

/// # Invariants
///
/// `first` is the page at `start`, and the first of [`CHUNK_PAGES`] valid ones.
pub(crate) struct Chunk {
    first: *mut bindings::page,
    start: u64,
}

impl Chunk {
    /// Whether it belongs to the contiguous memory allocator.
    pub(crate) fn is_cma(&self) -> bool {
        // SAFETY: The page is online, by the invariant.
        unsafe { shim::rp_page_is_cma(self.start) }
    }

    /// The page at `pfn`, which is taken to be in this chunk.
    #[inline(always)]
    pub(crate) fn page(&self, pfn: u64) -> Page {
        // SAFETY: The page is valid by the invariant, and the shim fills it all.
        unsafe { shim::filled(|out| shim::rp_page(self.first, pfn % CHUNK_PAGES, out)) }
    }
}
