// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a recording accounts for: every tick that was due, and every packet that was sent.

use std::iter::Sum;

use rprof_wire::books::Books;
use rprof_wire::config::Config;

use crate::counter::Counter;

/// One run of the sampler on one board.
#[derive(Clone, Debug, Default)]
pub struct Session {
    /// The number that its packets carry.
    pub id: u32,
    /// The board, unless its description is missing.
    pub board: Option<Board>,
    /// What it started with, then each change to that.
    pub settings: Vec<Settings>,
    /// If it is a flight recorder's: for how many nanoseconds that had run before what it still
    /// held. The session's start, and all its times, are moved on by so much.
    pub overwritten: Option<u64>,
    /// Nanoseconds from its start to its last sample or books.
    pub duration: u64,
    /// Whether it covers one run of a command, from its start until it exited.
    pub is_complete_run: bool,
    /// Each sampled CPU's account, by rising number.
    pub cpus: Vec<Account>,
    /// The packets that describe threads, mappings and kernel functions.
    pub descriptions: Packets,
    /// The named counters, in the order that they were registered.
    pub counters: Vec<Counter>,
}

impl Session {
    /// Those of its settings that could be understood.
    pub fn configs(&self) -> impl Iterator<Item = &Config> {
        self.settings.iter().filter_map(|it| it.config.as_ref())
    }
}

/// How a session sampled for a while.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The board's `key=value` words.
    pub words: String,
    /// What they mean, unless this version does not know one of them.
    pub config: Option<Config>,
}

impl Settings {
    pub(crate) fn new(words: String) -> Self {
        let config = Config::default().with(&words).ok();
        Self { words, config }
    }
}

/// The machine that was sampled.
#[derive(Clone, Debug)]
pub struct Board {
    /// Its host name.
    pub name: String,
    /// Its architecture, as an ELF machine number.
    pub machine: u16,
    /// Its kernel's release.
    pub release: String,
    /// When the session started, in nanoseconds since 1970 by the board's clock.
    pub start: u64,
    /// The same in nanoseconds since the board started.
    pub monotonic_start: u64,
}

/// What became of one CPU's ticks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    /// The CPU's number.
    pub cpu: u16,
    /// `recorded` is exactly the samples in the profile. Those that never arrived have moved to
    /// `lost`, and those that a [`Filter`](crate::Filter) left out to `filtered`.
    pub books: Books,
    /// The part of `books.lost` that the board recorded, but that is not in the recording.
    pub lost_on_link: u64,
    /// The part of `books.filtered` that the board recorded, but that the filter left out.
    pub excluded: u64,
    /// Its packets.
    pub packets: Packets,
    /// Whether its last packet arrived. If not, any number of ticks may follow these.
    pub ended: bool,
    /// How many nanoseconds before the others its ticks stopped, if a flight recorder shows that.
    pub stopped: Option<u64>,
}

/// What became of a stream's packets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Packets {
    /// Distinct packets that arrived.
    pub received: u64,
    /// Packets that did not arrive, though a later one did.
    pub missing: u64,
    /// Copies that the board did not mean to send. They are dropped.
    pub duplicate: u64,
    /// Packets that arrived after a later one. They are put back in order.
    pub reordered: u64,
    /// Packets with a right checksum whose records make no sense.
    pub malformed: u64,
}

impl Sum for Packets {
    fn sum<I: Iterator<Item = Self>>(streams: I) -> Self {
        streams.fold(Self::default(), |sum, more| Self {
            received: sum.received + more.received,
            missing: sum.missing + more.missing,
            duplicate: sum.duplicate + more.duplicate,
            reordered: sum.reordered + more.reordered,
            malformed: sum.malformed + more.malformed,
        })
    }
}

/// The bytes of one input that are in no whole packet.
#[derive(Clone, Debug, Default)]
pub struct Damage {
    /// The input's name.
    pub input: String,
    /// How many bytes.
    pub bytes: u64,
    /// In how many stretches.
    pub places: u64,
    /// Whether the input ends in the middle of a packet.
    pub cut: bool,
}
