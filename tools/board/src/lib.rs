// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sampling sessions on this machine's `rust_profiler` module, and the files that they refer to.

pub mod catalog;
pub mod facts;
mod haste;
mod ioctl;
pub mod maps;
mod owner;
mod process;
mod session;
pub mod watchdog;

pub use process::Process;
pub use session::{Error, READ_SIZE, Session};
