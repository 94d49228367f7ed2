// SPDX-License-Identifier: MIT OR Apache-2.0

//! Private versions of the memory functions that the compiler emits calls to.
//!
//! The program may define instrumented ones, which a hook must not call. `scripts/make/calls`
//! redirects the library's references here with `ld --wrap`. The accesses are volatile, so that the
//! compiler does not turn the loops back into calls.

use core::ffi::c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memcpy(target: *mut u8, source: *const u8, size: usize) -> *mut u8 {
    for index in 0..size {
        // SAFETY: The caller passes `size` valid bytes at each pointer.
        unsafe { target.add(index).write(source.add(index).read_volatile()) };
    }
    target
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memmove(target: *mut u8, source: *const u8, size: usize) -> *mut u8 {
    let is_forward = target.addr() < source.addr();
    for step in 0..size {
        let index = if is_forward { step } else { size - 1 - step };
        // SAFETY: The caller passes `size` valid bytes at each pointer.
        unsafe { target.add(index).write(source.add(index).read_volatile()) };
    }
    target
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memset(target: *mut u8, value: c_int, size: usize) -> *mut u8 {
    for index in 0..size {
        // SAFETY: The caller passes `size` valid bytes.
        unsafe { target.add(index).write_volatile(value as u8) };
    }
    target
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memcmp(left: *const u8, right: *const u8, size: usize) -> c_int {
    // SAFETY: The caller passes `size` valid bytes at each pointer.
    let read = |start: *const u8, index| c_int::from(unsafe { start.add(index).read_volatile() });
    let mut differences = (0..size).map(|index| read(left, index) - read(right, index));
    differences.find(|&value| value != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_bcmp(left: *const u8, right: *const u8, size: usize) -> c_int {
    // SAFETY: It has the same contract.
    unsafe { __wrap_memcmp(left, right, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_strlen(text: *const u8) -> usize {
    // SAFETY: The caller passes a NUL-terminated string.
    let is_before_nul = |&index: &usize| unsafe { text.add(index).read_volatile() } != 0;
    (0..).take_while(is_before_nul).count()
}
