// SPDX-License-Identifier: MIT OR Apache-2.0

//! Answers one host's requests, side by side: a live view needs files while it samples.

use std::io::Read;
use std::sync::Arc;
use std::{fs::File, thread};

use rprof_board::catalog::Refusal;
use rprof_board::{READ_SIZE, facts, maps, watchdog};
use rprof_link::message::{Reply, Request};
use rprof_link::server::{Caller, Replies};
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinSet, yield_now};

use crate::session::{self, Profiler, Rank, SharedCatalog};

/// The most answers that one host has under way.
const MAX_ANSWERS: usize = 8;
/// How much of a file is queued before a session gets its turn.
const PIECE: usize = 32 << 10;

/// Becomes true when the agent is told to stop.
pub(crate) type Leaving = watch::Receiver<bool>;

/// An answer that is only bytes.
enum Bytes {
    File(Result<Option<File>, Refusal>),
    /// Reading these may have to wait for another process, which must not hold up any samples.
    Slow(Box<dyn FnOnce() -> anyhow::Result<Vec<u8>> + Send>),
}

pub(crate) async fn serve(caller: Caller, profiler: Arc<Profiler>, mut leaving: Leaving) {
    let _watchdog = watchdog::Guard::acquire();
    let Ok(host) = caller.authenticate().await else {
        return;
    };
    let (mut answers, mut catalog) = (JoinSet::new(), SharedCatalog::default());
    loop {
        let next = tokio::select! {
            next = host.request() => next,
            _ = leaving.wait_for(|&leaving| leaving) => None,
        };
        let Some((request, replies, enough)) = next else {
            break;
        };
        let bytes = match request {
            Request::Record(ref words) | Request::Background(ref words) => {
                let rank = match request {
                    Request::Background(_) => Rank::Background,
                    _ => Rank::Ordinary,
                };
                let (address, leaving) = (host.address(), leaving.clone());
                let started = profiler.start(words, rank, address);
                if let Ok(running) = &started {
                    catalog = running.catalog.clone();
                }
                answers.spawn(session::answer(
                    started, rank, address, replies, enough, leaving,
                ));
                None
            }
            Request::File(id) => {
                Some((Bytes::File(catalog.lock().open_file(id).map(Some)), replies))
            }
            Request::JitMap { pid, start } => Some((
                Bytes::File(catalog.lock().open_jit_map(pid, start)),
                replies,
            )),
            Request::Maps => Some((Bytes::Slow(Box::new(|| Ok(maps::snapshot()?))), replies)),
            Request::Fact(name) => Some((
                Bytes::Slow(Box::new(move || Ok(facts::read(&name)?))),
                replies,
            )),
        };
        if let Some((bytes, replies)) = bytes {
            answers.spawn(answer(bytes, replies));
        }
        while answers.try_join_next().is_some() {}
        if answers.len() >= MAX_ANSWERS {
            answers.join_next().await;
        }
    }
    // A session still has its tail to deliver.
    while answers.join_next().await.is_some() {}
}

async fn answer(bytes: Bytes, mut replies: Replies) {
    let outcome = send(bytes, &mut replies).await;
    let reason = outcome.err().map(|error| format!("{error:#}"));
    replies.finish(reason.as_deref()).await;
}

async fn send(bytes: Bytes, replies: &mut Replies) -> anyhow::Result<()> {
    match bytes {
        Bytes::File(file) => {
            let Some(mut file) = file? else {
                return Ok(());
            };
            let mut buffer = vec![0; PIECE];
            while let count @ 1.. = file.read(&mut buffer)? {
                replies.send(Reply::Data(&buffer[..count])).await?;
                yield_now().await;
            }
        }
        Bytes::Slow(read) => {
            let (sender, contents) = oneshot::channel();
            thread::Builder::new().spawn(move || drop(sender.send(read())))?;
            for piece in contents.await??.chunks(READ_SIZE) {
                replies.send(Reply::Data(piece)).await?;
            }
        }
    }
    Ok(())
}
