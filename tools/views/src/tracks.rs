// SPDX-License-Identifier: MIT OR Apache-2.0

//! A profile's samples, thread by thread, in the order that they were taken.

use std::cmp::Reverse;

use foldhash::HashMap;
use rprof_analysis::Profile;
use rprof_analysis::profile::Thread;
use rprof_analysis::timeline::Lane;
use rprof_wire::sample::Mode;

use crate::export::visible;

/// The samples of one thread. Idle time and softirqs have a track for each CPU.
pub(crate) struct Track<'a> {
    pub(crate) thread: &'a Thread,
    pub(crate) name: String,
    pub(crate) is_idle: bool,
    /// The sum of its ticks' counts.
    pub(crate) samples: u64,
    pub(crate) ticks: Vec<Tick>,
}

/// Equal samples at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Tick {
    /// Nanoseconds on the line that [`starts`] lays sessions along.
    pub(crate) time: u64,
    /// An index of [`Profile::samples`].
    pub(crate) sample: usize,
    pub(crate) count: u64,
}

/// When each session starts, and then when the last ends. They follow one another with no gap,
/// as boards' clocks are often unset.
pub(crate) fn starts(profile: &Profile) -> Vec<u64> {
    let mut end = 0u64;
    let ends = profile.sessions.iter().map(|session| {
        end = end.saturating_add(session.duration);
        end
    });
    [0].into_iter().chain(ends).collect()
}

/// The tracks, busiest first and idle ones last. A sample that is in none of the `lanes` has no
/// time of its own, and comes at the end.
pub(crate) fn tracks<'a>(profile: &'a Profile, lanes: &[Lane]) -> Vec<Track<'a>> {
    let (mut tracks, mut places) = (Vec::new(), HashMap::default());
    let mut samples = Vec::with_capacity(profile.samples.len());
    for &(sample, count) in &profile.samples {
        let thread = &profile.threads[sample.thread];
        let cpu = (thread.tid == 0).then_some(sample.cpu);
        let place = *places.entry((sample.thread, cpu)).or_insert_with(|| {
            let name = visible(&thread.name);
            tracks.push(Track {
                thread,
                name: cpu.map_or(name.into(), |cpu| format!("{name} CPU {cpu}")),
                is_idle: sample.mode == Mode::Idle,
                samples: 0,
                ticks: Vec::new(),
            });
            tracks.len() - 1
        });
        tracks[place].samples += count;
        samples.push((place, count));
    }

    let starts = starts(profile);
    for lane in lanes {
        for (time, sample, count) in lane.iter() {
            let (place, left) = &mut samples[sample];
            *left -= count;
            tracks[*place].ticks.push(Tick {
                time: starts[lane.session].saturating_add(time),
                sample,
                count,
            });
        }
    }
    let time = starts[profile.sessions.len()];
    for (sample, &(place, count)) in samples.iter().enumerate() {
        tracks[place].ticks.extend((count > 0).then_some(Tick {
            time,
            sample,
            count,
        }));
    }
    for track in &mut tracks {
        track.ticks.sort_by_key(|tick| tick.time);
    }
    tracks.sort_by_key(|track| (track.is_idle, Reverse(track.samples)));
    tracks
}
