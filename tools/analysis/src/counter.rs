// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sums up the readings of a named counter.

use rprof_wire::sample::Reading;

use crate::catalog::Catalog;

/// A counter that was read at least once.
#[derive(Clone, Debug)]
pub struct Counter {
    /// Its name, or `[counter N]` if its description is missing.
    pub name: String,
    /// How often it was read.
    pub readings: u64,
    /// Its lowest value.
    pub minimum: i64,
    /// Its highest value.
    pub maximum: i64,
    /// Its earliest reading.
    pub first: Reading,
    /// Its latest reading.
    pub last: Reading,
    /// Every reading, by rising time, if the timeline was asked for.
    pub series: Vec<Reading>,
    sum: i128,
}

impl Counter {
    pub(crate) fn new(reading: Reading, catalog: &Catalog) -> Self {
        let name = catalog.counters.get(&reading.counter).cloned();
        Self {
            name: name.unwrap_or_else(|| format!("[counter {}]", reading.counter)),
            readings: 1,
            minimum: reading.value,
            maximum: reading.value,
            first: reading,
            last: reading,
            series: Vec::new(),
            sum: reading.value.into(),
        }
    }

    /// Readings come from any CPU's stream, so in no order.
    pub(crate) fn add(&mut self, reading: Reading) {
        self.readings += 1;
        self.minimum = self.minimum.min(reading.value);
        self.maximum = self.maximum.max(reading.value);
        self.sum += i128::from(reading.value);
        if reading.time < self.first.time {
            self.first = reading;
        } else if reading.time >= self.last.time {
            self.last = reading;
        }
    }

    /// The mean of its readings.
    pub fn mean(&self) -> f64 {
        self.sum as f64 / self.readings as f64
    }

    /// Its change per second from the first reading to the last, if those are a tenth of a
    /// second apart or more.
    pub fn rate(&self) -> Option<f64> {
        let change = i128::from(self.last.value) - i128::from(self.first.value);
        let time = self.last.time - self.first.time;
        (time >= 100_000_000).then(|| change as f64 * 1e9 / time as f64)
    }
}
