// SPDX-License-Identifier: MIT OR Apache-2.0

//! Chooses what to compare, and converts each profile's samples to it.

use rprof_analysis::Profile;
use serde::Serialize;

use super::SIDES;
use super::noise::Scale;
use crate::summary::Summary;
use crate::unit::Unit;

/// What is compared. All but [`Basis::Shares`] are amounts of CPU time, or of an event, as
/// percentages of the first recording's busy amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Shares of each recording's samples, whatever its length and rate.
    Shares,
    /// The amount in each recording.
    Absolute,
    /// The mean amount in a run, for recordings that hold different numbers of runs.
    PerRun,
    /// The amount in a second of each recording.
    PerSecond,
}

impl Basis {
    /// Returns the basis that tells whether the second profile is slower, and a warning if the
    /// profiles limit that choice.
    pub fn choose(profiles: [&Profile; 2]) -> (Self, Option<String>) {
        let mut units = SIDES.into_iter().zip(profiles.map(Unit::of));
        if let Some((side, unit)) = units.find(|(_, unit)| unit.amount.is_none()) {
            let warning = format!("comparing only shares, since the `{side}` {unit}");
            return (Self::Shares, Some(warning));
        }
        let is_complete = |profile: &Profile| profile.sessions.iter().all(|it| it.is_complete_run);
        let [before_count, after_count] = profiles.map(|profile| profile.sessions.len());
        match profiles.map(is_complete) {
            [true, true] if before_count == after_count => (Self::Absolute, None),
            [true, true] => (Self::PerRun, None),
            [false, false] => (Self::PerSecond, None),
            [_, is_after_complete] => {
                let side = SIDES[usize::from(is_after_complete)];
                let warning = format!(
                    "comparing per second, since only `{side}` is of a command from its start to \
                     its exit; pass --absolute if both did the same work"
                );
                (Self::PerSecond, Some(warning))
            }
        }
    }

    /// Returns what one sample of each profile amounts to, in the profiles' [`Unit`], for each run
    /// or second if the basis is so. A sample also stands for its part of the lost ones.
    pub(super) fn weigh_samples(self, profiles: [&Profile; 2]) -> Result<[f64; 2], String> {
        let weigh = |side: usize| {
            let (profile, name) = (profiles[side], SIDES[side]);
            let unit = Unit::of(profile);
            let amount = unit.amount.ok_or_else(|| {
                format!("comparing amounts needs one rate, but the `{name}` {unit}: pass --shares")
            })?;
            let divisor = match self {
                Self::PerSecond => profile.get_selected_duration() as f64 / 1e9,
                Self::PerRun => profile.sessions.len() as f64,
                Self::Absolute | Self::Shares => 1.0,
            };
            if divisor == 0.0 {
                return Err(format!(
                    "the `{name}` recording has a duration of 0: pass --absolute or --shares"
                ));
            }
            let books = profile.books();
            let excluded: f64 = profile.accounts().map(|it| it.excluded as f64).sum();
            let loss_factor = 1.0 + books.lost as f64 / (books.recorded as f64 + excluded);
            Ok(amount as f64 * loss_factor / divisor)
        };
        Ok([weigh(0)?, weigh(1)?])
    }
}

/// Returns the scale of samples that have these `weights`, or of shares if there are none.
pub(super) fn make_scale(summaries: &[Summary; 2], weights: Option<[f64; 2]>) -> Scale {
    let Some(weights) = weights else {
        return Scale::of_shares(summaries.each_ref().map(|it| it.books.recorded));
    };
    let observed_shares = summaries.each_ref().map(|Summary { books, .. }| {
        let observed = books.recorded as f64 + books.filtered as f64 + books.lost as f64;
        observed / (observed + books.missed as f64 + books.throttled as f64)
    });
    Scale::of_amounts(summaries[0].busy().max(1), weights, observed_shares)
}
