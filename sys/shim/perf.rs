// SPDX-License-Identifier: GPL-2.0

//! The declarations of `perf.h`.

use kernel::bindings::pt_regs;
use kernel::prelude::*;

#[repr(C)]
pub(in crate::sys) struct Counter {
    pub(in crate::sys) code: u64,
    pub(in crate::sys) period: u64,
    pub(in crate::sys) kind: u32,
    pub(in crate::sys) cpu: u32,
    pub(in crate::sys) user: u32,
    pub(in crate::sys) kernel: u32,
}
static_assert!(size_of::<Counter>() == 32);

pub(in crate::sys) type OverflowFn =
    unsafe extern "C" fn(*mut c_void, *mut pt_regs, u64, bool) -> u64;

extern "C" {
    pub(in crate::sys) fn rp_counter_create(counter: &Counter, handler: *mut c_void)
    -> *mut c_void;
    pub(in crate::sys) fn rp_counter_release(event: *mut c_void);
    pub(in crate::sys) fn rp_counter_is_active(event: *mut c_void) -> bool;
    pub(in crate::sys) fn rp_counter_interrupts(event: *mut c_void) -> bool;
    pub(in crate::sys) fn rp_counter_pmu_type(event: *mut c_void) -> u32;
    pub(in crate::sys) fn rp_counter_count(event: *mut c_void) -> u64;
    pub(in crate::sys) fn rp_counter_update(event: *mut c_void);
}
