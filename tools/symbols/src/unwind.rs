// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the entry of an unwind table that covers an address.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry};
use gimli::{Format, LittleEndian, Result, UnwindSection};
use object::elf::{EM_386, EM_ARM};

use crate::Slice;
use crate::elf::Elf;
use crate::intervals::{Intervals, span};
use crate::problem::Warnings;
use crate::search::Found;

/// A section's bytes, and where they were linked.
#[derive(Clone, Copy)]
pub(crate) struct Section<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

/// How to unwind one function, with what gimli needs to evaluate it.
#[derive(Clone, Debug)]
pub enum Fde<'a> {
    /// From `.eh_frame`.
    Eh(
        EhFrame<Slice<'a>>,
        BaseAddresses,
        FrameDescriptionEntry<Slice<'a>>,
    ),
    /// From `.debug_frame`.
    Debug(
        DebugFrame<Slice<'a>>,
        BaseAddresses,
        FrameDescriptionEntry<Slice<'a>>,
    ),
}

impl<'a> Fde<'a> {
    /// The entry itself.
    pub fn entry(&self) -> &FrameDescriptionEntry<Slice<'a>> {
        let (Self::Eh(.., entry) | Self::Debug(.., entry)) = self;
        entry
    }

    pub(crate) fn range(&self) -> Range<u64> {
        span(self.entry().initial_address(), self.entry().len())
    }

    /// A table of just this entry and its CIE: its kind, its address and its bytes.
    ///
    /// The entry gives its function as a distance from itself, so it must keep its address.
    pub(crate) fn alone(&self) -> Option<(Table, u64, Vec<u8>)> {
        use gimli::Section;
        let (table, bases, section) = match self {
            Self::Eh(section, bases, _) => (Table::Eh, bases, section.reader().slice()),
            Self::Debug(section, bases, _) => (Table::Debug, bases, section.reader().slice()),
        };
        let (fde, cie) = (self.entry(), self.entry().cie());
        let format = cie.encoding().format;
        let head = usize::from(format.initial_length_size());
        let cie = section.get(cie.offset()..)?.get(..head + cie.entry_len())?;
        let mut bytes = [
            cie,
            section.get(fde.offset()..)?.get(..head + fde.entry_len())?,
        ]
        .concat();
        let pointer_at = cie.len() + head;
        let pointer = match (table, format) {
            (Table::Eh, _) => &(pointer_at as u32).to_le_bytes()[..],
            (Table::Debug, Format::Dwarf32) => &[0; 4],
            (Table::Debug, Format::Dwarf64) => &[0; 8],
        };
        bytes
            .get_mut(pointer_at..pointer_at + pointer.len())?
            .copy_from_slice(pointer);
        let shift = fde.offset().wrapping_sub(cie.len()) as u64;
        Some((table, bases.eh_frame.section?.wrapping_add(shift), bytes))
    }
}

/// The two kinds of table, the preferred first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Table {
    Eh,
    Debug,
}

impl Table {
    /// Reads what [`Fde::alone`] made.
    pub(crate) fn only_entry(self, section: Section<'_>, machine: u16) -> Option<Fde<'_>> {
        let mut offset = None;
        self.walk(section, machine, &mut |_, at| offset = Some(at))
            .ok()?;
        self.entry_at(section, machine, offset?).ok()
    }

    fn entry_at(self, section: Section<'_>, machine: u16, offset: usize) -> Result<Fde<'_>> {
        let (eh, debug, bases) = open(section, machine);
        Ok(match self {
            Self::Eh => {
                let entry = eh.fde_from_offset(&bases, offset.into(), EhFrame::cie_from_offset)?;
                Fde::Eh(eh, bases, entry)
            }
            Self::Debug => {
                let entry =
                    debug.fde_from_offset(&bases, offset.into(), DebugFrame::cie_from_offset)?;
                Fde::Debug(debug, bases, entry)
            }
        })
    }

    /// Visits the addresses that each entry covers, and its offset.
    fn walk(
        self,
        section: Section<'_>,
        machine: u16,
        visit: &mut dyn FnMut(Range<u64>, usize),
    ) -> Result<()> {
        fn walk<'a, S: UnwindSection<Slice<'a>>>(
            table: &S,
            bases: &BaseAddresses,
            visit: &mut dyn FnMut(Range<u64>, usize),
        ) -> Result<()> {
            let mut entries = table.entries(bases);
            while let Some(entry) = entries.next()? {
                if let CieOrFde::Fde(partial) = entry {
                    let entry = partial.parse(S::cie_from_offset)?;
                    visit(span(entry.initial_address(), entry.len()), entry.offset());
                }
            }
            Ok(())
        }
        let (eh, debug, bases) = open(section, machine);
        match self {
            Self::Eh => walk(&eh, &bases, visit),
            Self::Debug => walk(&debug, &bases, visit),
        }
    }
}

fn word_size(machine: u16) -> u8 {
    match object::elf::Machine(machine) {
        EM_386 | EM_ARM => 4,
        _ => 8,
    }
}

fn open(
    section: Section<'_>,
    machine: u16,
) -> (EhFrame<Slice<'_>>, DebugFrame<Slice<'_>>, BaseAddresses) {
    let mut eh = EhFrame::new(section.bytes, LittleEndian);
    let mut debug = DebugFrame::new(section.bytes, LittleEndian);
    eh.set_address_size(word_size(machine));
    debug.set_address_size(word_size(machine));
    (
        eh,
        debug,
        BaseAddresses::default().set_eh_frame(section.address),
    )
}

/// The unwind tables of the files found for one object, each indexed when it is first needed.
#[derive(Default)]
pub(crate) struct Tables {
    indexes: [OnceLock<Intervals<usize>>; 2],
    debug_frame: OnceLock<Option<(Arc<Elf>, Vec<u8>)>>,
}

impl Tables {
    pub(crate) fn find<'a>(
        &'a self,
        found: &'a Found,
        address: u64,
        warnings: &Warnings,
    ) -> Option<Fde<'a>> {
        let search = |table: Table, file: &Elf, section: Section<'a>| {
            let machine = file.headers.machine;
            let offset = (table == Table::Eh)
                .then(|| from_linker(file, section, address))
                .flatten()
                .or_else(|| {
                    let index = self.indexes[table as usize].get_or_init(|| {
                        let mut entries = Vec::new();
                        let outcome = table
                            .walk(section, machine, &mut |range, at| entries.push((range, at)));
                        warnings.check(&file.path, outcome);
                        // A linker leaves the entries of functions that it discarded at address zero.
                        entries
                            .into_iter()
                            .filter(|(range, _)| range.start != 0)
                            .collect()
                    });
                    Some(index.innermost(address)?.value)
                })?;
            let entry = warnings.check(&file.path, table.entry_at(section, machine, offset));
            entry.filter(|entry| entry.range().contains(&address))
        };
        let image = found.image.as_deref();
        image
            .and_then(|file| search(Table::Eh, file, file.loaded(".eh_frame")?))
            .or_else(|| {
                let (file, bytes) = self
                    .debug_frame
                    .get_or_init(|| debug_frame(found, warnings))
                    .as_ref()?;
                search(Table::Debug, file, Section { address: 0, bytes })
            })
    }
}

/// The offset of the nearest entry by `.eh_frame_hdr`, which static programs often lack.
fn from_linker(file: &Elf, table: Section<'_>, address: u64) -> Option<usize> {
    let index = file.loaded(".eh_frame_hdr")?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.address);
    let index = EhFrameHdr::new(index.bytes, LittleEndian);
    let index = index.parse(&bases, word_size(file.headers.machine)).ok()?;
    let entry = index.table()?.lookup(address, &bases).ok()?.direct().ok()?;
    entry.checked_sub(table.address)?.try_into().ok()
}

fn debug_frame(found: &Found, warnings: &Warnings) -> Option<(Arc<Elf>, Vec<u8>)> {
    found.files().into_iter().find_map(|file| {
        let bytes = warnings.check(&file.path, file.debug_section("frame"));
        let bytes = bytes
            .filter(|bytes| !bytes.is_empty())
            .map(Cow::into_owned)?;
        Some((file, bytes))
    })
}
