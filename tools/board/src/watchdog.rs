// SPDX-License-Identifier: MIT OR Apache-2.0

//! Keeps this process running when a real-time task starves it of CPU time.
//!
//! ```text
//! feed() postpones both timers ----+----------------------------+
//!                                  v                            v
//!                           heartbeat timer              starvation timer (later)
//!                                  |                            |
//!             heartbeat thread, normal priority     monitor thread, SCHED_DEADLINE
//!             restores all threads, then feeds      boosts all threads but the heartbeat
//! ```
//!
//! While normal threads get CPU time, the starvation timer never expires, so nothing runs above a
//! real-time task. While the reader calls [`feed`], the heartbeat thread does not wake either.
//!
//! The monitor takes no lock and does not allocate, because a starved thread may hold any lock.

mod scheduling;
mod timer;

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;
use std::{io, thread};

use rprof_wire::config::Config;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};
use rustix::process::{Pid, getpriority_process, setpriority_process};

use crate::haste::NICENESS;
use scheduling::Policy;
use timer::{NEVER, Timer, get_time_ns, make_timespec};

const MILLISECOND: u64 = 1_000_000;
/// The longest time between two reads of a session's packets, including jitter.
const READ_INTERVAL_NS: u64 = 1050 * MILLISECOND;
/// The heartbeat interval at the default rate. The reader feeds the watchdog before it elapses.
const DEFAULT_INTERVAL_NS: u64 = 1100 * MILLISECOND;
/// The heartbeat interval for tables and low rates, whose buffers last much longer.
const MAX_INTERVAL_NS: u64 = 3100 * MILLISECOND;
const MIN_INTERVAL_NS: u64 = 100 * MILLISECOND;
/// The most samples on one CPU in a heartbeat interval: about a third of a ring.
const SAMPLES_PER_INTERVAL: u64 = 2500;
/// The highest sampling rate, in Hz, that gets `MAX_INTERVAL_NS`.
const MAX_LOW_RATE: u32 = 250;
/// How late the heartbeat may be before the process counts as starved, at most.
const MAX_LATENESS_NS: u64 = 400 * MILLISECOND;
/// The same, for the heartbeat at the time given to [`Guard::set_timeout`].
const TIMEOUT_LATENESS_NS: u64 = 100 * MILLISECOND;
/// How often the monitor looks for new threads during starvation.
const REBOOST_INTERVAL_NS: u64 = 250 * MILLISECOND;

/// The monitor's reservation, which lasts as long as the process does.
const MONITOR_POLICY: Policy = Policy::Deadline {
    runtime_ns: MILLISECOND,
    period_ns: 100 * MILLISECOND,
};
/// Preempts even `SCHED_FIFO` 99, and bounds what one thread takes from real-time tasks.
const BOOST_POLICY: Policy = Policy::Deadline {
    runtime_ns: MILLISECOND,
    period_ns: 10 * MILLISECOND,
};

const TIMER_EVENT: u64 = 0;
const SOCKET_EVENT: u64 = 1;

/// `None` if it could not start, or the user has lowered this process's priority.
static WATCHDOG: OnceLock<Option<Watchdog>> = OnceLock::new();

/// Keeps the watchdog armed while it exists.
#[derive(Debug)]
pub struct Guard(());

impl Guard {
    /// Arms the watchdog, and starts its threads on first use.
    pub fn acquire() -> Self {
        if let Some(watchdog) = get_or_start() {
            watchdog.guard_count.fetch_add(1, SeqCst);
            watchdog.schedule_heartbeat();
        }
        Self(())
    }

    /// Chooses a heartbeat interval in which the buffers of a session with `config` do not overflow.
    pub(crate) fn adapt_to_session(&self, config: &Config) {
        if let Some(watchdog) = get_started() {
            watchdog.interval_ns.store(choose_interval(config), SeqCst);
            watchdog.schedule_heartbeat();
        }
    }

    /// Detects starvation promptly once `timeout` has elapsed, so that a timed stop is not late.
    pub fn set_timeout(&self, timeout: Duration) {
        if let Some(watchdog) = get_started() {
            let timeout_ns = timeout.as_nanos().try_into().unwrap_or(NEVER);
            let expiry_ns = get_time_ns().saturating_add(timeout_ns);
            watchdog.timeout_expiry_ns.store(expiry_ns, SeqCst);
            watchdog.schedule_heartbeat();
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(watchdog) = get_started() {
            watchdog.guard_count.fetch_sub(1, SeqCst);
        }
    }
}

/// Arms the watchdog whenever `socket` becomes readable, so that an idle server needs no heartbeat.
pub fn watch_socket(socket: OwnedFd) -> io::Result<()> {
    if let Some(watchdog) = get_or_start() {
        let socket = watchdog.socket.get_or_init(|| socket);
        let flags = EventFlags::IN | EventFlags::ONESHOT;
        epoll::add(
            &watchdog.epoll,
            socket,
            EventData::new_u64(SOCKET_EVENT),
            flags,
        )?;
    }
    Ok(())
}

/// Whether the kernel is PREEMPT_RT. There a real-time task also starves the kernel threads that
/// expire the timers of normal threads and deliver the module's wake-ups.
pub fn is_preempt_rt() -> bool {
    let system = rustix::system::uname();
    memchr::memmem::find(system.version().to_bytes(), b"PREEMPT_RT").is_some()
}

/// Reports that the reader is running, which saves a wake-up of the heartbeat thread.
pub(crate) fn feed() {
    if let Some(watchdog) = get_started() {
        let expiry_ns = watchdog.heartbeat_timer.get_expiry_ns();
        if expiry_ns < get_time_ns() + READ_INTERVAL_NS {
            watchdog.schedule_heartbeat();
        }
    }
}

fn choose_interval(config: &Config) -> u64 {
    if config.table != 0 || (config.rate <= MAX_LOW_RATE && config.event.is_empty()) {
        return MAX_INTERVAL_NS;
    }
    let interval_ns = SAMPLES_PER_INTERVAL * 1000 * MILLISECOND / u64::from(config.rate);
    interval_ns.clamp(MIN_INTERVAL_NS, DEFAULT_INTERVAL_NS)
}

fn get_started() -> Option<&'static Watchdog> {
    WATCHDOG.get()?.as_ref()
}

fn get_or_start() -> Option<&'static Watchdog> {
    WATCHDOG.get_or_init(|| Watchdog::start().ok()).as_ref()
}

struct Watchdog {
    heartbeat_timer: Timer,
    starvation_timer: Timer,
    /// What the monitor waits on.
    epoll: OwnedFd,
    socket: OnceLock<OwnedFd>,
    /// Only on PREEMPT_RT, where the monitor also needs a timeout: makes it compute that again.
    timeout_changed: Option<OwnedFd>,
    heartbeat_thread: Pid,
    monitor_thread: Pid,
    original_policy: Policy,
    guard_count: AtomicUsize,
    interval_ns: AtomicU64,
    timeout_expiry_ns: AtomicU64,
    is_starved: AtomicBool,
    is_exiting: AtomicBool,
}

impl Watchdog {
    fn start() -> io::Result<Self> {
        let original_policy = Policy::get_current()?;
        let niceness = getpriority_process(None)?;
        if niceness > 0 {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let watchdog = Self {
            heartbeat_timer: Timer::new()?,
            starvation_timer: Timer::new()?,
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            socket: OnceLock::new(),
            timeout_changed: is_preempt_rt()
                .then(|| eventfd(0, EventfdFlags::CLOEXEC))
                .transpose()?,
            heartbeat_thread: spawn_thread(Self::run_heartbeat)?,
            monitor_thread: spawn_thread(Self::run_monitor)?,
            original_policy,
            guard_count: AtomicUsize::new(0),
            interval_ns: AtomicU64::new(DEFAULT_INTERVAL_NS),
            timeout_expiry_ns: AtomicU64::new(0),
            is_starved: AtomicBool::new(false),
            is_exiting: AtomicBool::new(false),
        };
        let timeout_changed = watchdog.timeout_changed.as_ref().map(AsFd::as_fd);
        for source in timeout_changed
            .into_iter()
            .chain([watchdog.starvation_timer.as_fd()])
        {
            let flags = EventFlags::IN | EventFlags::ET;
            epoll::add(
                &watchdog.epoll,
                source,
                EventData::new_u64(TIMER_EVENT),
                flags,
            )?;
        }
        // Many busy threads must not delay the heartbeat any more than they delay the reader.
        setpriority_process(Some(watchdog.heartbeat_thread), niceness.min(NICENESS))?;
        MONITOR_POLICY.apply(watchdog.monitor_thread)?;
        scheduling::call_at_exit(prepare_exit);
        Ok(watchdog)
    }

    fn schedule_heartbeat(&self) {
        // The heartbeat must stay runnable during starvation, since it detects the end of that.
        if self.is_starved.load(SeqCst) {
            return;
        }
        let (now_ns, interval_ns) = (get_time_ns(), self.interval_ns.load(SeqCst));
        let timeout_expiry_ns = self.timeout_expiry_ns.load(SeqCst);
        if (now_ns..now_ns + interval_ns).contains(&timeout_expiry_ns) {
            self.set_timers(timeout_expiry_ns, TIMEOUT_LATENESS_NS);
        } else {
            self.set_timers(now_ns + interval_ns, MAX_LATENESS_NS.min(interval_ns / 2));
        }
    }

    fn set_timers(&self, heartbeat_ns: u64, lateness_ns: u64) {
        let previous_ns = self.starvation_timer.get_expiry_ns();
        let starvation_ns = heartbeat_ns + lateness_ns;
        self.starvation_timer.set(starvation_ns);
        self.heartbeat_timer.set(heartbeat_ns);
        if let Some(event) = self
            .timeout_changed
            .as_ref()
            .filter(|_| starvation_ns < previous_ns)
        {
            // Only an overflow of the 64-bit counter makes this fail.
            let _ = rustix::io::write(event, &1u64.to_ne_bytes());
        }
    }

    fn run_heartbeat(&self) {
        while self.heartbeat_timer.wait().is_ok() && !self.is_exiting.load(SeqCst) {
            if self.is_starved.swap(false, SeqCst) {
                self.restore_threads();
            }
            if self.guard_count.load(SeqCst) == 0 {
                self.disarm();
            }
            // Loaded again, because `disarm` may have overwritten the timer of a new guard.
            if self.guard_count.load(SeqCst) > 0 {
                self.schedule_heartbeat();
            }
        }
    }

    fn disarm(&self) {
        if let Some(socket) = self.socket.get() {
            let flags = EventFlags::IN | EventFlags::ONESHOT;
            let _ = epoll::modify(&self.epoll, socket, EventData::new_u64(SOCKET_EVENT), flags);
        }
        self.starvation_timer.set(NEVER);
        self.interval_ns.store(DEFAULT_INTERVAL_NS, SeqCst);
    }

    fn run_monitor(&self) {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 3];
        loop {
            // A real-time thread's own timeout expires in a hard interrupt, even on PREEMPT_RT.
            let expiry_ns = self.starvation_timer.get_expiry_ns();
            let timeout = (self.timeout_changed.is_some() && expiry_ns != NEVER)
                .then(|| make_timespec(expiry_ns.saturating_sub(get_time_ns())));
            let has_request = match epoll::wait(&self.epoll, &mut buffer, timeout.as_ref()) {
                Ok((events, _)) => events.iter().any(|event| event.data.u64() == SOCKET_EVENT),
                Err(rustix::io::Errno::INTR) => false,
                Err(_) => return,
            };
            let now_ns = get_time_ns();
            let expiry_ns = self.starvation_timer.get_expiry_ns();
            if now_ns >= expiry_ns {
                self.boost_threads();
                // After the boost, so that a heartbeat on another CPU cannot miss a thread.
                self.is_starved.store(true, SeqCst);
                self.set_timers(now_ns, REBOOST_INTERVAL_NS);
            } else if has_request && !self.is_starved.load(SeqCst) {
                self.set_timers(now_ns + MIN_INTERVAL_NS, MAX_LATENESS_NS);
            } else {
                // Concurrent calls of `set` may have left the kernel with an earlier expiry.
                self.starvation_timer.set(expiry_ns);
            }
        }
    }

    fn boost_threads(&self) {
        scheduling::for_each_thread(|thread| {
            if thread == self.heartbeat_thread {
                return;
            }
            // It fails if the thread has exited, or admission control has no bandwidth left.
            let _ = BOOST_POLICY.apply(thread);
            if self.timeout_changed.is_some() && thread != self.monitor_thread {
                scheduling::restart_system_call(thread);
            }
        });
    }

    fn restore_threads(&self) {
        scheduling::for_each_thread(|thread| {
            let is_monitor = thread == self.monitor_thread;
            let policy = if is_monitor {
                MONITOR_POLICY
            } else {
                self.original_policy
            };
            // It fails only if the thread has exited.
            let _ = policy.apply(thread);
        });
    }
}

/// Spawns a thread that calls `run` if the watchdog starts, and returns its ID.
fn spawn_thread(run: fn(&Watchdog)) -> io::Result<Pid> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().stack_size(64 << 10).spawn(move || {
        let _ = sender.send(rustix::thread::gettid());
        // This blocks until the initialization in the spawning thread has finished.
        if let Some(watchdog) = WATCHDOG.get_or_init(|| None) {
            run(watchdog);
        }
    })?;
    receiver.recv().map_err(io::Error::other)
}

/// A process has exited only when all of its threads have, including a starved heartbeat thread.
extern "C" fn prepare_exit() {
    if let Some(watchdog) = get_started().filter(|watchdog| watchdog.is_starved.load(SeqCst)) {
        watchdog.is_exiting.store(true, SeqCst);
        let _ = BOOST_POLICY.apply(watchdog.heartbeat_thread);
    }
}
