// SPDX-License-Identifier: GPL-2.0 OR MIT

//! rprof's packets, configuration and ioctls, as a crate for user space.
//!
//! `mod.rs` is what the kernel module compiles too, and uses only `core`. `host/` adds the
//! readers that need a heap. `Documentation/format.md` is the specification.

mod host;
#[path = "mod.rs"]
mod shared;

pub use host::*;
pub use shared::*;

/// What the shared code asks of its surroundings.
mod platform {
    pub(crate) use crc32c::crc32c;
}
