// SPDX-License-Identifier: MIT OR Apache-2.0

//! Seeded fuzzing of every parser that this project wrote, and the inputs that cost them most.
//!
//! `make test` tries the same few cases every time, and `make fuzz` new ones for as long as asked.

mod damage;
mod driver;
mod greedy;
mod heap;
mod images;
mod messages;
mod readers;
mod recording;
mod recordings;
mod words;
