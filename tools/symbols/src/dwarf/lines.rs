// SPDX-License-Identifier: MIT OR Apache-2.0

//! The line table of one unit.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{Result, UnitRef};

use super::is_linked;
use crate::Slice;
use crate::identity::as_path;
use crate::intervals::Intervals;

struct Row {
    address: u64,
    file: u32,
    line: u32,
}

#[derive(Default)]
pub(super) struct Lines {
    sequences: Intervals<Box<[Row]>>,
    files: RefCell<HashMap<u64, Option<Arc<str>>>>,
}

impl Lines {
    pub(super) fn parse(unit: UnitRef<'_, Slice<'_>>) -> Result<Self> {
        let Some(program) = unit.line_program.clone() else {
            return Ok(Self::default());
        };
        let (mut sequences, mut rows) = (Vec::new(), Vec::<Row>::new());
        let mut program = program.rows();
        while let Some((_, row)) = program.next_row()? {
            let address = row.address();
            if row.end_sequence() {
                let begin = rows.first().map_or(0, |row| row.address);
                if is_linked(&gimli::Range {
                    begin,
                    end: address,
                }) {
                    sequences.push((begin..address, rows.drain(..).collect()));
                }
                rows.clear();
            } else {
                // Of several rows for one address, all but the last describe no instruction.
                rows.truncate(
                    rows.len() - usize::from(rows.last().is_some_and(|it| it.address == address)),
                );
                rows.push(Row {
                    address,
                    file: row.file_index() as u32,
                    line: row.line().map_or(0, |line| line.get() as u32),
                });
            }
        }
        Ok(Self {
            sequences: sequences.into_iter().collect(),
            files: RefCell::default(),
        })
    }

    /// The index of the file, and the line, of the instruction at `address`.
    pub(super) fn find(&self, address: u64) -> Option<(u64, u32)> {
        let rows = &self.sequences.innermost(address)?.value;
        let row = rows[..rows.partition_point(|row| row.address <= address)].last()?;
        Some((row.file.into(), row.line))
    }

    /// The path of a file, as the compiler saw it.
    pub(super) fn file(&self, unit: UnitRef<'_, Slice<'_>>, index: u64) -> Option<Arc<str>> {
        let mut files = self.files.borrow_mut();
        files
            .entry(index)
            .or_insert_with(|| path(unit, index))
            .clone()
    }
}

fn path(unit: UnitRef<'_, Slice<'_>>, index: u64) -> Option<Arc<str>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    // Folder zero is the one that the compiler ran in.
    let folder = file
        .directory(header)
        .filter(|_| file.directory_index() != 0);
    let folder = folder.and_then(|folder| unit.attr_string(folder).ok());
    let parts = [
        unit.comp_dir,
        folder,
        Some(unit.attr_string(file.path_name()).ok()?),
    ];
    let path: PathBuf = parts
        .iter()
        .flatten()
        .map(|it| as_path(it.slice()))
        .collect();
    Some(path.to_string_lossy().into())
}
