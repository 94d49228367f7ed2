// SPDX-License-Identifier: MIT OR Apache-2.0

//! The link between `rprof` and a board's `rprofd`, through a relay on loopback that mistreats it.

mod access;
mod failures;
mod rig;
mod weather;
