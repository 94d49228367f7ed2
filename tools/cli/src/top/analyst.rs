// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a profile of each interval of each session, and a recording of the session.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rprof_analysis::{Input, live::Live, memory};
use rprof_record::Camera;
use rprof_symbols::{Library, Process, Sources};

use super::feed::{Control, News};
use super::{Event, history};
use crate::routes::files::{self, Files};

/// The time between snapshots of memory while they are on the screen.
const MAPS: Duration = Duration::from_secs(2);
/// JIT maps are fetched again after this many times as long as it last took.
const JIT_PATIENCE: u32 = 100;
/// A board that keeps failing in new ways must not fill the host's memory.
const MAX_WARNINGS: usize = 100;

pub(super) struct Analyst {
    pub(super) sources: Sources,
    pub(super) interval: Duration,
    /// The time between the board's deliveries.
    pub(super) latency: Duration,
    /// The time between snapshots of memory that are taken whatever is on the screen.
    pub(super) maps: Option<Duration>,
    pub(super) control: Arc<Control>,
    pub(super) events: SyncSender<Event>,
}

struct Session {
    live: Live,
    /// The session's own, since a file with no build ID may be another in the next.
    library: Library,
    files: Option<Arc<dyn Files>>,
    camera: Camera,
    recording: File,
    size: u64,
    /// The packets of the interval, and when that began.
    packets: Vec<u8>,
    began: Instant,
    last_snapshot: Option<Instant>,
    /// The processes whose JIT maps have been fetched, and when it is time to do so again.
    jit_maps: BTreeSet<Process>,
    next_jit_maps: Instant,
}

impl Session {
    fn keep(&mut self, packets: &[u8]) -> Result<()> {
        self.size += packets.len() as u64;
        (self.recording.write_all(packets)).context("cannot keep the samples in TMPDIR")
    }
}

impl Analyst {
    pub(super) fn run(self, news: Receiver<News>) {
        let mut current = None;
        let outcome = self.follow(&news, &mut current);
        // A failure costs none of the samples so far.
        if let Some(session) = current {
            self.tell(Event::Ended(session.recording));
        }
        self.tell(outcome.map_or_else(Event::Failed, |()| Event::Finished));
    }

    fn tell(&self, event: Event) {
        // The main thread stops listening only when the program ends.
        self.events.send(event).ok();
    }

    fn follow(&self, news: &Receiver<News>, current: &mut Option<Session>) -> Result<()> {
        let mut warned = BTreeSet::new();
        for news in news {
            match (news, &mut *current) {
                (News::Began(files, camera), _) => *current = Some(self.begin(files, camera)?),
                (News::Packets(packets), Some(session)) => {
                    let had_room = session.size < history::GENERATION;
                    session.keep(&packets)?;
                    session.packets.extend(packets);
                    if session.began.elapsed() + self.latency / 2 >= self.interval {
                        self.close_interval(session, &mut warned)?;
                    }
                    self.take_snapshot(session)?;
                    // Only once, since the feed may be a session ahead.
                    if had_room && session.size >= history::GENERATION {
                        self.control.restart();
                    }
                }
                (News::Trouble(reason), _) => {
                    self.tell(Event::Waiting(format!("{reason}; trying again")));
                }
                (News::Ended | News::Packets(_), _) => {
                    let session = current.as_mut().expect("a session has begun");
                    self.close_interval(session, &mut warned)?;
                    session.keep(&session.library.pack())?;
                    self.tell(Event::Ended(current.take().expect("it is there").recording));
                }
            }
        }
        Ok(())
    }

    fn begin(&self, files: Option<Arc<dyn Files>>, camera: Camera) -> Result<Session> {
        self.tell(Event::Began);
        Ok(Session {
            live: Live::default(),
            library: Library::for_packing(self.sources.clone()),
            files,
            camera,
            recording: tempfile::tempfile().context("cannot make a file in TMPDIR")?,
            size: 0,
            packets: Vec::new(),
            began: Instant::now(),
            last_snapshot: None,
            jit_maps: BTreeSet::new(),
            next_jit_maps: Instant::now(),
        })
    }

    fn close_interval(&self, session: &mut Session, warned: &mut BTreeSet<String>) -> Result<()> {
        if session.packets.is_empty() {
            return Ok(());
        }
        session.began = Instant::now();
        let (library, mut failures) = (&session.library, Vec::new());
        let profile = (session.live).interval(&session.packets, library, |mut needs| {
            let start = Instant::now();
            let is_due = start >= session.next_jit_maps;
            (needs.jit_maps).retain(|&process| session.jit_maps.insert(process) || is_due);
            if let Some(source) = &session.files {
                let announce = |text: &str| self.tell(Event::Waiting(text.into()));
                failures = files::fetch(&**source, &needs, library, announce);
            }
            if is_due && needs.files.is_empty() && !needs.jit_maps.is_empty() {
                session.next_jit_maps = start + JIT_PATIENCE * start.elapsed();
            }
        })?;
        session.packets.clear();

        for warning in failures.iter().chain(&profile.warnings) {
            if warned.len() < MAX_WARNINGS && warned.insert(warning.clone()) {
                self.tell(Event::Warning(warning.clone()));
            }
        }
        self.tell(Event::Interval(profile.into()));
        Ok(())
    }

    /// Takes one if it is due.
    fn take_snapshot(&self, session: &mut Session) -> Result<()> {
        let is_shown = self.control.wants_maps.load(Ordering::Relaxed);
        let is_due = |period| (session.last_snapshot).is_none_or(|last| last.elapsed() >= period);
        if !self.maps.or(is_shown.then_some(MAPS)).is_some_and(is_due) {
            return Ok(());
        }
        let snapshot = match (session.camera)() {
            Ok(packets) => {
                session.keep(&packets)?;
                let history = memory::read(&Input::from_bytes(&packets));
                history.map(Box::new).map_err(|error| error.to_string())
            }
            Err(error) => Err(error.to_string()),
        };
        session.last_snapshot = Some(Instant::now());
        self.tell(Event::Snapshot(snapshot));
        Ok(())
    }
}
