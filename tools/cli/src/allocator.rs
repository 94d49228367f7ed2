// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reports a failed allocation as an ordinary error, where the standard library would abort.

#![allow(
    unsafe_code,
    reason = "stable Rust has no hook for allocation failure but a global allocator"
)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::sync::atomic::{AtomicU8, Ordering};

static EXIT_CODE: AtomicU8 = AtomicU8::new(1);

#[global_allocator]
static ALLOCATOR: CheckedAllocator = CheckedAllocator;

/// The system allocator, which exits the process instead of returning null.
struct CheckedAllocator;

// SAFETY: Each method forwards to `System`, and `check_allocation` does not unwind.
unsafe impl GlobalAlloc for CheckedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller meets the same requirements.
        check_allocation(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller meets the same requirements.
        check_allocation(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: The caller meets the same requirements, and `System` allocated `pointer`.
        check_allocation(unsafe { System.realloc(pointer, layout, size) }, size)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: The caller meets the same requirements, and `System` allocated `pointer`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Sets the exit code that a failed allocation causes.
pub(crate) fn set_exit_code(code: u8) {
    EXIT_CODE.store(code, Ordering::Relaxed);
}

fn check_allocation(pointer: *mut u8, size: usize) -> *mut u8 {
    if pointer.is_null() {
        exit_out_of_memory(size);
    }
    pointer
}

/// Must not allocate. Standard error is unbuffered, and `_exit` runs no handlers.
#[cold]
fn exit_out_of_memory(size: usize) -> ! {
    _ = writeln!(
        io::stderr(),
        "rprof: out of memory: cannot allocate {size} bytes. Raise the limit (ulimit -v), or read \
         fewer recordings or samples (--time, -p)"
    );
    signal_hook::low_level::exit(EXIT_CODE.load(Ordering::Relaxed).into())
}
