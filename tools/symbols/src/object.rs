// SPDX-License-Identifier: MIT OR Apache-2.0

//! One of the board's files, as far as the host knows it: answers questions about its addresses.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use crate::dwarf::Dwarf;
use crate::elf::Segment;
use crate::intervals::span;
use crate::pack::Packed;
use crate::problem::Warnings;
use crate::search::Found;
use crate::symbol_table::SymbolTable;
use crate::unwind::Tables;
use crate::{Fde, FileOffset, Identity, KERNEL_ANCHOR, LinkAddress, lock};

/// A function, as it was compiled: with whatever was inlined into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its first address.
    pub start: LinkAddress,
    /// Its length in bytes.
    pub length: u64,
    /// Its demangled name; `None` if only an unwind table shows that it is there.
    pub name: Option<Arc<str>>,
}

impl Function {
    pub(crate) fn new(range: Range<u64>, name: Option<Arc<str>>) -> Self {
        Self {
            start: LinkAddress(range.start),
            length: range.end - range.start,
            name,
        }
    }
}

/// How much to find out about frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Only the names of inlined functions.
    Names,
    /// Files and lines too.
    Lines,
}

/// A function of the source that is running at an address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// Its demangled name. Only the outermost frame may have none.
    pub name: Option<Arc<str>>,
    /// The source file, as the compiler saw it.
    pub file: Option<Arc<str>>,
    /// The line that is running, or that calls the frame within.
    pub line: Option<u32>,
}

/// The questions that a packed recording has to answer.
#[derive(Clone, Default)]
pub(crate) struct Asked {
    pub addresses: BTreeSet<LinkAddress>,
    /// The ranges of instructions that were read, as starts and ends.
    pub code: BTreeSet<(u64, u64)>,
}

/// All that is known of one file that ran on the board.
pub struct Object {
    pub(crate) identity: Identity,
    pub(crate) found: Found,
    pub(crate) packed: Packed,
    pub(crate) segments: Vec<Segment>,
    pub(crate) asked: Option<Mutex<Asked>>,
    symbols: OnceLock<SymbolTable>,
    dwarf: OnceLock<Option<Mutex<Dwarf>>>,
    tables: Tables,
    kernel_anchor: OnceLock<Option<LinkAddress>>,
    warnings: Warnings,
}

impl Object {
    pub(crate) fn new(
        identity: Identity,
        found: Found,
        packed: Packed,
        remember: bool,
        warnings: Warnings,
    ) -> Self {
        // The layout that a debug file implies is the last resort.
        let segments = match found.files().first() {
            Some(file) if file.has_code() || packed.segments.is_empty() => file.segments(),
            _ => packed.segments.clone(),
        };
        Self {
            identity,
            found,
            packed,
            segments,
            asked: remember.then(Mutex::default),
            symbols: OnceLock::new(),
            dwarf: OnceLock::new(),
            tables: Tables::default(),
            kernel_anchor: OnceLock::new(),
            warnings,
        }
    }

    /// The address that the byte at `offset` was linked at.
    pub fn link_address(&self, FileOffset(offset): FileOffset) -> Option<LinkAddress> {
        let holds = |segment: &&Segment| span(segment.offset, segment.length).contains(&offset);
        let segment = self.segments.iter().find(holds)?;
        segment
            .address
            .checked_add(offset - segment.offset)
            .map(LinkAddress)
    }

    /// Where a program starts.
    pub fn entry(&self) -> Option<LinkAddress> {
        let entry = self
            .found
            .best()
            .map_or(self.packed.entry, |file| file.headers.entry);
        (entry != 0).then_some(LinkAddress(entry))
    }

    /// Whether the binary itself was found or packed, and not only a debug file.
    pub fn has_binary(&self) -> bool {
        self.found.image.is_some() || self.packed.has_binary()
    }

    /// ELF's number for its architecture.
    pub fn machine(&self) -> u16 {
        self.found
            .best()
            .map_or(self.packed.machine, |file| file.headers.machine)
    }

    /// The function that covers `address`. For a return address, ask about the byte before it.
    pub fn function(&self, address: LinkAddress) -> Option<Function> {
        self.remember(address);
        let symbols = self.symbols();
        let from_files = || {
            let (range, name) = symbols.covering(address.0)?;
            Some(Function::new(range, Some(name.into())))
        };
        let from_pack = || self.packed.function(address);
        // What a recording packed may come from a better file than a stripped one found here.
        let named = match self.found.symbols {
            Some(_) => from_files().or_else(from_pack),
            None => from_pack().or_else(from_files),
        };
        named.or_else(|| self.function_without_size(address))
    }

    /// Finds a function's bounds by other means, where no symbol states them.
    fn function_without_size(&self, address: LinkAddress) -> Option<Function> {
        let from_source = || self.source_frames(address, Detail::Names).pop()?.name;
        if let Some(range) = self.fde(address).map(|fde| fde.range()) {
            let name = self.symbols().label(range.start).map(Arc::from);
            return Some(Function::new(range, name.or_else(from_source)));
        }
        Some(match self.symbols().open_ended(address.0) {
            Some((range, name)) => Function::new(range, Some(name.into())),
            None => Function::new(span(address.0, 1), Some(from_source()?)),
        })
    }

    /// The functions running at `address`, innermost first. The last is [`Object::function`]'s.
    pub fn frames(&self, address: LinkAddress, detail: Detail) -> Vec<Frame> {
        let Some(function) = self.function(address) else {
            return Vec::new();
        };
        let mut frames = self.source_frames(address, detail);
        if frames.is_empty() {
            frames = self.packed.frames(address, detail);
        }
        let outermost = frames.pop().unwrap_or_default();
        frames.retain(|frame| frame.name.is_some());
        frames.push(Frame {
            name: function.name,
            ..outermost
        });
        frames
    }

    fn symbols(&self) -> &SymbolTable {
        self.symbols
            .get_or_init(|| SymbolTable::new(&self.found.files(), &self.warnings))
    }

    pub(crate) fn kernel_anchor(&self) -> Option<LinkAddress> {
        *self.kernel_anchor.get_or_init(|| {
            let from_files = self.symbols().start_of(KERNEL_ANCHOR);
            let start = from_files.or_else(|| self.packed.start_of(KERNEL_ANCHOR));
            start
                .map(LinkAddress)
                .inspect(|&start| self.remember(start))
        })
    }

    fn source_frames(&self, address: LinkAddress, detail: Detail) -> Vec<Frame> {
        let frames = self.found.dwarf.as_ref().and_then(|file| {
            let dwarf = self.dwarf.get_or_init(|| {
                let dwarf = Dwarf::open(file.clone(), self.found.supplement.clone());
                self.warnings.check(&file.path, dwarf).map(Mutex::new)
            });
            let frames = lock(dwarf.as_ref()?).frames(address.0, detail);
            self.warnings.check(&file.path, frames)
        });
        frames.unwrap_or_default()
    }

    /// How to unwind the function that covers `address`.
    pub fn fde(&self, address: LinkAddress) -> Option<Fde<'_>> {
        self.remember(address);
        let from_files = self.tables.find(&self.found, address.0, &self.warnings);
        from_files.or_else(|| self.packed.fde(address))
    }

    /// The `length` bytes of instructions at `address`.
    pub fn code(&self, address: LinkAddress, length: usize) -> Option<&[u8]> {
        let code = match &self.found.image {
            Some(image) => image.bytes_from(address.0)?.get(..length)?,
            None => self.packed.code(address, length)?,
        };
        if let Some(asked) = &self.asked {
            lock(asked)
                .code
                .insert((address.0, span(address.0, length as u64).end));
        }
        Some(code)
    }

    fn remember(&self, address: LinkAddress) {
        if let Some(asked) = &self.asked {
            lock(asked).addresses.insert(address);
        }
    }
}
