// SPDX-License-Identifier: GPL-2.0

//! The declarations of `module_symbols.h`.

use kernel::bindings::{Elf64_Sym, list_head};
use kernel::prelude::*;

#[repr(C)]
pub(in crate::sys) struct ModuleSymbols {
    pub(in crate::sys) module_name: *const c_char,
    pub(in crate::sys) symbols: *const Elf64_Sym,
    pub(in crate::sys) names: *const c_char,
    pub(in crate::sys) count: usize,
}
static_assert!(size_of::<ModuleSymbols>() == 32);

extern "C" {
    pub(in crate::sys) fn rp_module_list() -> *mut list_head;
    pub(in crate::sys) fn rp_module_symbols(
        modules: *mut list_head,
        address: u64,
        out: *mut ModuleSymbols,
    ) -> bool;
}
