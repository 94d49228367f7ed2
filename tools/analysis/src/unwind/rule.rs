// SPDX-License-Identifier: MIT OR Apache-2.0

//! The rule by which the caller of the code at one address is found.
//!
//! The board sends only words that point to code or up the stack, so only the registers that can
//! lead to a caller are followed: the stack pointer, the frame pointer, and one more.

use std::collections::BTreeMap;

use rprof_symbols::{LinkAddress, Object};
use rprof_wire::description::machine;

use super::instructions;
use super::prologue::Prologue;
use super::table::Site;
use crate::profile::Cause;

/// A program's entry code is no longer than this.
const ENTRY_LENGTH: u64 = 64;

/// How to find the caller of the code at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rule {
    /// By its table.
    Table(Recipe),
    /// It has no table, so by its frame pointer if it keeps one. If not, this is the cause.
    Untabled(Prologue, Cause),
    /// There is none: a thread starts here.
    Entry,
    /// There is no way.
    Stop(Cause),
}

/// Where a caller's registers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    /// Its stack pointer: the canonical frame address.
    pub(super) cfa: Value,
    pub(super) pc: Value,
    pub(super) fp: Value,
    pub(super) spare: Value,
    pub(super) arm64: bool,
    /// The "caller" was interrupted by a signal, so its address follows no call.
    pub(super) signal: bool,
    /// The function is the C library's that calls `main`, or a thread's first function.
    pub(super) starts_threads: bool,
}

/// What a [`Value`] is computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Base {
    Sp,
    Fp,
    /// arm64's link register; or `rbx`, by which the dynamic linker's resolver finds its frame.
    Spare,
    Cfa,
    Unknown,
}

/// `base + offset`, or the word there plus `then`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub(super) base: Base,
    pub(super) load: bool,
    pub(super) then: i16,
    pub(super) offset: i32,
}

impl Value {
    pub(super) const UNKNOWN: Self = Self::sum(Base::Unknown, 0);

    pub(super) const fn sum(base: Base, offset: i64) -> Self {
        let fits = offset as i32 as i64 == offset;
        Self {
            base: if fits { base } else { Base::Unknown },
            load: false,
            then: 0,
            offset: offset as i32,
        }
    }

    pub(super) const fn word(base: Base, offset: i64) -> Self {
        Self {
            load: true,
            ..Self::sum(base, offset)
        }
    }
}

impl Recipe {
    /// The kernel's `struct rt_sigframe`, which the trampoline in arm64's vdso has no table for.
    const ARM64_SIGNAL: Self = {
        const X0: i64 = 312;
        Self {
            fp: Value::word(Base::Sp, X0 + 29 * 8),
            spare: Value::word(Base::Sp, X0 + 30 * 8),
            cfa: Value::word(Base::Sp, X0 + 31 * 8),
            pc: Value::word(Base::Sp, X0 + 32 * 8),
            arm64: true,
            signal: true,
            starts_threads: false,
        }
    };

    /// Whether the frame pointer points to the caller's, and the return address follows that.
    ///
    /// arm64's tables do not say when the frame pointer is set, only that the pair is saved.
    pub(super) fn has_record(&self) -> bool {
        let saved_pair = self.fp == Value::word(Base::Cfa, i64::from(self.pc.offset) - 8)
            && self.pc == Value::word(Base::Cfa, self.pc.offset.into());
        let realigned = self.fp == Value::word(Base::Fp, 0);
        match self.arm64 {
            true => saved_pair,
            false => realigned || (saved_pair && self.cfa == Value::sum(Base::Fp, 16)),
        }
    }

    /// Whether the frame can be found only from the stack pointer.
    pub(super) fn needs_sp(&self) -> bool {
        self.cfa.base == Base::Sp && !self.has_record()
    }

    /// Whether the return address is where the call left it.
    pub(super) fn is_frameless(&self) -> bool {
        match self.arm64 {
            true => self.pc == Value::sum(Base::Spare, 0),
            false => self.cfa == Value::sum(Base::Sp, 8) && self.pc == Value::word(Base::Cfa, -8),
        }
    }
}

/// The rules of one file.
pub(crate) struct Rules {
    in_glibc: bool,
    /// The rows of the tables that have been read, by their last address, each with its first.
    rows: BTreeMap<u64, (u64, Rule)>,
}

impl Rules {
    pub(crate) fn new(file_name: &str) -> Self {
        Self {
            in_glibc: file_name == "libc.so.6" || file_name.starts_with("libc-2."),
            rows: BTreeMap::new(),
        }
    }

    /// The rule for an address in the file, whose contents are `object`.
    pub(crate) fn at(&mut self, object: &Object, address: LinkAddress) -> Rule {
        let arm64 = match object.machine() {
            machine::ARM64 => true,
            machine::X86_64 => false,
            _ => return Rule::Stop(Cause::Bits32),
        };
        let tabled = self.tabled(object, address, arm64).or_else(|| {
            let next = instructions::after_padding(object, address, arm64)?;
            self.tabled(object, next, arm64)
        });
        if let Some(rule) = tabled {
            rule
        } else if arm64 && instructions::is_arm64_signal_return(object, address) {
            Rule::Table(Recipe::ARM64_SIGNAL)
        } else if is_entry(object, address) {
            Rule::Entry
        } else {
            let cause = match object.has_binary() {
                true => Cause::NoTable,
                false => Cause::BinaryMissing,
            };
            Rule::Untabled(Prologue::read(object, address, arm64), cause)
        }
    }

    fn tabled(&mut self, object: &Object, address: LinkAddress, arm64: bool) -> Option<Rule> {
        let known = |rows: &BTreeMap<u64, (u64, Rule)>| {
            let (_, &(first, rule)) = rows.range(address.0..).next()?;
            (first <= address.0).then_some(rule)
        };
        known(&self.rows).or_else(|| {
            let site = Site {
                object,
                address,
                arm64,
                in_glibc: self.in_glibc,
            };
            site.read(|first, last, rule| _ = self.rows.insert(last, (first, rule)));
            known(&self.rows)
        })
    }
}

impl Rule {
    /// The rule for code that the host cannot see.
    pub(crate) fn unseen(machine: Option<u16>, cause: Cause) -> Self {
        match machine {
            Some(machine::ARM64) => Self::Untabled(Prologue::unseen(true), cause),
            Some(machine::X86_64) => Self::Untabled(Prologue::unseen(false), cause),
            _ => Self::Stop(cause),
        }
    }

    pub(crate) fn is_signal_return(&self) -> bool {
        matches!(self, Self::Table(recipe) if recipe.signal)
    }

    pub(super) fn starts_threads(&self) -> bool {
        matches!(self, Self::Table(recipe) if recipe.starts_threads)
    }
}

/// Whether code that has no table is where the kernel starts its file.
fn is_entry(object: &Object, address: LinkAddress) -> bool {
    let Some(entry) = object.entry().filter(|entry| entry.0 != 0) else {
        return false;
    };
    match object.function(address) {
        Some(function) if function.name.as_deref() == Some("_dl_start_user") => true,
        Some(function) => function.start == entry,
        None => address.0.wrapping_sub(entry.0) < ENTRY_LENGTH && object.fde(entry).is_none(),
    }
}
