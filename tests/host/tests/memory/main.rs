// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rprof maps`, `--maps`, and counters in reports.

mod board;
mod built;
mod counters;
mod peaks;
mod snapshots;
mod want;
