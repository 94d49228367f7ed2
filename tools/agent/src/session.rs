// SPDX-License-Identifier: MIT OR Apache-2.0

//! Runs a session for a host, and makes one in the background give way to an ordinary one.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::{future::pending, io, net::SocketAddr, time::Duration};

use anyhow::{anyhow, bail};
use rprof_board::{Error, Process, READ_SIZE, Session, catalog::Catalog, watchdog};
use rprof_link::message::Reply;
use rprof_link::server::{Enough, Replies};
use rprof_wire::{books::Books, config::Config};
use tokio::io::{Interest, unix::AsyncFd};
use tokio::time::timeout;

use crate::{host::Leaving, say};

/// How long the reader waits for a wake-up on PREEMPT_RT. One is due at least once a second.
const WAKEUP_TIMEOUT: Duration = Duration::from_millis(1100);

/// Which of two sessions gets the profiler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rank {
    Ordinary,
    Background,
}

/// What a session has described, for the requests that come during it and after it.
#[derive(Clone, Default)]
pub(crate) struct SharedCatalog(Arc<Mutex<Catalog>>);

impl SharedCatalog {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Catalog> {
        self.0.lock().expect("a panic ends the agent")
    }
}

/// A session that has started.
pub(crate) struct Running {
    session: Session,
    /// The process whose end ends it.
    process: Option<Process>,
    pub(crate) catalog: SharedCatalog,
    /// For whom it was stopped, and its books, which the next session replaces in the module.
    yielded: OnceLock<(SocketAddr, Option<Books>)>,
}

/// The module, as all hosts share it.
#[derive(Default)]
pub(crate) struct Profiler {
    background: Mutex<Weak<Running>>,
}

impl Profiler {
    /// It never waits, so a background host that takes nothing cannot hold up an ordinary one.
    pub(crate) fn start(
        &self,
        words: &str,
        rank: Rank,
        host: SocketAddr,
    ) -> anyhow::Result<Arc<Running>> {
        let config = Config::default().with(words);
        let config = config.map_err(|error| anyhow!("{error}"))?;
        let process = (config.pid != 0).then(|| Process::open(config.pid));
        let process = process.transpose()?;

        let mut background = self.background.lock().expect("a panic ends the agent");
        if let Some(earlier) = background.upgrade().filter(|_| rank == Rank::Ordinary) {
            earlier.session.stop();
            earlier
                .yielded
                .get_or_init(|| (host, earlier.session.books()));
        }
        let session = Session::start(&config)?;
        session.set_nonblocking()?;
        session.set_host(host);
        let running = Arc::new(Running {
            session,
            process,
            catalog: SharedCatalog::default(),
            yielded: OnceLock::new(),
        });
        if rank == Rank::Background {
            *background = Arc::downgrade(&running);
        }
        Ok(running)
    }
}

/// Sends a session's packets until it ends, and then how it ended.
pub(crate) async fn answer(
    started: anyhow::Result<Arc<Running>>,
    rank: Rank,
    host: SocketAddr,
    mut replies: Replies,
    enough: Enough,
    leaving: Leaving,
) {
    let outcome = async { record(started?, &mut replies, enough, leaving).await }.await;
    let text;
    let last = match outcome {
        Ok(None) => {
            say(format_args!("recorded for {host}"));
            Reply::Done
        }
        Ok(Some(other)) => {
            say(format_args!("recorded for {host}, until {other} came"));
            text = other.to_string();
            Reply::Yielded(&text)
        }
        Err(error) => {
            text = format!("{error:#}");
            // A collector keeps asking, which is no news for the log.
            if rank == Rank::Background && matches!(error.downcast_ref(), Some(Error::Busy(_))) {
                Reply::Busy(&text)
            } else {
                say(format_args!("recording for {host}: {text}"));
                Reply::Failed(&text)
            }
        }
    };
    replies.end(last).await;
}

/// Returns the host that the session gave way to, if any.
async fn record(
    running: Arc<Running>,
    replies: &mut Replies,
    mut enough: Enough,
    mut leaving: Leaving,
) -> anyhow::Result<Option<SocketAddr>> {
    let exit = running.process.as_ref().map(readiness).transpose()?;
    // Apart from the sending, so that a host that takes nothing can still stop the sampling.
    let stop = async {
        tokio::select! {
            () = enough.wait() => {}
            Some(_) = async { Some(exit.as_ref()?.readable().await) } => {}
            _ = leaving.wait_for(|&leaving| leaving) => {}
        }
        running.session.stop();
        pending().await
    };
    tokio::select! {
        biased;
        outcome = stream(&running, replies) => outcome?,
        () = stop => {}
    }

    // The profiler is free before the host hears that the session has ended.
    let (other, books) = match running.yielded.get() {
        Some(&(other, books)) => (Some(other), books),
        None => (None, running.session.books()),
    };
    drop(exit);
    drop(running);
    if let Some(books) = books {
        replies.send(Reply::Books(books)).await?;
    }
    if *leaving.borrow() {
        bail!("rprofd was stopped");
    }
    Ok(other)
}

#[allow(unsafe_code)]
fn readiness(source: &impl AsFd) -> io::Result<AsyncFd<BorrowedFd<'_>>> {
    // SAFETY: A borrowed descriptor stays open, and the same, for as long as it is borrowed.
    Ok(unsafe { AsyncFd::register_with_interest(source.as_fd(), Interest::READABLE) }?)
}

async fn stream(running: &Running, replies: &mut Replies) -> anyhow::Result<()> {
    let (session, mut buffer) = (&running.session, vec![0; READ_SIZE]);
    let readiness = readiness(session)?;
    let is_preempt_rt = watchdog::is_preempt_rt();
    replies.send(Reply::Started).await?;
    loop {
        let read = readiness.async_io(Interest::READABLE, |_| session.read(&mut buffer));
        let result = if is_preempt_rt {
            // A kernel thread delivers the wake-up, and a real-time task can starve that.
            let result = timeout(WAKEUP_TIMEOUT, read).await;
            result.unwrap_or_else(|_| session.read(&mut buffer))
        } else {
            read.await
        };
        match result {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(Error::Device(error).into()),
            Ok(0) => return Ok(()),
            Ok(count) => {
                running.catalog.lock().note(&buffer[..count]);
                replies.send(Reply::Data(&buffer[..count])).await?;
            }
        }
    }
}
