// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The events that a session can sample on, by perf's names and numbers.

use core::{fmt, str::FromStr};

use super::config::Modes;

/// The most events in a session.
pub const MAX_EVENTS: usize = 6;

/// The values of [`Event::kind`], which are those of perf's `PERF_TYPE_*`.
pub mod kind {
    /// What most PMUs count.
    pub const HARDWARE: u32 = 0;
    /// What the kernel counts.
    pub const SOFTWARE: u32 = 1;
    /// A cache, an operation and its result, a byte each.
    pub const CACHE: u32 = 3;
    /// A number from the processor's manual.
    pub const RAW: u32 = 4;
}

/// An event that has a name.
struct Named {
    /// Its name, then the others that perf knows it by.
    names: &'static [&'static str],
    kind: u32,
    code: u64,
    /// How many of it make a sample, unless the user says. Primes keep in step with no loop.
    count: u64,
}

const fn named(names: &'static [&'static str], kind: u32, code: u64, count: u64) -> Named {
    Named {
        names,
        kind,
        code,
        count,
    }
}

const COMMON: u64 = 1_000_003;
const OCCASIONAL: u64 = 100_003;
const RARE: u64 = 10_007;

const NAMED: [Named; 18] = [
    named(&["cpu-clock"], kind::SOFTWARE, 0, 1),
    named(&["cycles", "cpu-cycles"], kind::HARDWARE, 0, COMMON),
    named(&["instructions"], kind::HARDWARE, 1, COMMON),
    named(&["cache-references"], kind::HARDWARE, 2, OCCASIONAL),
    named(&["cache-misses"], kind::HARDWARE, 3, RARE),
    named(
        &["branches", "branch-instructions"],
        kind::HARDWARE,
        4,
        OCCASIONAL,
    ),
    named(&["branch-misses"], kind::HARDWARE, 5, RARE),
    named(&["bus-cycles"], kind::HARDWARE, 6, COMMON),
    named(&["stalled-cycles-frontend"], kind::HARDWARE, 7, COMMON),
    named(&["stalled-cycles-backend"], kind::HARDWARE, 8, COMMON),
    named(&["L1-dcache-load-misses"], kind::CACHE, 0x1_00_00, RARE),
    named(&["L1-icache-load-misses"], kind::CACHE, 0x1_00_01, RARE),
    named(&["LLC-load-misses"], kind::CACHE, 0x1_00_02, RARE),
    named(&["dTLB-load-misses"], kind::CACHE, 0x1_00_03, RARE),
    named(&["iTLB-load-misses"], kind::CACHE, 0x1_00_04, RARE),
    named(&["page-faults", "faults"], kind::SOFTWARE, 2, 1),
    named(&["minor-faults"], kind::SOFTWARE, 5, 1),
    named(&["major-faults"], kind::SOFTWARE, 6, 1),
];

/// Something that a CPU counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// One of [`kind`].
    pub kind: u32,
    /// Its number among those of its kind.
    pub code: u64,
    /// Where it is counted.
    pub modes: Modes,
}

impl Event {
    /// The ticks of the session's own timer.
    pub const CLOCK: Self = Self {
        kind: kind::SOFTWARE,
        code: 0,
        modes: Modes::All,
    };

    /// Each event that has a name.
    pub fn named() -> impl Iterator<Item = Self> {
        NAMED.iter().map(|named| Self {
            kind: named.kind,
            code: named.code,
            modes: Modes::All,
        })
    }

    /// Whether it is [`Event::CLOCK`], in any mode.
    pub fn is_clock(&self) -> bool {
        (self.kind, self.code) == (Self::CLOCK.kind, Self::CLOCK.code)
    }

    /// How many of it make a sample, unless the user says.
    pub fn default_count(&self) -> u64 {
        self.entry().map_or(OCCASIONAL, |named| named.count)
    }

    fn entry(&self) -> Option<&'static Named> {
        NAMED
            .iter()
            .find(|named| (named.kind, named.code) == (self.kind, self.code))
    }
}

impl Default for Event {
    fn default() -> Self {
        Self::CLOCK
    }
}

/// Reads a name or `r` and a hexadecimal number, and then perhaps `:u` or `:k`.
impl FromStr for Event {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (name, modifier) = text.split_once(':').unwrap_or((text, "uk"));
        let modes = match modifier.as_bytes() {
            b"u" | b"U" => Modes::User,
            b"k" | b"K" => Modes::Kernel,
            b"uk" | b"ku" | b"UK" | b"KU" => Modes::All,
            _ => return Err(()),
        };
        let is_called = |named: &&Named| named.names.iter().any(|it| name.eq_ignore_ascii_case(it));
        let (kind, code) = match NAMED.iter().find(is_called) {
            Some(named) => (named.kind, named.code),
            None => {
                let digits = name.strip_prefix(['r', 'R']).ok_or(())?;
                let digits = digits.strip_prefix("0x").unwrap_or(digits);
                (kind::RAW, u64::from_str_radix(digits, 16).map_err(drop)?)
            }
        };
        Ok(Self { kind, code, modes })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.entry().and_then(|named| named.names.first()) {
            Some(name) => f.write_str(name)?,
            None => write!(f, "r{:04x}", self.code)?,
        }
        f.write_str(match self.modes {
            Modes::All => "",
            Modes::User => ":u",
            Modes::Kernel => ":k",
        })
    }
}

/// At most one value for each event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerEvent<T> {
    values: [T; MAX_EVENTS],
    length: usize,
}

impl<T> PerEvent<T> {
    /// Adds a value, unless there is no room for it.
    #[must_use]
    pub fn push(&mut self, value: T) -> bool {
        let Some(place) = self.values.get_mut(self.length) else {
            return false;
        };
        (*place, self.length) = (value, self.length.wrapping_add(1));
        true
    }
}

impl<T> core::ops::Deref for PerEvent<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.values.get(..self.length).unwrap_or_default()
    }
}

impl<T> core::ops::DerefMut for PerEvent<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.values.get_mut(..self.length).unwrap_or_default()
    }
}

impl<T: fmt::Display> PerEvent<T> {
    /// Prints the values with commas between them, or `empty`.
    pub(super) fn print(&self, f: &mut fmt::Formatter<'_>, empty: &str) -> fmt::Result {
        let Some((first, rest)) = self.split_first() else {
            return f.write_str(empty);
        };
        first.fmt(f)?;
        rest.iter().try_for_each(|value| write!(f, ",{value}"))
    }
}
