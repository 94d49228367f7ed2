// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the unit for an address or a reference, and parses each part of it when first needed.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, Result, UnitOffset, UnitRef};

use super::lines::Lines;
use super::scopes::Scopes;
use super::{MAX_FRAMES, is_linked};
use crate::demangle::{demangle, is_mangled};
use crate::elf::Elf;
use crate::intervals::Intervals;
use crate::{Detail, Frame, Slice};

/// Which file an offset is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Main,
    Supplement,
}

/// An entry, by its offset in `.debug_info`.
type Entry = (Side, usize);

struct Parsed<'a> {
    unit: gimli::Unit<Slice<'a>>,
    scopes: OnceCell<Result<Scopes>>,
    lines: OnceCell<Result<Lines>>,
}

/// A unit's offset, and the unit once it has been touched.
type Slot<'a> = (usize, OnceCell<Result<Box<Parsed<'a>>>>);

/// Keeps little of a huge file resident: the kernel maps far more than a unit's header at a touch.
struct Pages<'a> {
    file: &'a Elf,
    touches: Cell<u32>,
}

impl Pages<'_> {
    fn touch(&self) {
        if self.touches.replace(self.touches.get().wrapping_add(1)) % 32 == 31 {
            self.file.release();
        }
    }
}

pub(super) struct Units<'a> {
    pages: Pages<'a>,
    dwarf: gimli::Dwarf<Slice<'a>>,
    slots: [Vec<Slot<'a>>; 2],
    by_address: Intervals<usize>,
    /// Whether every unit could be placed.
    outcome: Result<()>,
    names: RefCell<HashMap<Entry, Option<Arc<str>>>>,
}

impl<'a> Units<'a> {
    pub(super) fn new(dwarf: gimli::Dwarf<Slice<'a>>, file: &'a Elf) -> Self {
        let pages = Pages {
            file,
            touches: Cell::new(0),
        };
        let mut slots = [Vec::new(), Vec::new()];
        let mut outcome = list(&dwarf, &pages, &mut slots[0]);
        if let Some(supplement) = dwarf.sup() {
            outcome = outcome.and(list(supplement, &pages, &mut slots[1]));
        }
        let mut ranges = Vec::new();
        let mut indexed = HashSet::new();
        // Without `.debug_aranges`, as from clang, the units themselves say where they are.
        if read_index(&dwarf, &mut indexed, &mut ranges).is_err() {
            (ranges, indexed) = Default::default();
        }
        for (offset, _) in slots[0].iter().filter(|slot| !indexed.contains(&slot.0)) {
            pages.touch();
            outcome = outcome.and(read_ranges(&dwarf, *offset, &mut ranges));
        }
        let ranges = ranges.into_iter().filter(|(range, _)| is_linked(range));
        Self {
            by_address: ranges.map(|(it, unit)| (it.begin..it.end, unit)).collect(),
            pages,
            dwarf,
            slots,
            outcome,
            names: RefCell::default(),
        }
    }

    pub(super) fn frames(&self, address: u64, detail: Detail) -> Result<Vec<Frame>> {
        for candidate in self.by_address.covering(address) {
            let (parsed, unit, _) = self.unit((Side::Main, candidate.value))?;
            let scopes = kept(parsed.scopes.get_or_init(|| Scopes::parse(unit)))?;
            let lines = match detail {
                Detail::Names => None,
                Detail::Lines => Some(kept(parsed.lines.get_or_init(|| Lines::parse(unit)))?),
            };
            let mut place = lines.and_then(|lines| lines.find(address));
            let frame = |name, place: Option<(u64, u32)>| Frame {
                name,
                file: place.and_then(|(file, _)| lines?.file(unit, file)),
                line: place.map(|(_, line)| line).filter(|&line| line != 0),
            };
            let mut frames = Vec::new();
            for scope in scopes.at(address) {
                let name = self.name((Side::Main, candidate.value + scope.entry.0))?;
                frames.push(frame(name, place));
                place = lines.and(scope.call);
            }
            // Assembly has lines, but may have no functions.
            if frames.is_empty() && place.is_some() {
                frames.push(frame(None, place));
            }
            if !frames.is_empty() {
                frames.drain(..frames.len().saturating_sub(MAX_FRAMES));
                return Ok(frames);
            }
        }
        self.outcome.map(|()| Vec::new())
    }

    /// The unit that holds an entry, and the unit's offset.
    fn unit(&self, (side, offset): Entry) -> Result<(&Parsed<'a>, UnitRef<'_, Slice<'a>>, usize)> {
        let dwarf = match side {
            Side::Main => &self.dwarf,
            Side::Supplement => self.dwarf.sup().unwrap_or(&self.dwarf),
        };
        let slots = &self.slots[side as usize];
        let before = &slots[..slots.partition_point(|slot| slot.0 <= offset)];
        let (start, cell) = before
            .last()
            .ok_or(gimli::Error::NoEntryAtGivenOffset(offset as u64))?;
        let parsed = kept(cell.get_or_init(|| {
            self.pages.touch();
            Ok(Box::new(Parsed {
                unit: parse(dwarf, *start)?,
                scopes: OnceCell::new(),
                lines: OnceCell::new(),
            }))
        }))?;
        Ok((parsed, parsed.unit.unit_ref(dwarf), *start))
    }

    fn name(&self, entry: Entry) -> Result<Option<Arc<str>>> {
        if let Some(name) = self.names.borrow().get(&entry) {
            return Ok(name.clone());
        }
        let name = self.raw_name(entry)?.map(|name| demangle(name).into());
        self.names.borrow_mut().insert(entry, name.clone());
        Ok(name)
    }

    /// A function's mangled name, which says whose method it is, or else its plain one.
    fn raw_name(&self, entry: Entry) -> Result<Option<&'a [u8]>> {
        const MAX_REFERENCES: usize = 8;
        let (mut next, mut plain) = (Some(entry), None);
        for _ in 0..MAX_REFERENCES {
            let Some((side, offset)) = next.take() else {
                break;
            };
            if self.slots[side as usize].is_empty() {
                break;
            }
            let (_, unit, start) = self.unit((side, offset))?;
            let entry = unit.entry(UnitOffset(offset - start))?;
            for attribute in entry.attrs() {
                let text = || {
                    unit.attr_string(attribute.value())
                        .ok()
                        .map(|it| it.slice())
                };
                match (attribute.name(), attribute.value()) {
                    (gimli::DW_AT_name, _) => plain = plain.or_else(text),
                    (gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name, _) => {
                        if let Some(name) = text().filter(|name| is_mangled(name)) {
                            return Ok(Some(name));
                        }
                    }
                    (gimli::DW_AT_abstract_origin | gimli::DW_AT_specification, value) => {
                        next = match value {
                            AttributeValue::UnitRef(to) => Some((side, start.saturating_add(to.0))),
                            AttributeValue::DebugInfoRef(to) => Some((side, to.0)),
                            AttributeValue::DebugInfoRefSup(to) => Some((Side::Supplement, to.0)),
                            _ => None,
                        };
                    }
                    _ => {}
                }
            }
        }
        Ok(plain.filter(|name| !name.is_empty()))
    }
}

fn kept<T>(result: &Result<T>) -> Result<&T> {
    result.as_ref().map_err(|error| *error)
}

fn parse<'a>(dwarf: &gimli::Dwarf<Slice<'a>>, offset: usize) -> Result<gimli::Unit<Slice<'a>>> {
    dwarf.unit(
        dwarf
            .debug_info
            .header_from_offset(DebugInfoOffset(offset))?,
    )
}

fn list<'a>(
    dwarf: &gimli::Dwarf<Slice<'a>>,
    pages: &Pages<'_>,
    slots: &mut Vec<Slot<'a>>,
) -> Result<()> {
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        pages.touch();
        let offset = header.offset().to_debug_info_offset(&header);
        slots.extend(offset.map(|offset| (offset.0, OnceCell::new())));
    }
    Ok(())
}

fn read_index(
    dwarf: &gimli::Dwarf<Slice<'_>>,
    indexed: &mut HashSet<usize>,
    ranges: &mut Vec<(gimli::Range, usize)>,
) -> Result<()> {
    let mut headers = dwarf.debug_aranges.headers();
    while let Some(header) = headers.next()? {
        let (unit, mut entries) = (header.debug_info_offset().0, header.entries());
        indexed.insert(unit);
        while let Some(entry) = entries.next()? {
            ranges.push((entry.range(), unit));
        }
    }
    Ok(())
}

fn read_ranges(
    dwarf: &gimli::Dwarf<Slice<'_>>,
    offset: usize,
    ranges: &mut Vec<(gimli::Range, usize)>,
) -> Result<()> {
    let unit = parse(dwarf, offset)?;
    let mut entries = unit.entries_raw(None)?;
    if let Some(root) = entries.read_abbreviation()? {
        let visit = |range| ranges.push((range, offset));
        super::scopes::read_attributes(unit.unit_ref(dwarf), &mut entries, root, visit)?;
    }
    Ok(())
}
