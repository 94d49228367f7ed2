// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a tick shares with the reader: against simple models, and in every order that loom finds.
//!
//! This crate stands in for `core`, with loom's atomics. So the module's own source files, taken
//! here a second time, are checked as they are, with no hook in them.

extern crate self as core;

pub use std::*;

/// What the checked files see as `core::sync`.
pub mod sync {
    pub(crate) use crate::atomics as atomic;
}

mod atomics;
mod checker;
mod overwriting;
mod rings;
mod tables;

#[allow(dead_code, unreachable_pub)]
#[path = "../.."]
mod checked {
    pub mod ring;
}
