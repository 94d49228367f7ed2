// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctls of `/dev/profile`. `include/rust_profiler.h` says the same in C.
//!
//! No argument holds a pointer or padding, so 32-bit and 64-bit callers agree.

use super::{books::Books, config};

/// Starts a session that belongs to the descriptor. Takes a [`Start`].
pub const START: u32 = number(READ | WRITE, 0xe0, size_of::<Start>());
/// Stops the descriptor's session. What it has sampled can still be read.
pub const STOP: u32 = number(0, 0xe1, 0);
/// Fills a [`Status`].
pub const STATUS: u32 = number(READ, 0xe2, size_of::<Status>());

const WRITE: u32 = 1;
const READ: u32 = 2;

/// The kernel's `_IOC`, as x86, ARM and RISC-V define it.
const fn number(direction: u32, index: u32, size: usize) -> u32 {
    (direction << 30) | ((size as u32) << 16) | ((b'p' as u32) << 8) | index
}

/// The size of [`Start::error`].
pub const MAX_ERROR: usize = 256;

/// The argument of [`START`].
#[repr(C)]
pub struct Start {
    /// In: `key=value` words, ended by a NUL. A key that is left out has its built-in default.
    pub config: [u8; config::MAX_TEXT],
    /// Out: why the session did not start, ended by a NUL.
    pub error: [u8; MAX_ERROR],
}

/// The values of [`Status::state`].
pub mod state {
    /// Nobody is sampling.
    pub const IDLE: u32 = 0;
    /// This descriptor's session is sampling.
    pub const SAMPLING: u32 = 1;
    /// Another descriptor's session is sampling.
    pub const BUSY: u32 = 2;
}

/// The result of [`STATUS`]: the running session, or else the last one.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Status {
    /// One of [`state`].
    pub state: u32,
    /// Ticks a second on each CPU.
    pub rate: u32,
    /// The session's number, as in its packets.
    pub session: u32,
    /// The process that started it.
    pub owner: u32,
    /// The books of all CPUs together.
    pub books: Books,
}
