// SPDX-License-Identifier: MIT OR Apache-2.0

//! What one count of a profile stands for.

use std::fmt;
use std::time::Duration;

use rprof_analysis::Profile;

use crate::wording::number;

const NANOSECONDS: &str = "nanoseconds";

/// The thing that a profile's samples measure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// Its name, as one word: `cpu` for CPU time.
    pub name: String,
    /// What it is measured in, in pprof's words: `nanoseconds` or `count`.
    pub unit: &'static str,
    /// How much of it one sample is, if that is known and the same for all.
    pub amount: Option<u64>,
}

impl Unit {
    /// The unit of `profile`. All exports, and comparisons, ask here.
    pub fn of(profile: &Profile) -> Self {
        if let Some(shown) = profile.counted_event() {
            return Self {
                name: shown.event.to_string(),
                unit: "count",
                amount: Some(shown.count),
            };
        }
        let mut rates = Vec::new();
        for session in &profile.sessions {
            let configs = session.settings.iter().map(|it| it.config);
            rates.extend(configs.map(|config| config.map(|it| u64::from(it.rate))));
            rates.extend(session.settings.is_empty().then_some(None));
        }
        rates.dedup();
        Self {
            name: "cpu".into(),
            unit: NANOSECONDS,
            amount: match rates[..] {
                [Some(rate)] => Some((1_000_000_000 + rate / 2) / rate),
                _ => None,
            },
        }
    }

    /// The CPU time of one sample, if that is what samples measure and it is known.
    pub fn nanoseconds(&self) -> Option<u64> {
        self.amount.filter(|_| self.unit == NANOSECONDS)
    }

    /// What this many samples come to, for people: `1.500s of CPU time`.
    pub fn spell(&self, samples: u64) -> Option<String> {
        let amount = self.amount?.saturating_mul(samples);
        Some(match self.nanoseconds() {
            Some(_) => format!("{:.3?} of CPU time", Duration::from_nanos(amount)),
            None => format!("{} {}", number(amount), self.name),
        })
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.spell(1) {
            Some(amount) => write!(f, "each sample is {amount}"),
            None => f.write_str("samples were taken at several rates, or at an unknown one"),
        }
    }
}
