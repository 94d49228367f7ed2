// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps one board sampled, in one session after another, whatever befalls the board or the link.
//!
//! Each session has a connection of its own. So the next can start at once, while the last one's
//! connection still serves the files that its samples need.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use rprof_link::client::{Answer, Client, Error, Stopper};
use rprof_wire::config::Config;

use super::backoff::Backoff;
use super::boards::Board;
use crate::reading::warn;

/// A session that grows this long in bytes is ended early.
const MAX_SESSION: usize = 4 << 20;
/// No board has this much more to send once it has been told to stop.
const MAX_TAIL: usize = 64 << 20;
/// How often a board that someone else is sampling is asked again.
const BUSY_PAUSE: Duration = Duration::from_secs(1);

/// A session that has ended.
pub(super) struct Session<'a> {
    pub(super) board: &'a Board,
    /// By this machine's clock: a board's may never have been set.
    pub(super) start: SystemTime,
    pub(super) packets: Vec<u8>,
    pub(super) client: Client,
    /// Disconnects when the session is dropped, which tells its sampler that it was processed.
    _completion_guard: Sender<()>,
}

pub(super) struct Sampler<'a> {
    board: &'a Board,
    config: &'a Config,
    finished: SyncSender<Session<'a>>,
    /// Whoever sets this unparks the thread.
    stopping: &'a AtomicBool,
    /// Empty until they have been looked up, and again after a failure.
    addresses: Vec<SocketAddr>,
    /// The connection for the next session.
    next: Option<Client>,
    /// The last session, until the next has started.
    last: Option<(Session<'a>, Receiver<()>)>,
    /// Disconnects when the session that was last given to a worker has been processed.
    previous_completion: Option<Receiver<()>>,
    /// What was last said to be in the way.
    trouble: Option<String>,
}

impl<'a> Sampler<'a> {
    pub(super) fn new(
        board: &'a Board,
        config: &'a Config,
        finished: SyncSender<Session<'a>>,
        stopping: &'a AtomicBool,
    ) -> Self {
        Self {
            board,
            config,
            finished,
            stopping,
            addresses: Vec::new(),
            next: None,
            last: None,
            previous_completion: None,
            trouble: None,
        }
    }

    /// Samples until the collector stops: after `delay`, for `first`, then for `interval` at a time.
    pub(super) fn run(mut self, delay: Duration, first: Duration, interval: Duration) {
        self.sleep_until(Instant::now() + delay, &AtomicBool::new(false));
        let (mut length, mut backoff) = (first, Backoff::new());
        while !self.is_stopping() {
            let Err(error) = self.session(length) else {
                (length, backoff) = (interval, Backoff::new());
                continue;
            };
            let is_busy = matches!(error.downcast_ref(), Some(Error::Busy(_)));
            self.complain(error.to_string(), is_busy);
            self.hand_over();
            let mut wait = BUSY_PAUSE;
            if !is_busy {
                (self.next, self.addresses) = (None, Vec::new());
                wait = backoff.pause();
            }
            self.sleep_until(Instant::now() + wait, &AtomicBool::new(false));
        }
        self.hand_over();
    }

    fn session(&mut self, length: Duration) -> Result<()> {
        let client = self.next.take().map_or_else(|| self.connect(), Ok)?;
        let (mut answer, stopper) = match client.record_in_background(self.config) {
            Ok(started) => started,
            Err(error) => {
                self.next = Some(client);
                return Err(error.into());
            }
        };
        let (start, end) = (SystemTime::now(), Instant::now() + length);
        if self.trouble.take().is_some() {
            warn(&format!("{}: sampling", self.board.name));
        }

        let (mut packets, ended, this) = (Vec::new(), AtomicBool::new(false), thread::current());
        let outcome = thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let outcome = read(&mut answer, &stopper, &mut packets);
                ended.store(true, Ordering::Relaxed);
                this.unpark();
                outcome
            });
            self.hand_over();
            self.sleep_until(end, &ended);
            if !self.is_stopping() && !ended.load(Ordering::Relaxed) {
                // If this fails, so will the next try, which says why.
                self.next = self.connect().ok();
            }
            stopper.stop();
            reader.join().expect("reading does not panic")
        });

        let (completion_guard, completion) = mpsc::channel();
        let session = Session {
            board: self.board,
            start,
            packets,
            client,
            _completion_guard: completion_guard,
        };
        self.last = (!session.packets.is_empty()).then_some((session, completion));
        outcome?;
        match answer.yielded_to() {
            Some(host) => Err(Error::Busy(format!("{host} has taken over")).into()),
            None => Ok(()),
        }
    }

    fn connect(&mut self) -> Result<Client> {
        if self.addresses.is_empty() {
            self.addresses = self.board.address.resolve()?;
        }
        Ok(Client::connect(&self.addresses, &self.board.key)?)
    }

    /// Waits until a worker has taken the last session.
    fn hand_over(&mut self) {
        if let Some((session, completion)) = self.last.take() {
            // One session at a time: a board that sends a file slowly would otherwise occupy
            // every worker with a request for that file.
            if let Some(previous) = self.previous_completion.replace(completion) {
                previous.recv().ok();
            }
            self.finished.send(session).expect("the workers wait");
        }
    }

    /// Says what is in the way, unless that is no news.
    fn complain(&mut self, trouble: String, is_busy: bool) {
        let (gist, plan) = match is_busy {
            true => (String::new(), "waiting until it is free"),
            false => (trouble.clone(), "trying again"),
        };
        if self.trouble.replace(gist) != self.trouble {
            warn(&format!("{}: {trouble}; {plan}", self.board.name));
        }
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    fn sleep_until(&self, time: Instant, interrupted: &AtomicBool) {
        while !self.is_stopping() && !interrupted.load(Ordering::Relaxed) {
            match time.checked_duration_since(Instant::now()) {
                Some(left) => thread::park_timeout(left),
                None => break,
            }
        }
    }
}

/// Adds to `packets` until the session ends. They stay good if the link is lost.
fn read(answer: &mut Answer, stopper: &Stopper, packets: &mut Vec<u8>) -> Result<(), Error> {
    loop {
        match answer.read()? {
            [] => return Ok(()),
            more => packets.extend_from_slice(more),
        }
        if packets.len() >= MAX_SESSION + MAX_TAIL {
            return Err(Error::Refused("the session does not stop".into()));
        } else if packets.len() >= MAX_SESSION {
            stopper.stop();
        }
    }
}
