// SPDX-License-Identifier: MIT OR Apache-2.0

//! The functions of one object, merged from every symbol table that there is for it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::demangle;
use crate::elf::{Binding, Elf, Symbol, Target};
use crate::intervals::{Intervals, span};
use crate::problem::Warnings;

/// One of a function's names.
#[derive(Clone, Copy)]
struct Alias {
    file: u8,
    name: usize,
    binding: Binding,
    is_resolver: bool,
}

/// The symbols that say where one function starts, but not where it ends.
#[derive(Default)]
struct Label {
    aliases: Vec<Alias>,
    limit: Option<u64>,
}

pub(crate) struct SymbolTable {
    files: Vec<Arc<Elf>>,
    sized: Intervals<Alias>,
    labels: BTreeMap<u64, Label>,
    stubs: Intervals<(u8, Target)>,
}

impl SymbolTable {
    pub(crate) fn new(files: &[Arc<Elf>], warnings: &Warnings) -> Self {
        let mini = files
            .iter()
            .find_map(|file| warnings.check(&file.path, file.mini_debug_info())?);
        let files: Vec<_> = files.iter().cloned().chain(mini.map(Arc::new)).collect();
        let (mut sized, mut stubs) = (Vec::new(), Vec::new());
        let mut labels = BTreeMap::<_, Label>::new();
        for (file, elf) in (0..=u8::MAX).zip(&files) {
            let outcome = elf.symbols(|symbol: Symbol| {
                let alias = Alias {
                    file,
                    name: symbol.name,
                    binding: symbol.binding,
                    is_resolver: symbol.is_resolver,
                };
                match symbol.length {
                    0 => {
                        let label = labels.entry(symbol.start).or_default();
                        label.aliases.push(alias);
                        label.limit = label.limit.or(symbol.limit);
                    }
                    length => sized.push((span(symbol.start, length), alias)),
                }
            });
            warnings.check(&elf.path, outcome);
            if stubs.is_empty() {
                stubs.extend(
                    elf.stubs()
                        .into_iter()
                        .map(|(range, to)| (range, (file, to))),
                );
            }
        }
        Self {
            files,
            sized: sized.into_iter().collect(),
            labels,
            stubs: stubs.into_iter().collect(),
        }
    }

    /// The extent and name of the symbol or stub that covers `address`.
    pub(crate) fn covering(&self, address: u64) -> Option<(Range<u64>, String)> {
        if let Some(stub) = self.stubs.innermost(address) {
            let name = match stub.value {
                (file, Target::Named(name)) => demangle(self.files[usize::from(file)].name(name)),
                (_, Target::Resolved(resolver)) => self.choose(
                    self.sized
                        .covering(resolver)
                        .filter(|it| it.range.start == resolver && it.value.is_resolver)
                        .map(|it| &it.value),
                )?,
            };
            return Some((stub.range.clone(), name + "@plt"));
        }
        let range = &self.sized.innermost(address)?.range;
        let aliases = self
            .sized
            .covering(address)
            .take_while(|it| it.range == *range);
        Some((range.clone(), self.choose(aliases.map(|it| &it.value))?))
    }

    /// Where the exported function of this name starts.
    pub(crate) fn start_of(&self, name: &str) -> Option<u64> {
        let mut exported = self
            .sized
            .iter()
            .filter(|it| it.value.binding == Binding::Global);
        let found = exported.find(|it| self.name(&it.value) == name.as_bytes())?;
        Some(found.range.start)
    }

    fn name(&self, alias: &Alias) -> &[u8] {
        self.files[usize::from(alias.file)].name(alias.name)
    }

    /// The name of the function of unstated length that starts at `address`.
    pub(crate) fn label(&self, address: u64) -> Option<String> {
        self.choose(self.labels.get(&address)?.aliases.iter())
    }

    /// The function of unstated length that `address` must be in, as no other starts in between.
    pub(crate) fn open_ended(&self, address: u64) -> Option<(Range<u64>, String)> {
        let (&start, label) = self.labels.range(..=address).next_back()?;
        let next_label = self.labels.range(start..).nth(1).map(|(&next, _)| next);
        let next = [next_label, self.sized.start_after(start)]
            .into_iter()
            .flatten();
        let range = start..next.fold(label.limit?, u64::min);
        let is_alone = self.sized.innermost(start).is_none();
        (is_alone && range.contains(&address))
            .then_some(range)
            .zip(self.label(start))
    }

    /// The name that callers use: `malloc`, not `__libc_malloc` or `__GI___libc_malloc`; and
    /// `memcmp`, not its weak alias `bcmp`.
    fn choose<'a>(&self, aliases: impl Iterator<Item = &'a Alias>) -> Option<String> {
        let rank = |alias: &Alias| {
            let name = self.name(alias);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            let is_private = alias.binding == Binding::Local;
            (
                alias.is_resolver,
                is_private,
                underscores,
                alias.binding,
                name.len(),
                name,
            )
        };
        let (.., name) = aliases
            .map(rank)
            .filter(|(.., name)| !name.is_empty())
            .min()?;
        Some(demangle(name))
    }
}
