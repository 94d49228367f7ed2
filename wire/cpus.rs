// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A choice of CPUs, written as the kernel writes one: `0,2-3`.

use core::{fmt, str::FromStr};

/// One more than the highest CPU that a list can name.
pub const MAX_LISTED: u32 = 1024;

/// The CPUs to sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpus {
    /// A bit for each CPU that is listed. With none, all are meant.
    listed: [u64; MAX_LISTED as usize / 64],
}

/// Text that is not a list of CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadList;

impl Cpus {
    /// Every CPU, however many there are.
    pub const ALL: Self = Self {
        listed: [0; MAX_LISTED as usize / 64],
    };

    /// Whether `cpu` is to be sampled.
    pub fn contains(&self, cpu: u32) -> bool {
        *self == Self::ALL || self.lists(cpu)
    }

    /// The CPUs that were named, in order; none for [`Cpus::ALL`].
    pub fn listed(&self) -> impl Iterator<Item = u32> + '_ {
        (0..MAX_LISTED).filter(|&cpu| self.lists(cpu))
    }

    /// Lists `cpu`, unless its number is too high. Returns whether it did.
    pub fn insert(&mut self, cpu: u32) -> bool {
        let word = self.listed.get_mut(cpu as usize / 64);
        word.map(|word| *word |= 1 << (cpu % 64)).is_some()
    }

    fn lists(&self, cpu: u32) -> bool {
        self.listed
            .get(cpu as usize / 64)
            .is_some_and(|word| (word >> (cpu % 64)) & 1 != 0)
    }
}

impl FromStr for Cpus {
    type Err = BadList;

    fn from_str(text: &str) -> Result<Self, BadList> {
        let mut cpus = Self::ALL;
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(cpus);
        }
        let number = |text: &str| text.trim().parse::<u32>().map_err(|_| BadList);
        for range in text.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (number(first)?, number(last)?);
            if first > last || !(first..=last).all(|cpu| cpus.insert(cpu)) {
                return Err(BadList);
            }
        }
        Ok(cpus)
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::ALL {
            return f.write_str("all");
        }
        let mut separator = "";
        for cpu in self.listed() {
            if !self.lists(cpu.wrapping_sub(1)) {
                write!(f, "{separator}{cpu}")?;
                separator = ",";
            } else if !self.lists(cpu.wrapping_add(1)) {
                write!(f, "-{cpu}")?;
            }
        }
        Ok(())
    }
}
