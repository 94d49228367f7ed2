// SPDX-License-Identifier: GPL-2.0

//! The map of physical memory, and the counters.
//!
//! Nothing here allocates once the module is loaded, so it works when memory is exhausted.

#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod caches;
pub(crate) mod counters;
mod maps;
mod packets;
mod snapshot;

pub(crate) use maps::{Maps, Reader};
