// SPDX-License-Identifier: MIT OR Apache-2.0

//! What has been seen: the last seconds, and within a bound all the time since the last reset.

use std::collections::VecDeque;
use std::fs::File;
use std::mem;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use rprof_analysis::{Profile, live};
use rprof_record::Output;

/// Samples are forgotten a generation at a time. One ends at this many bytes of recording, or at
/// this many sessions, each of which keeps a file open.
pub(super) const GENERATION: u64 = 64 << 20;
const SESSIONS: usize = 100;
/// With updates a second apart, this makes five of them.
const RECENT: Duration = Duration::from_millis(4600);

#[derive(Default)]
pub(super) struct History {
    recent: VecDeque<Profile>,
    /// The sum of both generations, and that of the newer.
    all: Profile,
    newer: Profile,
    /// The recordings of the sessions that have ended, and how many of them are the older's.
    recordings: Vec<File>,
    older: usize,
    newer_size: u64,
}

impl History {
    pub(super) fn add(&mut self, interval: Profile) {
        live::add(&mut self.all, &interval);
        if self.older > 0 {
            live::add(&mut self.newer, &interval);
        }
        self.recent.push_back(interval);
        let sessions = |recent: &VecDeque<Profile>| {
            let sessions = recent.iter().skip(1).flat_map(|it| &it.sessions);
            Duration::from_nanos(sessions.map(|session| session.duration).sum())
        };
        while sessions(&self.recent) >= RECENT {
            self.recent.pop_front();
        }
    }

    /// Takes the recording of the intervals since the last one.
    pub(super) fn end_session(&mut self, recording: File) {
        self.newer_size += recording.metadata().map_or(0, |file| file.len());
        self.recordings.push(recording);
        if self.newer_size >= GENERATION || self.recordings.len() - self.older >= SESSIONS {
            if self.older > 0 {
                self.all = mem::take(&mut self.newer);
            }
            self.recordings.drain(..self.older);
            (self.older, self.newer_size) = (self.recordings.len(), 0);
        }
    }

    pub(super) fn all(&self) -> &Profile {
        &self.all
    }

    pub(super) fn recent(&self) -> Profile {
        let mut sum = Profile::default();
        self.recent.iter().for_each(|it| live::add(&mut sum, it));
        sum
    }

    /// Writes the sessions that have ended to a new file in the working directory.
    pub(super) fn save(&self) -> Result<PathBuf> {
        ensure!(!self.all.sessions.is_empty(), "there are no samples yet");
        let names = (1..).map(|number: u32| match number {
            1 => PathBuf::from("top.rprof"),
            _ => format!("top-{number}.rprof").into(),
        });
        let mut unused = names.filter(|path| path.symlink_metadata().is_err());
        let mut output = Output::create(&unused.next().expect("there are endless names"))?;
        for recording in &self.recordings {
            super::append(recording, &mut output)?;
        }
        output.commit()?;
        Ok(output.path().into())
    }
}

#[cfg(test)]
mod tests {
    use rprof_analysis::books::Session;

    use super::*;

    #[test]
    fn what_is_shown_and_what_can_be_saved_are_forgotten_together() {
        let mut history = History::default();
        for id in 0..7 {
            let session = Session {
                id,
                duration: 1_000_000_000,
                ..Session::default()
            };
            history.add(Profile {
                sessions: vec![session],
                ..Profile::default()
            });
            let recording = tempfile::tempfile().unwrap();
            recording.set_len(GENERATION / 2 + u64::from(id)).unwrap();
            history.end_session(recording);
        }
        let ids = |profile: &Profile| Vec::from_iter(profile.sessions.iter().map(|it| it.id));
        let saved = history.recordings.iter();
        let saved = saved.map(|file| file.metadata().unwrap().len() - GENERATION / 2);
        assert_eq!(ids(history.all()), [4, 5, 6]);
        assert_eq!(Vec::from_iter(saved), [4, 5, 6]);
        assert_eq!(ids(&history.recent()), [2, 3, 4, 5, 6]);
    }
}
