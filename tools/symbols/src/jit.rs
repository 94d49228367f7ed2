// SPDX-License-Identifier: MIT OR Apache-2.0

//! The maps in which just-in-time compilers name their code: lines of `START LENGTH NAME`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use crate::elf::open_regular;
use crate::intervals::span;
use crate::search::in_root;
use crate::{Process, demangle};

/// A function that a program compiled while it ran.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JitFunction {
    /// Its first run-time address.
    pub start: u64,
    /// Its length in bytes.
    pub length: u64,
    /// Its name.
    pub name: Arc<str>,
}

/// Functions by their start. None overlap.
#[derive(Clone, Default)]
pub(crate) struct JitMap(BTreeMap<u64, JitFunction>);

impl JitMap {
    /// Lines that make no sense are passed over: the compiler may be half way through writing one.
    pub(crate) fn parse(text: &[u8]) -> Self {
        let mut map = Self::default();
        for function in text.split(|&byte| byte == b'\n').filter_map(parse_line) {
            map.insert(function);
        }
        map
    }

    /// Adds a function. Those that it overlaps were freed to make room for it.
    pub(crate) fn insert(&mut self, function: JitFunction) {
        let range = span(function.start, function.length);
        while let Some((&start, old)) = self.0.range(..range.end).next_back() {
            if span(start, old.length).end <= range.start {
                break;
            }
            self.0.remove(&start);
        }
        self.0.insert(function.start, function);
    }

    pub(crate) fn find(&self, address: u64) -> Option<&JitFunction> {
        let (_, function) = self.0.range(..=address).next_back()?;
        (address - function.start < function.length).then_some(function)
    }
}

/// Every map in `trees` that may be the process's.
pub(crate) fn maps_in(trees: &[PathBuf], process: &Process) -> Vec<JitMap> {
    let Process { pid, inner_pid, .. } = process;
    let places = BTreeSet::from([
        format!("proc/{pid}/root/tmp/perf-{inner_pid}.map"),
        format!("tmp/perf-{inner_pid}.map"),
        format!("perf-{inner_pid}.map"),
        format!("perf-{pid}.map"),
    ]);
    let paths = trees.iter().flat_map(|tree| {
        places.iter().filter_map(move |place| match tree.is_dir() {
            true => in_root(tree, place.as_ref()),
            false => tree.ends_with(place).then(|| tree.clone()),
        })
    });
    let read = |path: PathBuf| {
        let mut text = Vec::new();
        open_regular(&path).ok()?.read_to_end(&mut text).ok()?;
        Some(JitMap::parse(&text))
    };
    paths.filter_map(read).collect()
}

fn parse_line(line: &[u8]) -> Option<JitFunction> {
    let (start, rest) = hexadecimal(line)?;
    let (length, name) = hexadecimal(rest)?;
    let name = name.trim_ascii();
    (length > 0 && !name.is_empty()).then(|| JitFunction {
        start,
        length,
        name: demangle(name).into(),
    })
}

fn hexadecimal(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let word = std::str::from_utf8(word).ok()?;
    let digits = word.strip_prefix("0x").or(word.strip_prefix("0X"));
    Some((u64::from_str_radix(digits.unwrap_or(word), 16).ok()?, rest))
}
