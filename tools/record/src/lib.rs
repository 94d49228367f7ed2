// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a recording from any source of packets: the part that `rprof` and `rprofd` share.

pub mod agent;
mod duration;
mod ending;
mod local;
mod memory;
mod options;
mod output;
mod progress;
mod recorder;
mod signals;
mod snapshots;
mod workload;

pub use duration::{parse_duration, seconds};
pub use ending::on_ending;
pub use local::Local;
pub use options::{Options, SAMPLING_OPTIONS, Sampling};
pub use output::Output;
pub use progress::describe_books;
pub use recorder::{Error, Recorded, Source, Stop, Warn, record};
pub use signals::get_stop_signals;
pub use snapshots::Camera;
