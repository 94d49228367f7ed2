// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names a place in the kernel, from what the board sent and from the kernel's own file.

use std::ptr;
use std::sync::Arc;

use rprof_symbols::{Identity, LinkAddress};
use rprof_wire::description::file;

use super::{Places, naming::Draft};
use crate::catalog::Catalog;
use crate::profile::Cause;
use crate::text;
use crate::unwind::Rule;

/// The kernel's file and the run-time address of its reference symbol.
pub(super) type KernelImage<'a> = (Option<&'a Identity>, Option<u64>);

/// All that the name of a kernel address depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum KernelSource {
    /// The board named the address, so every session of the same boot has the same result.
    Symbol {
        /// The index of the [`KernelImage`].
        image_index: u32,
        /// Where the symbol is in memory, which identifies it because symbols are pooled.
        symbol_pointer: usize,
    },
    /// The board did not name it in this session.
    Session(u32),
}

impl<'a> Places<'a> {
    pub(super) fn get_kernel_source(
        &mut self,
        catalog: &'a Catalog,
        generation: u32,
        address: u64,
    ) -> KernelSource {
        let Some(symbol) = catalog.symbol(generation, address) else {
            return KernelSource::Session(catalog.session);
        };
        let image = (catalog.files.get(&file::KERNEL), catalog.kernel_anchor);
        KernelSource::Symbol {
            image_index: self.kernel_images.intern(image).index() as u32,
            symbol_pointer: ptr::from_ref(symbol).addr(),
        }
    }

    pub(super) fn in_kernel(&mut self, catalog: &Catalog, generation: u32, address: u64) -> Draft {
        let Some(symbol) = catalog.symbol(generation, address) else {
            return self.in_nameless_kernel(catalog, address);
        };
        let object = match symbol.module.as_str() {
            "" => self.pathless("[kernel]"),
            module => self.pathless(&format!("[{module}]")),
        };
        let mut draft = self.plain(object, symbol.name.clone(), Rule::Stop(Cause::Kernel));
        let vmlinux = (symbol.module.is_empty())
            .then(|| self.in_vmlinux(catalog, address))
            .flatten();
        draft.place.start = Some(symbol.start);
        match vmlinux {
            Some((vmlinux, linked)) => {
                self.add_debug_information(&mut draft, &vmlinux, linked);
                let start = linked.0.checked_sub(address - symbol.start);
                self.add_instruction(&mut draft, linked.0, start, Some(&vmlinux));
            }
            None => self.add_instruction(&mut draft, address, Some(symbol.start), None),
        }
        draft
    }

    /// The board has not named this address. If it can name none, its `vmlinux` may.
    fn in_nameless_kernel(&mut self, catalog: &Catalog, address: u64) -> Draft {
        // Without kallsyms, the one symbol that a board sends has no length.
        let anchor = catalog.kernel_anchor;
        if anchor.is_none_or(|anchor| catalog.symbol(0, anchor).is_some()) {
            return self.undescribed("[kernel]", "[undescribed kernel code]");
        }
        let object = self.pathless("[kernel]");
        let Some((vmlinux, linked)) = self.in_vmlinux(catalog, address) else {
            let reason = "the kernel lacks CONFIG_KALLSYMS; pass its vmlinux with --symbols";
            self.profile.unavailable.insert(object, reason.into());
            return self.undescribed("[kernel]", "[unnamed kernel code]");
        };
        let function = vmlinux.function(linked);
        let Some((start, name)) = function.and_then(|it| Some((it.start.0, it.name?))) else {
            return self.undescribed("[kernel]", "[unnamed kernel code]");
        };
        let mut draft = self.plain(object, text(name.as_bytes()), Rule::Stop(Cause::Kernel));
        draft.place.start = Some(address.wrapping_sub(linked.0.wrapping_sub(start)));
        self.add_debug_information(&mut draft, &vmlinux, linked);
        self.add_instruction(&mut draft, linked.0, Some(start), Some(&vmlinux));
        draft
    }

    /// The kernel's own file, if it is at hand, and where that has a run-time `address`.
    fn in_vmlinux(
        &self,
        catalog: &Catalog,
        address: u64,
    ) -> Option<(Arc<rprof_symbols::Object>, LinkAddress)> {
        let identity = catalog.files.get(&file::KERNEL)?;
        self.library
            .kernel(identity, catalog.kernel_anchor?, address)
    }
}
