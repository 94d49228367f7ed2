// SPDX-License-Identifier: MIT OR Apache-2.0

//! `gmon.out`, which GNU gprof reads beside the one program or library that it describes.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::iter;

use rprof_analysis::Profile;
use rprof_analysis::calls::End;
use rprof_analysis::profile::Object;
use rprof_analysis::table::Id;
use rprof_wire::calls::TICK;

use crate::unit::Unit;
use crate::wording::counted;

const HISTOGRAM: u8 = 0;
const ARC: u8 = 1;
/// The bytes of code in a bin, which is as few as gprof allows.
const BIN: u64 = 2;
/// Keeps a damaged count from making a file without end.
const MOST_RECORDS: u64 = 1 << 24;

/// Why there is no `gmon.out`.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No such file was found, or none has time or calls.
    NoFile,
    /// The samples are not of CPU time at one rate.
    NoRate,
    /// The counts are beyond what any run makes.
    TooLarge,
}

/// The time and calls of one file, by link-time address.
pub struct Gmon {
    /// The file.
    pub object: Id<Object>,
    /// Ticks in a second.
    rate: u32,
    bins: BTreeMap<u64, u64>,
    arcs: BTreeMap<(u64, u64), u64>,
}

impl Gmon {
    /// The file with this name or path; or else the one with `main`, or failing that the busiest.
    ///
    /// Time is that of the counts if there are any. If not, the profile needs all addresses.
    pub fn of(profile: &Profile, name: Option<&str>) -> Result<Self, Refusal> {
        let (tick, times) = match profile.calls.runs.is_empty() {
            true => (Unit::of(profile).nanoseconds(), sampled_times(profile)),
            false => (Some(TICK), counted_times(profile)),
        };
        let object = choose(profile, &times, name).ok_or(Refusal::NoFile)?;
        let tick = tick.filter(|&tick| tick > 0).ok_or(Refusal::NoRate)?;
        let mut gmon = Self {
            object,
            rate: ((1_000_000_000 + tick / 2) / tick) as u32,
            bins: BTreeMap::new(),
            arcs: BTreeMap::new(),
        };
        let add = |sum: &mut u64, more| *sum = sum.saturating_add(more);
        for time in times.iter().filter(|time| time.object == object) {
            add(gmon.bins.entry(time.bin).or_default(), time.ticks);
        }
        for arc in &profile.calls.arcs {
            let address = |end| gmon.address(profile, end);
            if let Some(ends) = arc.caller.and_then(address).zip(address(arc.callee)) {
                add(gmon.arcs.entry(ends).or_default(), arc.calls);
            }
        }
        let records = (gmon.bins.values().map(|ticks| ticks >> 16))
            .chain(gmon.arcs.values().map(|calls| calls >> 32));
        match records.fold(0, u64::saturating_add) {
            ..MOST_RECORDS => Ok(gmon),
            _ => Err(Refusal::TooLarge),
        }
    }

    /// What the file leaves out, if anything beyond the first call of each thread.
    pub fn note(&self, profile: &Profile) -> Option<String> {
        let is_in = |end| self.address(profile, end).is_some();
        let left_out = profile.calls.arcs.iter().filter(|arc| match arc.caller {
            Some(caller) => !is_in(caller) || !is_in(arc.callee),
            None => !is_in(arc.callee),
        });
        let calls = left_out.fold(0, |sum: u64, arc| sum.saturating_add(arc.calls));
        let path = &profile.objects[self.object].path;
        match calls {
            _ if profile.calls.runs.is_empty() => Some(format!("only the time in {path}")),
            0 => None,
            _ => Some(format!(
                "only {path}, without {} to or from other files",
                counted(calls, "call")
            )),
        }
    }

    /// Writes it. gprof adds up records for the same place, so a large count takes several.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"gmon\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")?;
        // gprof refuses a file that lacks either kind of record.
        let first = self.bins.keys().next().copied().unwrap_or_default();
        let busy = self
            .bins
            .iter()
            .filter(|&(&bin, &ticks)| ticks > 0 || bin == first);
        for (&bin, &ticks) in busy {
            for piece in pieces(ticks, u16::MAX.into()) {
                out.write_all(&[HISTOGRAM])?;
                out.write_all([bin, bin + BIN].map(u64::to_le_bytes).as_flattened())?;
                out.write_all([1, self.rate].map(u32::to_le_bytes).as_flattened())?;
                out.write_all(b"seconds\0\0\0\0\0\0\0\0s")?;
                out.write_all(&(piece as u16).to_le_bytes())?;
            }
        }
        let nothing = self.arcs.is_empty().then_some((&(0, 0), &0));
        for (&(caller, callee), &calls) in self.arcs.iter().chain(nothing) {
            for piece in pieces(calls, u32::MAX.into()) {
                out.write_all(&[ARC])?;
                out.write_all([caller, callee].map(u64::to_le_bytes).as_flattened())?;
                out.write_all(&(piece as u32).to_le_bytes())?;
            }
        }
        Ok(())
    }

    fn address(&self, profile: &Profile, end: End) -> Option<u64> {
        let object = profile.functions[end.function].object;
        end.address.filter(|_| object == self.object)
    }
}

/// Some time in a file that was found.
struct Time {
    object: Id<Object>,
    bin: u64,
    ticks: u64,
}

fn counted_times(profile: &Profile) -> Vec<Time> {
    let times = profile.calls.arcs.iter().filter_map(|arc| {
        Some(Time {
            object: profile.functions[arc.callee.function].object,
            bin: bin(arc.callee.address?, 0)?,
            ticks: arc.own,
        })
    });
    times.collect()
}

fn sampled_times(profile: &Profile) -> Vec<Time> {
    let times = profile.samples.iter().filter_map(|&(sample, ticks)| {
        let frame = profile.stack(sample.stack).next()?;
        let instruction = &profile.instructions[frame.instruction?];
        instruction.file.as_ref()?;
        Some(Time {
            object: profile.functions[frame.function].object,
            bin: bin(instruction.start.unwrap_or_default(), instruction.address)?,
            ticks,
        })
    });
    times.collect()
}

/// The bin of `address`, or the first that is wholly in the function that begins at `start`.
fn bin(start: u64, address: u64) -> Option<u64> {
    let bin = (start.checked_next_multiple_of(BIN)?).max(address / BIN * BIN);
    bin.checked_add(BIN).map(|_| bin)
}

fn choose(profile: &Profile, times: &[Time], name: Option<&str>) -> Option<Id<Object>> {
    let mut ticks = BTreeMap::<_, u64>::new();
    for time in times {
        let sum = ticks.entry(time.object).or_default();
        *sum = sum.saturating_add(time.ticks);
    }
    let mains = profile.functions.iter().filter(|(_, it)| it.name == "main");
    let programs: Vec<_> = mains.map(|(_, function)| function.object).collect();
    let is_wanted = |object: &Object| name.is_none_or(|it| it == object.name || it == object.path);
    let wanted = ticks
        .into_iter()
        .filter(|&(id, _)| is_wanted(&profile.objects[id]));
    let best = wanted.max_by_key(|&(id, ticks)| (programs.contains(&id), ticks));
    best.map(|(id, _)| id)
}

/// At least one piece, none above `most`, that sum to `count`.
fn pieces(count: u64, most: u64) -> impl Iterator<Item = u64> {
    iter::repeat_n(most, (count / most) as usize).chain([count % most])
}
