// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions of one unit, and what was inlined into them.

use std::iter::successors;

use gimli::{Abbreviation, AttributeValue, EntriesRaw, Result, UnitOffset, UnitRef};

use super::is_linked;
use crate::Slice;
use crate::intervals::Intervals;

/// A function, or one inlined copy of a function.
pub(super) struct Scope {
    pub entry: UnitOffset,
    /// The index of the file, and the line, that called it.
    pub call: Option<(u64, u32)>,
    caller: Option<usize>,
}

pub(super) struct Scopes {
    /// Callers come before what was inlined into them.
    all: Vec<Scope>,
    by_address: Intervals<usize>,
}

impl Scopes {
    pub(super) fn parse(unit: UnitRef<'_, Slice<'_>>) -> Result<Self> {
        let (mut all, mut ranges) = (Vec::new(), Vec::new());
        // The functions around the current entry: their depths and, if they have code, their scopes.
        let mut open: Vec<(isize, Option<usize>)> = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let (entry, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else {
                continue;
            };
            open.truncate(open.partition_point(|outer| outer.0 < depth));
            let caller = match (abbreviation.tag(), open.last()) {
                (gimli::DW_TAG_subprogram, _) => None,
                (gimli::DW_TAG_inlined_subroutine, Some(&(_, Some(caller)))) => Some(caller),
                _ => {
                    entries.skip_attributes(abbreviation.attributes())?;
                    continue;
                }
            };
            let (index, known) = (all.len(), ranges.len());
            let call = read_attributes(unit, &mut entries, abbreviation, |range| {
                ranges.push((range.begin..range.end, index));
            })?;
            let has_code = ranges.len() > known;
            // An inlined function may have no code but that of the functions inlined into it.
            let scope = (has_code || caller.is_some()).then_some(Scope {
                entry,
                call,
                caller,
            });
            open.push((depth, scope.is_some().then_some(index)));
            all.extend(scope);
        }
        Ok(Self {
            all,
            by_address: ranges.into_iter().collect(),
        })
    }

    /// The scopes at `address`, innermost first.
    pub(super) fn at(&self, address: u64) -> impl Iterator<Item = &Scope> {
        let innermost = self.by_address.covering(address).map(|it| it.value).max();
        successors(innermost, |&index| self.all[index].caller).map(|index| &self.all[index])
    }
}

/// Reads an entry's attributes: visits its address ranges, and returns where it was called.
pub(super) fn read_attributes<'a>(
    unit: UnitRef<'_, Slice<'a>>,
    entries: &mut EntriesRaw<'_, Slice<'a>>,
    abbreviation: &Abbreviation,
    mut visit: impl FnMut(gimli::Range),
) -> Result<Option<(u64, u32)>> {
    let (mut begin, mut end, mut length, mut list) = (None, None, None, None);
    let (mut file, mut line) = (None, 0);
    for &specification in abbreviation.attributes() {
        let attribute = entries.read_attribute(specification)?;
        match (attribute.name(), attribute.value()) {
            (gimli::DW_AT_low_pc, value) => begin = unit.attr_address(value)?,
            (gimli::DW_AT_high_pc, AttributeValue::Udata(value)) => length = Some(value),
            (gimli::DW_AT_high_pc, value) => end = unit.attr_address(value)?,
            (gimli::DW_AT_ranges, value) => list = unit.attr_ranges(value)?,
            (gimli::DW_AT_call_file, AttributeValue::FileIndex(index)) => file = Some(index),
            (gimli::DW_AT_call_line, AttributeValue::Udata(value)) => line = value as u32,
            _ => {}
        }
    }
    let mut visit_linked = |range| is_linked(&range).then(|| visit(range));
    if let Some(mut list) = list {
        while let Some(range) = list.next()? {
            visit_linked(range);
        }
    } else if let Some((begin, end)) = begin.zip(end.or_else(|| begin?.checked_add(length?))) {
        visit_linked(gimli::Range { begin, end });
    }
    Ok(file.map(|file| (file, line)))
}
