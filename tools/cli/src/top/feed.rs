// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps a session running for as long as one is wanted, whatever becomes of the board.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, SendError, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::{thread, time::Duration};

use anyhow::Result;
use rprof_board::Process;
use rprof_record::{Camera, Stop};
use rprof_wire::config::Config;

use crate::remote::Board;
use crate::routes::{Agent, Route, ThisMachine, files::Files};

const RETRY: Duration = Duration::from_secs(1);
/// The deliveries that may wait for the analyst. Then the board's rings fill, and count their loss.
const BACKLOG: usize = 512;

pub(super) enum News {
    Began(Option<Arc<dyn Files>>, Camera),
    Packets(Vec<u8>),
    Ended,
    /// Why there is no session.
    Trouble(String),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Wish {
    #[default]
    Sample,
    Pause,
    End,
}

/// What the other threads want of the sampling.
#[derive(Default)]
pub(super) struct Control {
    /// The wish, and the way to stop the session that nobody has stopped yet.
    state: Mutex<(Wish, Option<Stop>)>,
    changed: Condvar,
    /// Whether the map of memory is on the screen.
    pub(super) wants_maps: AtomicBool,
}

impl Control {
    fn lock(&self) -> MutexGuard<'_, (Wish, Option<Stop>)> {
        self.state.lock().expect("stopping does not panic")
    }

    pub(super) fn wish(&self) -> Wish {
        self.lock().0
    }

    /// Nothing undoes [`Wish::End`].
    pub(super) fn set(&self, wish: Wish) {
        let mut state = self.lock();
        if state.0 != Wish::End {
            state.0 = wish;
        }
        drop(state);
        self.changed.notify_all();
        self.restart();
    }

    /// Ends the session. Another follows if that is the wish.
    pub(super) fn restart(&self) {
        if let Some(stop) = self.lock().1.take() {
            stop();
        }
    }

    /// Takes charge of a new session, which may be unwanted by now.
    fn adopt(&self, stop: Stop) {
        match &mut *self.lock() {
            (Wish::Sample, place) => *place = Some(stop),
            _ => stop(),
        }
    }

    /// Waits out any pause. Returns whether another session is wanted.
    fn wants_more(&self) -> bool {
        let state = (self.changed).wait_while(self.lock(), |state| state.0 == Wish::Pause);
        state.is_ok_and(|state| state.0 == Wish::Sample)
    }
}

pub(super) struct Feed {
    board: Option<Board>,
    config: Config,
    control: Arc<Control>,
    news: SyncSender<News>,
}

/// A session that has started.
struct Open {
    route: Box<dyn Route + Send>,
    camera: Camera,
}

impl Feed {
    /// Fails if the first session does not start. The news end when the sampling has for good.
    pub(super) fn start(
        board: Option<Board>,
        config: Config,
    ) -> Result<(Arc<Control>, Receiver<News>)> {
        let (control, (news, receiver)) = (Arc::<Control>::default(), mpsc::sync_channel(BACKLOG));
        // An agent watches the process itself.
        if board.is_none() && config.pid != 0 {
            let (process, control) = (Process::open(config.pid)?, control.clone());
            thread::spawn(move || process.wait().map(|()| control.set(Wish::End)));
        }
        let feed = Self {
            board,
            config,
            control: control.clone(),
            news,
        };
        let first = feed.open()?;
        thread::spawn(move || feed.run(first).is_ok());
        Ok((control, receiver))
    }

    fn open(&self) -> Result<Open> {
        let mut route: Box<dyn Route + Send> = match &self.board {
            Some(board) => Box::new(Agent::new(board)?),
            None => Box::new(ThisMachine::default()),
        };
        let camera = route.camera()?;
        self.control.adopt(route.start(&self.config)?);
        Ok(Open { route, camera })
    }

    fn run(&self, first: Open) -> Result<(), SendError<News>> {
        self.read(first)?;
        while self.control.wants_more() {
            match self.open() {
                Ok(session) => self.read(session)?,
                Err(error) => {
                    self.news.send(News::Trouble(format!("{error:#}")))?;
                    thread::sleep(RETRY);
                }
            }
        }
        Ok(())
    }

    fn read(&self, Open { mut route, camera }: Open) -> Result<(), SendError<News>> {
        self.news.send(News::Began(route.files(), camera))?;
        let failure = loop {
            match route.read() {
                Ok([]) => break None,
                Ok(packets) => self.news.send(News::Packets(packets.into()))?,
                Err(error) => break Some(error),
            }
        };
        let was_unasked = self.control.lock().1.take().is_some();
        self.news.send(News::Ended)?;
        match failure {
            Some(error) => self.news.send(News::Trouble(error.to_string()))?,
            // The process that was being sampled has ended.
            None if was_unasked => self.control.set(Wish::End),
            None => {}
        }
        Ok(())
    }
}
