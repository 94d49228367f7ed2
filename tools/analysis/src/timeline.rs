// SPDX-License-Identifier: MIT OR Apache-2.0

//! When each sample was taken: the one part of a profile that grows with the recording.

/// The samples of one CPU in one session, in the order that they were taken.
#[derive(Clone, Debug, Default)]
pub struct Lane {
    /// An index of [`Profile::sessions`](crate::Profile::sessions).
    pub session: usize,
    /// The CPU's number.
    pub cpu: u16,
    /// Nanoseconds since the start of the session.
    pub times: Vec<u64>,
    /// For each of `times`, an index of [`Profile::samples`](crate::Profile::samples).
    pub samples: Vec<u32>,
    /// For each of `times`, how many samples it stands for. Empty if that is always one.
    pub weights: Vec<u64>,
    /// In a recording made with `--table`, the end time of each table, regardless of the filter.
    /// Every sample has the end time of its table.
    pub table_times: Vec<u64>,
}

impl Lane {
    /// Each entry's time, its index in [`Profile::samples`](crate::Profile::samples) and its weight.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u64, usize, u64)> + '_ {
        let entries = self.times.iter().zip(&self.samples).enumerate();
        entries.map(|(index, (&time, &sample))| {
            let weight = self.weights.get(index).copied().unwrap_or(1);
            (time, sample as usize, weight)
        })
    }

    pub(crate) fn push(&mut self, time: u64, sample: usize, weight: u64) {
        if weight != 1 || !self.weights.is_empty() {
            self.weights.resize(self.times.len(), 1);
            self.weights.push(weight);
        }
        self.times.push(time);
        self.samples.push(sample as u32);
    }
}
