// SPDX-License-Identifier: GPL-2.0

//! What a session's timers, worker and reader share. It lasts until the last packet is read.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use kernel::prelude::*;
use kernel::sync::{Arc, Mutex, new_mutex};
use kernel::time::{Delta, delay::fsleep};

use super::Profiler;
use super::kernel_names::NamedCode;
use super::stream::Stream;
use crate::platform::gfp;
use crate::sys::defer::{Deferred, Handler};
use crate::sys::{board, event::Event, modules};
use crate::wire::config::Config;
use crate::wire::packet::{Header, flag};

const COUNTERS_INTERVAL_NS: u64 = 250_000_000;

/// A session, with the means for its timers to reach the reader and the worker.
pub(crate) type Shared = Deferred<Session>;

/// Moves on when all that has been described must be described again: because some has been lost,
/// or because a module's addresses may get new meanings. It is never zero.
pub(super) struct Epoch(AtomicU32);

impl Epoch {
    /// Context: any.
    #[inline(always)]
    pub(super) fn current(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }

    /// Returns the new epoch. Context: any.
    pub(super) fn advance(&self) -> u32 {
        self.0.fetch_add(1, Ordering::Relaxed).wrapping_add(1)
    }
}

/// Context of its methods: may sleep.
#[pin_data]
pub(crate) struct Session {
    /// As in its packets.
    pub(super) id: u32,
    /// The time that its packets count from.
    pub(super) start: u64,
    /// Whether it is the flight recorder's.
    pub(super) is_flight: bool,
    pub(super) epoch: Epoch,
    pub(super) named: NamedCode,
    /// The first epoch whose notes on modules can still be trusted.
    modules_since: AtomicU32,
    /// When the counters are next to be read.
    counters_due: AtomicU64,
    ended: AtomicBool,
    /// A CPU has come online without its counters, which only the profiler can make.
    needs_mending: AtomicBool,
    profiler: Option<Arc<Profiler>>,
    news: Arc<Event>,
    #[pin]
    stream: Mutex<KBox<Stream>>,
}

impl Session {
    #[inline(never)]
    pub(super) fn new(
        header: Header,
        start: u64,
        stream: KBox<Stream>,
        news: Arc<Event>,
        profiler: Option<Arc<Profiler>>,
    ) -> Result<Arc<Shared>> {
        let named = NamedCode::new()?;
        let session = pin_init!(Self {
            named,
            id: header.session,
            is_flight: header.has(flag::FLIGHT),
            needs_mending: AtomicBool::new(false),
            profiler,
            start,
            epoch: Epoch(AtomicU32::new(1)),
            modules_since: AtomicU32::new(1),
            counters_due: AtomicU64::new(0),
            ended: AtomicBool::new(false),
            news,
            stream <- new_mutex!(stream),
        });
        Arc::pin_init(Deferred::new(session), gfp())
    }

    /// Offers `take` the packets that are ready, until it fails. Offers none only once the session
    /// has ended and all is read.
    pub(crate) fn read(&self, may_block: bool, mut take: impl FnMut(&[u8]) -> Result) -> Result {
        loop {
            let (seen, ended, mut offered) = (self.news.count(), self.has_ended(), false);
            self.stream.lock().read(self, ended, &mut |packet| {
                offered = true;
                take(packet)
            })?;
            match offered || ended {
                true => return Ok(()),
                false if may_block => self.news.wait_past(seen)?,
                false => return Err(EAGAIN),
            }
        }
    }

    /// Whether a read would return at once.
    pub(crate) fn is_readable(&self) -> bool {
        self.has_ended() || self.stream.lock().has_news()
    }

    /// The first epoch whose notes on modules can still be trusted.
    pub(super) fn modules_since(&self) -> u32 {
        self.modules_since.load(Ordering::Relaxed)
    }

    /// Whether the caller is the one to read the counters now, and when next to ask. Context: any.
    pub(super) fn claim_counters(&self, now: u64) -> (bool, u64) {
        let next = now.wrapping_add(COUNTERS_INTERVAL_NS);
        let claim = |due| (due <= now).then_some(next);
        match self
            .counters_due
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim)
        {
            Ok(_) => (true, next),
            Err(due) => (false, due),
        }
    }

    /// Puts changed settings in the stream.
    pub(super) fn announce(&self, config: &Config) {
        self.stream
            .lock()
            .announce(config, board::now().wrapping_sub(self.start));
    }

    /// The most bytes that [`Session::each_description`] shows.
    pub(super) fn descriptions_size(&self) -> usize {
        self.stream.lock().catalog().size()
    }

    /// Describes all that has been noted, and shows `visit` each packet that is kept.
    pub(super) fn each_description(&self, visit: impl FnMut(&[u8])) {
        let mut stream = self.stream.lock();
        stream.describe(self);
        stream.catalog().each_kept(visit);
    }

    /// Tells the reader that every CPU has published its last packet.
    pub(super) fn end(&self) {
        // Pairs with the load in `has_ended`, after which the reader sees those packets.
        self.ended.store(true, Ordering::Release);
        self.news.signal();
    }

    fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }
}

impl Shared {
    /// Has the CPUs that lack counters given new ones. Context: any.
    pub(super) fn mend_soon(&self) {
        // Asking for the work orders this.
        self.needs_mending.store(true, Ordering::Relaxed);
        self.work_soon();
    }
}

impl Handler for Session {
    fn wake(&self) {
        self.news.signal();
    }

    fn work(&self) {
        if self.needs_mending.swap(false, Ordering::Relaxed) {
            self.profiler.iter().for_each(|profiler| profiler.mend());
        }
        if self.stream.lock().describe(self) {
            self.news.signal();
        }
    }
}

impl modules::Observer for Session {
    fn code_is_going(&self) {
        let epoch = self.epoch.advance();
        // Whoever has the stream may be waiting for this very module, so this must not wait long.
        // Giving up leaves the module's last samples without names, never with wrong ones.
        for _ in 0..100 {
            if let Some(mut stream) = self.stream.try_lock() {
                stream.describe(self);
                break;
            }
            fsleep(Delta::from_millis(1));
        }
        self.modules_since.fetch_max(epoch, Ordering::Relaxed);
    }
}
