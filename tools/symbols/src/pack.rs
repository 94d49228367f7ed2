// SPDX-License-Identifier: MIT OR Apache-2.0

//! The symbols that travel in a recording: just what its samples need.

mod packed;
mod reader;
mod writer;

pub(crate) use packed::Packed;
pub(crate) use reader::Packs;
pub(crate) use writer::write;
