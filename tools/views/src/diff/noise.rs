// SPDX-License-Identifier: MIT OR Apache-2.0

//! Puts two counts on one scale, and tells whether chance could explain their difference.
//!
//! The test is the likelihood ratio. Chance exceeds a ratio of `e^x` at most `2 e^-x` of the time
//! (Chernoff's bound), which unlike a normal approximation holds for a handful of samples too.
//!
//! A missed or throttled tick may or may not have fallen in the code that is compared. A change of
//! amount counts only if it is significant both without those ticks and with a proportional part.

use super::{Change, Verdict};

/// How often two recordings of one steady load may show any change at all.
const FALSE_ALARMS: f64 = 0.001;
/// Two runs also differ in ways that sampling does not show, so no count is taken as more exact.
const MIN_RELATIVE_VARIANCE: f64 = 0.25;

#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// The percent that one sample of each profile is.
    weights: [f64; 2],
    /// All samples of each, if shares are compared: then one count's rise is another's fall.
    wholes: Option<[u64; 2]>,
    /// The factor on the ratio of the second amount to the first, if unobserved ticks count.
    unobserved_factor: f64,
    /// The logarithm of the likelihood ratio that makes a change real.
    threshold: f64,
}

impl Scale {
    pub(super) fn of_shares(wholes: [u64; 2]) -> Self {
        Self::new(wholes.map(|whole| 100.0 / whole as f64), Some(wholes), 1.0)
    }

    /// For samples that stand for these `amounts`, of which the first profile has `base_count`.
    /// `observed_shares` are the parts of each profile's ticks that were neither missed nor throttled.
    pub(super) fn of_amounts(
        base_count: u64,
        amounts: [f64; 2],
        observed_shares: [f64; 2],
    ) -> Self {
        let base = base_count as f64 * amounts[0];
        let weights = amounts.map(|amount| 100.0 * amount / base);
        Self::new(weights, None, observed_shares[0] / observed_shares[1])
    }

    fn new(weights: [f64; 2], wholes: Option<[u64; 2]>, unobserved_factor: f64) -> Self {
        let scale = Self {
            weights,
            wholes,
            unobserved_factor,
            threshold: 0.0,
        };
        scale.among(1)
    }

    /// For judging this many figures at once, each of which has its chance of a false alarm.
    pub(super) fn among(self, figures: usize) -> Self {
        Self {
            threshold: (2.0 * figures.max(1) as f64 / FALSE_ALARMS).ln(),
            ..self
        }
    }

    /// For counts whose variance is `relative_variance` times that of a Poisson count.
    pub(super) fn with_relative_variance(self, relative_variance: f64) -> Self {
        Self {
            threshold: self.threshold * relative_variance.max(MIN_RELATIVE_VARIANCE),
            ..self
        }
    }

    /// A count of the first profile, in samples of the second.
    pub(super) fn convert(&self, samples: u64) -> u64 {
        (samples as f64 * self.weights[0] / self.weights[1]).round() as u64
    }

    pub(super) fn change(&self, samples: [u64; 2]) -> Change {
        let percent = self.to_percent(samples);
        let with_unobserved = Self {
            weights: [self.weights[0], self.weights[1] * self.unobserved_factor],
            ..*self
        };
        let verdict = Some(self.judge(samples)).filter(|&verdict| {
            verdict != Verdict::Noise && verdict == with_unobserved.judge(samples)
        });
        let bias = percent[1] * (self.unobserved_factor - 1.0).abs();
        Change {
            samples,
            percent,
            change: percent[1] - percent[0],
            uncertainty: self.margin(samples) + bias,
            verdict: verdict.unwrap_or(Verdict::Noise),
        }
    }

    fn to_percent(self, samples: [u64; 2]) -> [f64; 2] {
        [0, 1].map(|side| samples[side] as f64 * self.weights[side])
    }

    /// Returns the verdict by sampling noise alone.
    fn judge(&self, samples: [u64; 2]) -> Verdict {
        let rest = self
            .wholes
            .map(|all| [0, 1].map(|it| all[it] - samples[it]));
        let evidence = self.evidence(samples) + rest.map_or(0.0, |rest| self.evidence(rest));
        if evidence <= self.threshold {
            return Verdict::Noise;
        }
        let [before, after] = self.to_percent(samples);
        match (self.wholes, after > before) {
            (None, true) => Verdict::Slower,
            (None, false) => Verdict::Faster,
            (Some(_), true) => Verdict::Larger,
            (Some(_), false) => Verdict::Smaller,
        }
    }

    /// About how many points a figure of this size has to move to be more than noise.
    fn margin(&self, samples: [u64; 2]) -> f64 {
        let percent = self.expected(samples)[0] * self.weights[0];
        let rest = self.wholes.map_or(1.0, |_| 1.0 - percent / 100.0).max(0.0);
        let variance = percent * rest * (self.weights[0] + self.weights[1]);
        (2.0 * self.threshold * variance).sqrt()
    }

    /// How the samples would divide between the profiles if nothing had changed.
    fn expected(&self, samples: [u64; 2]) -> [f64; 2] {
        let [before, after] = self.weights;
        let sum = samples[0] as f64 + samples[1] as f64;
        [after, before].map(|other| sum * other / (before + after))
    }

    fn evidence(&self, samples: [u64; 2]) -> f64 {
        let cells = samples.into_iter().zip(self.expected(samples));
        let cells = cells.filter(|&(seen, _)| seen > 0);
        cells
            .map(|(seen, expected)| seen as f64 * (seen as f64 / expected).ln())
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `samples` drawn from functions whose shares fall away steeply, as real ones do.
    fn draw(random: &mut fastrand::Rng, samples: u64) -> [u64; 200] {
        let mut counts = [0; 200];
        for _ in 0..samples {
            counts[201f64.powf(random.f64()) as usize - 1] += 1;
        }
        counts
    }

    #[test]
    fn chance_raises_no_alarm_however_unequal_the_recordings() {
        let mut random = fastrand::Rng::with_seed(1);
        for wholes in [[30, 30], [50, 20_000], [20_000, 50], [5000, 5000]].repeat(25) {
            let [before, after] = wholes.map(|whole| draw(&mut random, whole));
            let amounts = [wholes[1] as f64, wholes[0] as f64];
            for scale in [
                Scale::of_shares(wholes),
                Scale::of_amounts(wholes[0], amounts, [1.0; 2]),
            ] {
                for (&before, &after) in before.iter().zip(&after) {
                    let change = scale.among(200).change([before, after]);
                    assert_eq!(change.verdict, Verdict::Noise, "{change:?} of {wholes:?}");
                }
            }
        }
    }

    #[test]
    fn the_margin_is_where_noise_ends() {
        let wholes = [10_000; 2];
        use Verdict::*;
        for (scale, decrease, increase) in [
            (Scale::of_shares(wholes), Smaller, Larger),
            (
                Scale::of_amounts(10_000, [1.0; 2], [1.0; 2]),
                Faster,
                Slower,
            ),
        ] {
            let scale = scale.among(100);
            let margin = 100.0 * scale.margin([3000; 2]);
            let verdict = |times: f64| {
                scale
                    .change([3000, (3000.0 + times * margin) as u64])
                    .verdict
            };
            let verdicts = [-1.1, -0.9, 0.9, 1.1].map(verdict);
            assert_eq!(verdicts, [decrease, Noise, Noise, increase]);
        }
    }
}
