// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The readers and the records of user space, which the kernel has no use for.

pub mod decoder;
pub mod outcome;
pub mod packed;
pub mod scan;
pub mod stacks;
