// SPDX-License-Identifier: MIT OR Apache-2.0

//! What recordings have packed about one file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::elf::Segment;
use crate::intervals::Intervals;
use crate::unwind::{Section, Table};
use crate::{Detail, Fde, Frame, Function, LinkAddress};

#[derive(Default)]
pub(crate) struct Packed {
    pub machine: u16,
    pub entry: u64,
    pub fingerprint: u32,
    pub segments: Vec<Segment>,
    pub(super) functions: ByRange<Arc<str>>,
    pub(super) places: HashMap<LinkAddress, Vec<Frame>>,
    /// Tables of one function each: their kinds, addresses and bytes.
    pub(super) tables: ByRange<(Table, u64, Arc<[u8]>)>,
    pub(super) code: ByRange<Arc<[u8]>>,
}

impl Packed {
    pub(crate) fn function(&self, address: LinkAddress) -> Option<Function> {
        let (range, name) = self.functions.covering(address).next()?;
        Some(Function::new(range.clone(), Some(name.clone())))
    }

    pub(crate) fn start_of(&self, name: &str) -> Option<u64> {
        let (range, _) = self
            .functions
            .0
            .iter()
            .find(|(_, known)| **known == *name)?;
        Some(range.start)
    }

    /// Whether it holds instructions or `.eh_frame` entries, which a debug file lacks.
    pub(crate) fn has_binary(&self) -> bool {
        let mut tables = self.tables.0.iter();
        !self.code.0.is_empty() || tables.any(|(_, (table, ..))| *table == Table::Eh)
    }

    pub(crate) fn has_lines(&self) -> bool {
        !self.places.is_empty()
    }

    pub(crate) fn frames(&self, address: LinkAddress, detail: Detail) -> Vec<Frame> {
        let mut frames = self.places.get(&address).cloned().unwrap_or_default();
        if detail == Detail::Names {
            for frame in &mut frames {
                (frame.file, frame.line) = (None, None);
            }
        }
        frames
    }

    pub(crate) fn fde(&self, address: LinkAddress) -> Option<Fde<'_>> {
        let (_, (table, start, bytes)) = self.tables.covering(address).min_by_key(|it| it.1.0)?;
        table.only_entry(
            Section {
                address: *start,
                bytes,
            },
            self.machine,
        )
    }

    pub(crate) fn code(&self, address: LinkAddress, length: usize) -> Option<&[u8]> {
        self.code.covering(address).find_map(|(range, bytes)| {
            bytes
                .get((address.0 - range.start) as usize..)?
                .get(..length)
        })
    }
}

/// A list that is indexed when it is first searched.
pub(super) struct ByRange<T>(Vec<(Range<u64>, T)>, OnceLock<Intervals<usize>>);

impl<T> ByRange<T> {
    pub(super) fn add(&mut self, range: Range<u64>, value: T) {
        self.0.push((range, value));
        self.1.take();
    }

    fn covering(&self, address: LinkAddress) -> impl Iterator<Item = &(Range<u64>, T)> {
        let ranges = || self.0.iter().map(|(range, _)| range.clone());
        let index = self.1.get_or_init(|| ranges().zip(0..).collect());
        index.covering(address.0).map(|found| &self.0[found.value])
    }
}

impl<T> Default for ByRange<T> {
    fn default() -> Self {
        Self(Vec::new(), OnceLock::new())
    }
}
