// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds a board's binaries and debug files, and names the addresses in them.
//!
//! A [`Library`] turns the [`Identity`] of a file into an [`Object`], which merges all that is
//! known of that file: copies of it, its debug files, and what a recording has packed. Nothing is
//! read before it is needed, and a bad file costs a [`Warning`], never the caller's work.
//! `Documentation/symbols.md` is the manual.

mod demangle;
mod dwarf;
mod elf;
mod identity;
mod image;
mod intervals;
mod jit;
mod library;
mod object;
mod pack;
mod problem;
mod search;
mod symbol_table;
mod unwind;

pub use demangle::demangle;
pub use identity::{FileOffset, Identity, LinkAddress, Process};
pub use jit::JitFunction;
pub use library::{KERNEL_ANCHOR, Library};
pub use object::{Detail, Frame, Function, Object};
pub use problem::{Error, Missing, Warning};
pub use search::{Debuginfod, Sources, user_folder};
pub use unwind::Fde;

/// How gimli reads this crate's sections.
pub type Slice<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

/// Locks what stays whole even if another thread panicked: caches and lists that only grow.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
