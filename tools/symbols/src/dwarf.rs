// SPDX-License-Identifier: MIT OR Apache-2.0

//! Inlined frames, files and lines, from only those units of DWARF that samples fall in.
//!
//! This walks gimli's entries itself, where the `addr2line` crate would set up every unit of a huge
//! file, and would believe the functions that a linker discarded and left at address zero.

mod lines;
mod scopes;
mod units;

use std::borrow::Cow;
use std::sync::Arc;

use crate::elf::{Damage, Elf};
use crate::{Detail, Frame, Slice};
use units::Units;

/// The most frames that one address has. Deeper ones are left out.
pub(crate) const MAX_FRAMES: usize = 64;

struct Files {
    main: Arc<Elf>,
    supplement: Option<Arc<Elf>>,
}

/// The sections of the main file and of its supplement.
type Sections<'a> = [gimli::DwarfSections<Cow<'a, [u8]>>; 2];

self_cell::self_cell!(
    struct Expanded {
        owner: Files,
        #[covariant]
        dependent: Sections,
    }
);

self_cell::self_cell!(
    pub(crate) struct Dwarf {
        owner: Expanded,
        #[not_covariant]
        dependent: Units,
    }
);

impl Dwarf {
    pub(crate) fn open(main: Arc<Elf>, supplement: Option<Arc<Elf>>) -> Result<Self, Damage> {
        let expanded = Expanded::try_new(Files { main, supplement }, |files| {
            Ok::<_, Damage>([
                sections(Some(&files.main))?,
                sections(files.supplement.as_deref())?,
            ])
        })?;
        Ok(Self::new(expanded, |expanded| {
            let [main, supplement] = expanded.borrow_dependent();
            let dwarf =
                main.borrow_with_sup(Some(supplement), |it| Slice::new(it, gimli::LittleEndian));
            Units::new(dwarf, &expanded.borrow_owner().main)
        }))
    }

    /// The frames at `address`, innermost first.
    pub(crate) fn frames(&self, address: u64, detail: Detail) -> gimli::Result<Vec<Frame>> {
        self.with_dependent(|_, units| units.frames(address, detail))
    }
}

fn sections(file: Option<&Elf>) -> Result<gimli::DwarfSections<Cow<'_, [u8]>>, Damage> {
    use gimli::SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    gimli::DwarfSections::load(|id| match (id, file) {
        (DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes, _) | (_, None) => {
            Ok(Cow::default())
        }
        (_, Some(file)) => file.debug_section(id.name().trim_start_matches(".debug_")),
    })
}

/// Whether a range is of code that the linker kept. gimli knows the newer marks, but not zero.
fn is_linked(range: &gimli::Range) -> bool {
    0 < range.begin && range.begin < range.end
}
