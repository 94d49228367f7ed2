// SPDX-License-Identifier: MIT OR Apache-2.0

//! The counters' recent values, as sparklines.

use std::collections::VecDeque;

use num_format::{Locale, ToFormattedString};
use rprof_analysis::Profile;
use unicode_width::UnicodeWidthStr;

use super::line::{ACCENT, BOLD, DIM, Line, PLAIN};
use crate::memory::bytes;

/// The most values that are kept of a counter.
const LENGTH: usize = 240;
const VALUE_WIDTH: usize = 13;
const RANGE_WIDTH: usize = 24;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Each counter's last value in each interval, which is `None` if it was not read.
#[derive(Default)]
pub struct Trends(Vec<(String, VecDeque<Option<i64>>)>);

impl Trends {
    /// Adds an interval.
    pub fn add(&mut self, interval: &Profile) {
        let counters = || interval.sessions.iter().flat_map(|it| &it.counters);
        // An interval can be shorter than the time between readings.
        if counters().next().is_none() {
            return;
        }
        for (_, values) in &mut self.0 {
            values.truncate(LENGTH - 1);
            values.push_front(None);
        }
        for counter in counters() {
            let value = Some(counter.last.value);
            match self.0.iter_mut().find(|(name, _)| *name == counter.name) {
                Some((_, values)) => values[0] = value,
                None => self.0.push((counter.name.clone(), [value].into())),
            }
        }
        (self.0).retain(|(_, values)| values.iter().any(Option::is_some));
    }

    /// A line for each counter: its name, its value, its course, and the scale of that.
    pub(super) fn lines(&self, width: usize) -> Vec<Line> {
        let names = self.0.iter().map(|(name, _)| name.width());
        let name_width = names.max().unwrap_or(0).min(width * 2 / 5);
        let room = width.saturating_sub(name_width + VALUE_WIDTH + 3);
        let has_range = room >= RANGE_WIDTH + 12;
        let room = room - if has_range { RANGE_WIDTH } else { 0 };

        let line = |(name, values): &(String, VecDeque<Option<i64>>)| {
            let show = |value: i64| match u128::try_from(value) {
                Ok(value) if name.ends_with("_bytes") => bytes(value),
                _ => value.to_formatted_string(&Locale::en),
            };
            let latest = values.iter().flatten().next().copied().unwrap_or(0);
            let shown = || values.iter().take(room);
            let low = shown().flatten().copied().min().unwrap_or(latest);
            let high = shown().flatten().copied().max().unwrap_or(latest);
            let bar = |value: i64| {
                let height = value.abs_diff(low) as f64 / high.abs_diff(low).max(1) as f64;
                BARS[(height * (BARS.len() - 1) as f64).round() as usize]
            };
            let bars: String = shown().rev().map(|it| it.map_or(' ', bar)).collect();
            let range = match low == high {
                _ if !has_range => String::new(),
                true => "  steady".into(),
                false => format!("  varies by {}", show(high.saturating_sub(low))),
            };
            Line::new(PLAIN, " ")
                .then(Line::new(PLAIN, name).fitted(name_width))
                .with(BOLD, format!("{:>VALUE_WIDTH$}  ", show(latest)))
                .with(ACCENT, bars)
                .with(DIM, range)
        };
        self.0.iter().map(line).collect()
    }
}
