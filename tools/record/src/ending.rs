// SPDX-License-Identifier: MIT OR Apache-2.0

//! Stops a source at the first of: a signal, the end of the duration, the end of a process.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use rprof_board::Process;
use signal_hook::consts::SIGHUP;
use signal_hook::{flag, iterator::Signals, low_level::emulate_default_handler};

use crate::{Stop, get_stop_signals};

/// Signals this soon after the first count as that one, because `timeout` and `sudo` send two.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_secs(1);

/// Stop signals that are queued for [`Ending::start`] instead of terminating the process.
pub(crate) struct CaughtSignals {
    queue: Signals,
    /// Set by the signal handler itself, so it does not lag behind as the queue's reader may.
    has_arrived: Arc<AtomicBool>,
}

impl CaughtSignals {
    pub(crate) fn register() -> io::Result<Self> {
        let (signals, has_arrived) = (get_stop_signals(), Arc::<AtomicBool>::default());
        let queue = Signals::new(signals)?;
        for &signal in signals {
            flag::register(signal, has_arrived.clone())?;
        }
        Ok(Self { queue, has_arrived })
    }
}

/// Each cause waits in a thread of its own, so that the recorder can simply block in its reads.
pub(crate) struct Ending {
    stop_source: Stop,
    has_ended: Mutex<bool>,
    ended: Condvar,
    has_signal: Arc<AtomicBool>,
    /// Once set, even the first `SIGINT` or `SIGTERM` terminates the process.
    is_interruptible: AtomicBool,
    /// Called before a signal terminates the process.
    on_interrupt: OnceLock<Stop>,
}

/// Calls `stop` once, at the first signal or when `duration` is over. A later signal kills.
pub fn on_ending(duration: Option<Duration>, stop: Stop) -> io::Result<()> {
    let ending = Ending::start(stop, CaughtSignals::register()?)?;
    duration.map_or(Ok(()), |duration| ending.after(duration))
}

impl Ending {
    /// The first of `signals` calls `stop_source`, and a later one terminates the process.
    pub(crate) fn start(stop_source: Stop, signals: CaughtSignals) -> io::Result<Arc<Self>> {
        let ending = Arc::new(Self {
            stop_source,
            has_ended: Mutex::new(false),
            ended: Condvar::new(),
            has_signal: signals.has_arrived,
            is_interruptible: AtomicBool::new(false),
            on_interrupt: OnceLock::new(),
        });
        ending.watch(move |ending| ending.handle_signals(signals.queue))?;
        Ok(ending)
    }

    /// Stops the source, unless an earlier call has.
    pub(crate) fn stop(&self) {
        let has_ended = self.has_ended.lock();
        if !std::mem::replace(&mut *has_ended.expect("no holder panics"), true) {
            self.stop_source();
            self.ended.notify_all();
        }
    }

    /// Stops the source, but leaves [`Ending::wait`] blocked.
    pub(crate) fn stop_source(&self) {
        (self.stop_source)();
    }

    /// Blocks until a signal, the duration or a process has ended the recording.
    pub(crate) fn wait(&self) {
        let has_ended = self.has_ended.lock().expect("no holder panics");
        drop(self.ended.wait_while(has_ended, |has_ended| !*has_ended));
    }

    /// Lets the next signal call `on_interrupt` and terminate the process, unless it is a duplicate.
    pub(crate) fn allow_interrupt(&self, on_interrupt: Stop) {
        let _ = self.on_interrupt.set(on_interrupt);
        self.is_interruptible
            .store(!self.has_signal(), Ordering::SeqCst);
    }

    /// Whether a stop signal has arrived.
    pub(crate) fn has_signal(&self) -> bool {
        self.has_signal.load(Ordering::SeqCst)
    }

    fn handle_signals(&self, mut signals: Signals) {
        let mut first_signal_time = None;
        for signal in &mut signals {
            let elapsed = first_signal_time.get_or_insert_with(Instant::now).elapsed();
            let is_interrupt =
                elapsed > DUPLICATE_SIGNAL_WINDOW || self.is_interruptible.load(Ordering::SeqCst);
            // A closing terminal may send several SIGHUPs, and none asks to discard anything.
            if is_interrupt && signal != SIGHUP {
                if let Some(on_interrupt) = self.on_interrupt.get() {
                    on_interrupt();
                }
                let _ = emulate_default_handler(signal);
            }
            self.stop();
        }
    }

    pub(crate) fn after(self: &Arc<Self>, duration: Duration) -> io::Result<()> {
        self.watch(move |_| thread::sleep(duration))
    }

    pub(crate) fn on_exit(self: &Arc<Self>, process: Process) -> io::Result<()> {
        self.watch(move |_| drop(process.wait()))
    }

    fn watch(self: &Arc<Self>, wait: impl FnOnce(&Self) + Send + 'static) -> io::Result<()> {
        let ending = Arc::clone(self);
        let watcher = thread::Builder::new().spawn(move || {
            wait(&ending);
            ending.stop();
        });
        watcher.map(drop)
    }
}
