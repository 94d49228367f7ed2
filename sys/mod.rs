// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for what the `kernel` crate lacks. All of the module's unsafe code is here.

#![allow(unsafe_code)]

pub(crate) mod board;
mod checksum;
pub(crate) mod compat;
pub(crate) mod counters;
pub(crate) mod defer;
pub(crate) mod event;
pub(crate) mod file;
pub(crate) mod forks;
pub(crate) mod gate;
pub(crate) mod interrupt;
pub(crate) mod kernel_stack;
pub(crate) mod mapped_file;
pub(crate) mod misc;
pub(crate) mod module_symbols;
pub(crate) mod modules;
pub(crate) mod pages;
pub(crate) mod perf;
pub(crate) mod platform;
pub(crate) mod procfs;
pub(crate) mod ring;
mod shim;
pub(crate) mod slab_names;
pub(crate) mod thread;
pub(crate) mod timer;
pub(crate) mod timers;
pub(crate) mod user_memory;
pub(crate) mod user_page;
