// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the address ranges that cover an address, where ranges may nest or overlap.

use std::cmp::Reverse;
use std::iter::successors;
use std::ops::Range;

pub(crate) struct Interval<T> {
    pub range: Range<u64>,
    pub value: T,
    /// The nearest earlier interval that had not ended where this one starts.
    outer: Option<u32>,
}

pub(crate) struct Intervals<T>(Vec<Interval<T>>);

impl<T> Intervals<T> {
    /// All that cover `address`, innermost first; of equal ranges, the last given first.
    pub(crate) fn covering(&self, address: u64) -> impl Iterator<Item = &Interval<T>> {
        let after = self.0.partition_point(|each| each.range.start <= address);
        successors(self.0[..after].last(), |inner| {
            self.0.get(inner.outer? as usize)
        })
        .filter(move |each| address < each.range.end)
    }

    /// Where the first interval beyond `address` starts.
    pub(crate) fn start_after(&self, address: u64) -> Option<u64> {
        let after = self.0.partition_point(|each| each.range.start <= address);
        Some(self.0.get(after)?.range.start)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Interval<T>> {
        self.0.iter()
    }

    pub(crate) fn innermost(&self, address: u64) -> Option<&Interval<T>> {
        self.covering(address).next()
    }
}

impl<T> Default for Intervals<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> FromIterator<(Range<u64>, T)> for Intervals<T> {
    fn from_iter<I: IntoIterator<Item = (Range<u64>, T)>>(items: I) -> Self {
        let unlinked = |(range, value)| Interval {
            range,
            value,
            outer: None,
        };
        let mut all: Vec<_> = items.into_iter().map(unlinked).collect();
        all.sort_by_key(|each| (each.range.start, Reverse(each.range.end)));
        for index in 1..all.len() {
            let mut earlier =
                successors(u32::try_from(index - 1).ok(), |&at| all[at as usize].outer);
            let start = all[index].range.start;
            all[index].outer = earlier.find(|&at| all[at as usize].range.end > start);
        }
        Self(all)
    }
}

/// The `length` addresses from `start`.
pub(crate) fn span(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_linear_search_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let ranges: Vec<_> = (0..random.usize(..20))
                .map(|_| span(random.u64(..60), random.u64(..25)))
                .collect();
            let intervals: Intervals<usize> = ranges.iter().cloned().zip(0..).collect();
            for address in 0..90 {
                let mut expected: Vec<_> = (0..ranges.len())
                    .filter(|&index| ranges[index].contains(&address))
                    .collect();
                expected
                    .sort_by_key(|&at| (Reverse(ranges[at].start), ranges[at].end, Reverse(at)));
                let found: Vec<_> = intervals.covering(address).map(|each| each.value).collect();
                assert_eq!(found, expected);
            }
        }
    }
}
