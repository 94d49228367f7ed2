// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The books: what became of every tick that was due on a CPU.

use super::bytes::{Malformed, Reader, Writer};

/// Running totals since the session started. `due` equals the sum of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Books {
    /// Ticks in the timer's schedule. Never computed from the other totals.
    pub due: u64,
    /// Ticks that became samples.
    pub recorded: u64,
    /// Ticks that hit a process or mode that was not asked for.
    pub filtered: u64,
    /// Ticks that passed while the CPU could take no interrupt.
    pub missed: u64,
    /// Ticks left out to stay within the cost budget.
    pub throttled: u64,
    /// Ticks whose samples found no room.
    pub lost: u64,
}

impl Books {
    /// The totals' names, in the order of [`Books::totals`].
    pub const NAMES: [&'static str; 6] =
        ["due", "recorded", "filtered", "missed", "throttled", "lost"];

    /// The totals, in the order that they travel in.
    pub fn totals(&self) -> [u64; 6] {
        [
            self.due,
            self.recorded,
            self.filtered,
            self.missed,
            self.throttled,
            self.lost,
        ]
    }

    fn from_totals([due, recorded, filtered, missed, throttled, lost]: [u64; 6]) -> Self {
        Self {
            due,
            recorded,
            filtered,
            missed,
            throttled,
            lost,
        }
    }

    /// Whether every tick that was due is accounted for.
    pub fn balance(&self) -> bool {
        let [due, outcomes @ ..] = self.totals();
        outcomes.into_iter().try_fold(0, u64::checked_add) == Some(due)
    }

    /// Adds another CPU's totals.
    pub fn add(&mut self, other: &Self) {
        let mut totals = self.totals();
        for (total, more) in totals.iter_mut().zip(other.totals()) {
            *total = total.saturating_add(more);
        }
        *self = Self::from_totals(totals);
    }

    /// What has been added since the totals were `earlier`.
    #[inline]
    pub fn since(&self, earlier: &Self) -> Self {
        let mut totals = self.totals();
        for (total, before) in totals.iter_mut().zip(earlier.totals()) {
            *total = total.saturating_sub(before);
        }
        Self::from_totals(totals)
    }

    /// Books as lost some ticks that had been booked as recorded.
    pub fn lose(&mut self, count: u64) {
        self.recorded = self.recorded.saturating_sub(count);
        self.lost = self.lost.saturating_add(count);
    }

    /// Writes the totals as numbers.
    pub fn write(&self, out: &mut Writer<'_>) {
        for total in self.totals() {
            out.number(total);
        }
    }

    /// Reads what [`Books::write`] wrote.
    pub fn read(fields: &mut Reader<'_>) -> Result<Self, Malformed> {
        let mut totals = [0; 6];
        for total in &mut totals {
            *total = fields.number()?;
        }
        Ok(Self::from_totals(totals))
    }
}

/// One CPU's books of one event, in which each full count of the event is a tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventBooks {
    /// Its place among the session's events.
    pub event: u8,
    /// Whether its counter is read from the timer.
    pub is_polled: bool,
    /// The running totals.
    pub books: Books,
}

impl EventBooks {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        out.number(self.event.into());
        out.number(self.is_polled.into());
        self.books.write(out);
    }

    pub(super) fn read(fields: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            event: fields.small()?,
            is_polled: fields.number()? != 0,
            books: Books::read(fields)?,
        })
    }
}
