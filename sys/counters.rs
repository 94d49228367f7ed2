// SPDX-License-Identifier: GPL-2.0

//! The counters that other modules register. `include/rust_profiler_counters.h` is the interface.
//!
//! Their values and names live here, so a tick never runs another module's code or reads its
//! memory, and removing a counter need not wait for one. Context of everything: any.

use core::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32, Ordering::*, fence};

use kernel::prelude::*;

const MAX_NAME: usize = 32;
/// Lower ids are left for counters that are built in.
const FIRST_ID: u32 = 16;

struct Slot {
    value: AtomicI64,
    is_taken: AtomicBool,
    /// Zero while the rest is being written. It and the name outlast the counter, so that its last
    /// readings can still be named.
    id: AtomicU32,
    name: [AtomicU8; MAX_NAME],
}

static SLOTS: [Slot; 32] = [const {
    Slot {
        value: AtomicI64::new(0),
        is_taken: AtomicBool::new(false),
        id: AtomicU32::new(0),
        name: [const { AtomicU8::new(0) }; MAX_NAME],
    }
}; 32];
static NEXT_ID: AtomicU32 = AtomicU32::new(FIRST_ID);
static REGISTRATIONS: AtomicU32 = AtomicU32::new(0);

impl Slot {
    /// Its id and what `read` returns, unless it was given to another counter meanwhile.
    fn consistent<T>(&self, read: impl FnOnce() -> T) -> Option<(u32, T)> {
        // This pairs with the last store in `register`, and the fence with the one there.
        let id = Some(self.id.load(Acquire)).filter(|&id| id != 0)?;
        let value = read();
        fence(Acquire);
        (self.id.load(Relaxed) == id).then_some((id, value))
    }
}

/// The id and value of each counter.
pub(crate) fn values() -> impl Iterator<Item = (u32, i64)> {
    let taken = SLOTS.iter().filter(|slot| slot.is_taken.load(Relaxed));
    taken.filter_map(|slot| slot.consistent(|| slot.value.load(Relaxed)))
}

/// The id and name, padded with NULs, of each counter and of those removed lately.
pub(crate) fn names() -> impl Iterator<Item = (u32, [u8; MAX_NAME])> {
    let name = |slot: &Slot| slot.name.each_ref().map(|byte| byte.load(Relaxed));
    SLOTS
        .iter()
        .filter_map(move |slot| slot.consistent(|| name(slot)))
}

/// Moves when there is a new name.
pub(crate) fn version() -> u32 {
    // Pairs with the addition in `register`.
    REGISTRATIONS.load(Acquire)
}

fn register(name: &[u8]) -> Result<&'static AtomicI64> {
    if !(1..=MAX_NAME).contains(&name.len()) {
        return Err(EINVAL);
    }
    let id = NEXT_ID.fetch_add(1, Relaxed);
    // Slots are taken in turn, so that a name stays for as long as it can.
    let mut slots = SLOTS
        .iter()
        .cycle()
        .skip(id as usize % SLOTS.len())
        .take(SLOTS.len());
    let slot = slots
        .find(|slot| !slot.is_taken.swap(true, Acquire))
        .ok_or(ENOSPC)?;
    slot.id.store(0, Relaxed);
    fence(Release);
    slot.value.store(0, Relaxed);
    for (index, byte) in slot.name.iter().enumerate() {
        byte.store(name.get(index).copied().unwrap_or(0), Relaxed);
    }
    slot.id.store(id, Release);
    REGISTRATIONS.fetch_add(1, Release);
    Ok(&slot.value)
}

/// # Safety
///
/// `name` must be null or a string.
#[no_mangle]
unsafe extern "C" fn rprof_counter_register(name: *const c_char) -> *mut i64 {
    // SAFETY: By this function's contract.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_char_ptr(name) }.to_bytes());
    register(name.unwrap_or_default()).map_or_else(Error::to_ptr, AtomicI64::as_ptr)
}

#[no_mangle]
extern "C" fn rprof_counter_unregister(counter: *mut i64) {
    if let Some(slot) = SLOTS.iter().find(|slot| slot.value.as_ptr() == counter) {
        // Pairs with the swap in `register`.
        slot.is_taken.store(false, Release);
    }
}
