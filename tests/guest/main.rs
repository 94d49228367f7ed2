// SPDX-License-Identifier: MIT OR Apache-2.0

//! Tests of the module's system calls. They run as root on a virtual board with four CPUs, one at
//! a time: `make test-guest`.

mod access;
mod books;
mod counters;
mod filters;
mod hotplug;
mod kernel;
mod maps;
mod module;
mod raw;
mod reading;
mod recording;
mod settings;
mod torture;
