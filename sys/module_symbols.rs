// SPDX-License-Identifier: GPL-2.0

//! Lets an interrupt search a part of a module's symbols.
//!
//! The kernel's own look-up goes through them all, which takes as long as the module is large.

use core::{marker::PhantomData, mem::MaybeUninit, ops::Range, slice};

use kernel::bindings;
use kernel::prelude::*;
use kernel::sync::rcu;

use super::shim::module_symbols as shim;
use crate::wire::description::Symbol;

/// The loaded modules.
///
/// # Invariants
///
/// The pointer is the head of the kernel's list of modules.
pub(crate) struct ModuleList(*mut bindings::list_head);

// SAFETY: The head is static, and any thread may read the list under RCU.
unsafe impl Send for ModuleList {}

/// The symbols of one module.
///
/// # Invariants
///
/// The table stays valid for `'a`.
pub(crate) struct SymbolTable<'a>(shim::ModuleSymbols, PhantomData<&'a rcu::Guard>);

impl ModuleList {
    /// Context: any but NMI.
    pub(crate) fn new() -> Self {
        // SAFETY: It has no preconditions.
        // INVARIANT: That is what the shim returns.
        Self(unsafe { shim::rp_module_list() })
    }

    /// The symbols of the module whose code holds `address`. Context: any but NMI.
    pub(crate) fn find<'a>(&self, address: u64, _guard: &'a rcu::Guard) -> Option<SymbolTable<'a>> {
        let mut table = MaybeUninit::uninit();
        // SAFETY: The head is valid by the invariant, and the shim fills `table` if it succeeds.
        // INVARIANT: A module's tables are freed only after an RCU grace period.
        unsafe {
            shim::rp_module_symbols(self.0, address, table.as_mut_ptr())
                .then(|| SymbolTable(table.assume_init(), PhantomData))
        }
    }
}

impl<'a> SymbolTable<'a> {
    /// How many symbols there are.
    pub(crate) fn count(&self) -> usize {
        self.0.count
    }

    /// The symbol at one of `indices` that covers `address`. Its generation is zero.
    pub(crate) fn find(&self, address: u64, indices: Range<usize>) -> Option<Symbol<'a>> {
        // SAFETY: The table is valid by the invariant.
        let symbols = unsafe { slice::from_raw_parts(self.0.symbols, self.0.count) };
        let mut candidates = symbols
            .get(indices.start..indices.end.min(symbols.len()))?
            .iter();
        let symbol = candidates.find(|it| address.wrapping_sub(it.st_value) < it.st_size)?;
        // SAFETY: As above, and the loader has checked that each name lies in the strings.
        let [name, module] = unsafe {
            [
                self.0.names.add(symbol.st_name as usize),
                self.0.module_name,
            ]
            .map(|text| CStr::from_char_ptr(text).to_bytes())
        };
        Some(Symbol {
            generation: 0,
            start: symbol.st_value,
            length: symbol.st_size,
            name: name.get(..bindings::KSYM_NAME_LEN as usize).unwrap_or(name),
            module,
        })
    }
}
