// SPDX-License-Identifier: MIT OR Apache-2.0

//! Measures the heap that a thread uses, and stops one that would hurt the machine.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::thread;

/// A thread that asks for more never goes on, so that its case is reported as a hang.
const CEILING: isize = 1 << 30;

thread_local! {
    /// The bytes that this thread has taken less those that it has freed, and the most of that.
    static USED: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Metered;

#[global_allocator]
static HEAP: Metered = Metered;

fn count(bytes: isize) {
    let (used, peak) = USED.get();
    let used = used.saturating_add(bytes);
    USED.set((used, peak.max(used)));
    if bytes > 0 && used > CEILING {
        loop {
            thread::sleep(std::time::Duration::MAX);
        }
    }
}

#[allow(unsafe_code)]
// SAFETY: Every call goes on to the system's allocator, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: The caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: The caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `work`, and returns with its result the most bytes that it held at once.
pub(crate) fn peak<T>(work: impl FnOnce() -> T) -> (T, usize) {
    USED.set((0, 0));
    let result = work();
    (result, USED.get().1 as usize)
}

#[test]
fn the_meter_sees_what_was_freed_again() {
    let (_, bytes) = peak(|| drop(std::hint::black_box(vec![1u8; 5000])));
    assert_eq!(bytes, 5000);
}
