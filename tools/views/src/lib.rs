// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reports and exports of a [`Profile`](rprof_analysis::Profile).
//!
//! All of them count through [`totals`] and say what is missing through [`summary`] and [`notes`],
//! so they agree with one another. [`memory`] has the views of a snapshot of physical memory.

mod abbreviation;
pub mod advice;
pub mod annotate;
pub mod callgrind;
mod columns;
mod counters;
pub mod counts;
pub mod diff;
mod events;
mod export;
pub mod firefox;
pub mod flame;
pub mod folded;
pub mod gmon;
pub mod html;
pub mod json;
pub mod live;
pub mod memory;
pub mod notes;
pub mod pprof;
pub mod pyroscope;
pub mod report;
pub mod speedscope;
pub mod summary;
pub mod totals;
mod tracks;
pub mod unit;
mod wording;

pub use wording::counted;
