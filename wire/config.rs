// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a session samples and how: the one `Config`, its `key=value` words and their limits.

mod error;
mod words;

use core::ops::RangeInclusive;

use super::cpus::Cpus;
use super::events::{Event, PerEvent};
pub use error::Error;
use error::Expected;

/// The most bytes of words that the module takes at once. Any [`Config`] prints shorter.
pub const MAX_TEXT: usize = 4096;
/// The most user frames that `stacks=fp` can be asked for.
pub const MAX_DEPTH: u32 = 8192;
/// The most stack, in KiB, that `stacks=full` can be asked to read.
pub const MAX_STACK_KB: u32 = 1024;

/// How much of the call stack a sample takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stacks {
    /// Only the interrupted instruction.
    None,
    /// The kernel stack, and the user stack by its frame pointers.
    FramePointers,
    /// The kernel stack, and the words of the user stack that a host needs to unwind it.
    Full,
}

/// Which of the processor's modes are sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Modes {
    /// Both.
    #[default]
    All,
    /// Only user code.
    User,
    /// Only the kernel, idle time included.
    Kernel,
}

impl Modes {
    /// Whether they include user code, or else the kernel.
    #[inline(always)]
    pub fn include(self, user: bool) -> bool {
        self != if user { Self::Kernel } else { Self::User }
    }
}

const STACKS: [(&str, Stacks); 3] = [
    ("none", Stacks::None),
    ("fp", Stacks::FramePointers),
    ("full", Stacks::Full),
];
const MODES: [(&str, Modes); 3] = [
    ("all", Modes::All),
    ("user", Modes::User),
    ("kernel", Modes::Kernel),
];
const SWITCH: [(&str, bool); 2] = [("0", false), ("1", true)];

/// A session's settings. Change them through [`Config::set`], which knows their limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Ticks a second on each CPU.
    pub rate: u32,
    /// How much of the call stack a sample takes.
    pub stacks: Stacks,
    /// Sample only this process and its descendants; zero for the whole system.
    pub pid: u32,
    /// Sample only these CPUs.
    pub cpus: Cpus,
    /// Sample only these modes.
    pub mode: Modes,
    /// The size of each CPU's ring; zero to suit `stacks`.
    pub buffer_kb: u32,
    /// The most user frames that `stacks=fp` follows.
    pub depth: u32,
    /// The most user stack that `stacks=full` reads.
    pub stack_kb: u32,
    /// The share of each CPU, in percent, that sampling may take.
    pub budget: u32,
    /// How long a sample may wait before the reader is woken for it.
    pub latency_ms: u32,
    /// Whether descriptions are sent again, for a link that loses packets.
    pub repeat: bool,
    /// The entries in each of a CPU's two tables; zero to send each sample.
    pub table: u32,
    /// What to sample on; none for the timer alone.
    pub event: PerEvent<Event>,
    /// See [`Config::events`].
    count: PerEvent<u32>,
    /// Read the events' counters from the timer, even if they could interrupt.
    pub poll: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            rate: 1000,
            stacks: Stacks::Full,
            pid: 0,
            cpus: Cpus::ALL,
            mode: Modes::All,
            buffer_kb: 0,
            depth: 1024,
            stack_kb: 256,
            budget: 25,
            latency_ms: 200,
            repeat: true,
            table: 0,
            event: PerEvent::default(),
            count: PerEvent::default(),
            poll: false,
        }
    }
}

impl Config {
    /// Each event, and how many of it make a sample. The counts go to the events in turn, the
    /// clock aside, and the last count holds for the events that are left.
    pub fn events(&self) -> impl Iterator<Item = (Event, u64)> + '_ {
        let mut counts = self.count.iter();
        self.event.iter().map(move |&event| {
            let count = match event.is_clock() {
                true => None,
                false => counts.next().or(self.count.last()),
            };
            (event, count.map_or(event.default_count(), |&it| it.into()))
        })
    }

    /// Sets one key. Letter case and surrounding space do not matter.
    pub fn set<'a>(&mut self, key: &'a str, value: &'a str) -> Result<(), Error<'a>> {
        self.change([Ok((key, value))])
    }

    /// Sets several keys, or none if one is wrong. Lists of events and counts add up, and a table
    /// lowers `stacks` from its default unless that is among the keys.
    pub fn change<'a>(
        &mut self,
        words: impl IntoIterator<Item = Result<(&'a str, &'a str), Error<'a>>>,
    ) -> Result<(), Error<'a>> {
        let (mut new, mut named) = (*self, Named::default());
        for word in words {
            let (key, value) = word.map(|(key, value)| (trim(key), trim(value)))?;
            new.assign(key, value, &mut named)
                .map_err(|expected| Error {
                    key,
                    value,
                    expected,
                })?;
        }
        if named.any_table {
            new.table = new.rate.saturating_mul(2).clamp(4096, 32_768);
        }
        if new.table != 0 && new.stacks == Stacks::Full {
            if named.stacks {
                return Err(Error::of_agreement(
                    "a table cannot count full stacks, which only the host can tell apart: \
                     choose stacks fp or none",
                ));
            }
            new.stacks = Stacks::None;
        }
        *self = new;
        Ok(())
    }

    /// Fails if a setting would have no effect, which is fine only until a session starts.
    pub fn check(&self) -> Result<(), Error<'static>> {
        let counters = self.event.iter().filter(|it| !it.is_clock()).count();
        if self.count.len() > counters {
            return Err(Error::of_agreement(
                "there are more counts than events to count: the timer goes by rate",
            ));
        }
        Ok(())
    }

    fn assign(&mut self, key: &str, value: &str, named: &mut Named) -> Result<(), Expected> {
        let mut room = [0; 16];
        let lowered = room.get_mut(..key.len()).ok_or(Expected::Key)?;
        lowered.copy_from_slice(key.as_bytes());
        lowered.make_ascii_lowercase();
        match &*lowered {
            b"rate" => self.rate = number(value, 1..=100_000)?,
            b"stacks" => {
                self.stacks = choose(value, &STACKS, "none, fp or full")?;
                named.stacks = true;
            }
            b"pid" => self.pid = number(value, 0..=4_194_304)?,
            b"cpus" => self.cpus = value.parse().map_err(|_| Expected::Cpus)?,
            b"mode" => self.mode = choose(value, &MODES, "all, user or kernel")?,
            b"buffer_kb" => self.buffer_kb = number(value, 0..=65_536)?,
            b"depth" => self.depth = number(value, 1..=MAX_DEPTH)?,
            b"stack_kb" => self.stack_kb = number(value, 1..=MAX_STACK_KB)?,
            b"budget" => self.budget = number(value, 1..=50)?,
            b"latency_ms" => self.latency_ms = number(value, 10..=10_000)?,
            b"repeat" => self.repeat = choose(value, &SWITCH, "0 or 1")?,
            b"table" => {
                named.any_table = value.eq_ignore_ascii_case("on");
                self.table = match named.any_table || value.eq_ignore_ascii_case("off") {
                    true => 0,
                    false => number(value, 0..=262_144)?,
                };
            }
            b"event" => {
                for item in items(value, "none") {
                    let event = item.parse().map_err(|()| Expected::Events)?;
                    if named.event.contains(&event) || !named.event.push(event) {
                        return Err(Expected::Events);
                    }
                }
                self.event = named.event;
            }
            b"count" => {
                for item in items(value, "auto") {
                    if !named.count.push(number(item, 1..=u32::MAX)?) {
                        return Err(Expected::Choice("at most one number for each event"));
                    }
                }
                self.count = named.count;
            }
            b"poll" => self.poll = choose(value, &SWITCH, "0 or 1")?,
            _ => return Err(Expected::Key),
        }
        Ok(())
    }
}

/// What the words of one change have said so far.
#[derive(Default)]
struct Named {
    stacks: bool,
    /// A table of the size that suits the rate.
    any_table: bool,
    event: PerEvent<Event>,
    count: PerEvent<u32>,
}

/// The items of a list with commas, which has none if it is the word `empty`.
fn items<'a>(value: &'a str, empty: &str) -> impl Iterator<Item = &'a str> {
    let is_empty = value.eq_ignore_ascii_case(empty);
    let items = (!is_empty).then(|| value.split(','));
    items.into_iter().flatten().map(str::trim)
}

/// Drops white space, and the byte-order mark that some editors put first.
fn trim(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn number(value: &str, range: RangeInclusive<u32>) -> Result<u32, Expected> {
    value
        .parse()
        .ok()
        .filter(|number| range.contains(number))
        .ok_or(Expected::Number(range))
}

fn choose<T: Copy>(value: &str, from: &[(&str, T)], hint: &'static str) -> Result<T, Expected> {
    let found = from
        .iter()
        .find(|(name, _)| value.eq_ignore_ascii_case(name));
    found
        .map(|&(_, choice)| choice)
        .ok_or(Expected::Choice(hint))
}
