// SPDX-License-Identifier: GPL-2.0

//! Sampling: from a timer's tick to the packets that a reader gets.
//!
//! ```text
//!  interrupts off, on each CPU                                    :  any thread
//!                                                                 :
//!  tick ------------+--> recorder --> threads --> spaces --> notes -:-> describer --> catalog --+
//!    |              |       |          stacks -----^----------^     :                           |
//!    +--> events ---+       +--> packer ----------------------------:--------------> stream <---+
//!           ^               +--> tables ----------------------------:--> packer -------^ |
//!  overflows                                                        :                    +--> read()
//! ```
//!
//! A CPU shares nothing with other threads but its rings, and the session's atomics.
//!
//! Locks, outermost first:
//!
//! 1. A [`Descriptor`]'s.
//! 2. Either of the [`Profiler`]'s, under which CPU hotplug's is taken. A session's worker takes the
//!    first, so no session may be dropped under it.
//! 3. The module notifiers'.
//! 4. A session's stream, under which user memory is written.

// Much of this runs in interrupts, where a panic halts the board.
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod calibration;
mod classifier;
mod describer;
mod descriptor;
mod events;
mod family;
mod flight;
mod kernel_names;
#[cfg_attr(CONFIG_ARM64, path = "kernel_stack/arm64.rs")]
#[cfg_attr(CONFIG_X86_64, path = "kernel_stack/x86_64.rs")]
mod kernel_stack;
mod ledger;
mod notes;
mod overflows;
mod overhead;
mod packets;
mod page_reader;
mod profiler;
mod recorder;
mod refusal;
mod rescue;
mod run;
mod session;
mod spaces;
mod stack_bounds;
mod stack_memory;
mod stacks;
mod stream;
mod tables;
mod threads;
mod tick;
mod user_stack;

pub(crate) use descriptor::Descriptor;
pub(crate) use overflows::probe;
pub(crate) use profiler::Profiler;
pub(crate) use refusal::Refusal;
