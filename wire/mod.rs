// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the module and user space agree on: packets, their records, the configuration, the ioctls.

// Much of this runs in interrupts, where a panic halts the board.
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

pub mod books;
pub mod bytes;
pub mod calls;
pub mod config;
pub mod cpus;
pub mod description;
pub mod events;
pub mod ioctl;
pub mod maps;
pub mod packet;
mod records;
pub mod sample;
pub mod stack;
