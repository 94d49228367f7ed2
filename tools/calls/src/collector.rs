// SPDX-License-Identifier: MIT OR Apache-2.0

//! The collector: a process that samples the threads of a program and its forks, and writes their
//! recordings.
//!
//! It is forked by the library's constructor, so it keeps the credentials, root directory and
//! seccomp state that the program started with, and outlives a program that is killed. Its main
//! thread polls the shared memory. A second thread is the `writer`, so a slow disk costs no sample.

mod launch;
mod mutex;
mod object_files;
mod own_recording;
mod process;
mod procfs;
mod recording;
mod rows;
mod sampler;
mod writer;

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::time::Duration;

use rustix::fd::OwnedFd;
use rustix::fs::{self, FlockOperation};

pub(crate) use self::launch::{has_realtime_policy, spawn};
use self::mutex::Mutex;
use self::process::TrackedProcess;
use self::procfs::{Name, TaskStatus};
use crate::buffer::Buffer;
use crate::output::Destination;
use crate::shared::{get_header, registry};
use crate::{clock, syscall};

/// The time between polls. It is no multiple of a millisecond, to avoid lockstep with the program.
const POLL_INTERVAL: Duration = Duration::from_micros(3_700);
/// The same, once no thread has used the CPU for [`IDLE_DELAY`].
const IDLE_POLL_INTERVAL: Duration = Duration::from_micros(9_700);
const IDLE_DELAY: Duration = Duration::from_secs(1);
/// The first polls come sooner, since the program's first call waits for one.
const STARTUP_POLL_INTERVAL: Duration = Duration::from_micros(250);
const STARTUP_POLL_COUNT: u64 = 16;
/// With many threads the interval grows to this multiple of the CPU time of a poll.
const POLL_BACKOFF_FACTOR: u32 = 10;
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What both threads of the collector share.
struct Collector {
    /// The shared memory's file.
    memory_file: OwnedFd,
    destination: &'static Destination,
    /// The collector's own status, which has the program's initial seccomp state.
    initial_status: TaskStatus,
    /// The program's initial name.
    initial_name: Name,
    has_standard_error: bool,
    state: Mutex<State>,
    /// The futex on which the writer sleeps.
    writer_futex: AtomicU32,
}

struct State {
    /// Only the writer removes an element, so its indexes stay valid while it holds no lock.
    processes: Buffer<TrackedProcess>,
    /// No process maps the shared memory any more.
    is_finished: bool,
}

/// What is common to all the threads in one poll.
struct PollContext<'a> {
    index: u64,
    time: Duration,
    previous_time: Duration,
    initial_status: &'a TaskStatus,
    is_finished: bool,
}

impl Collector {
    /// Polls until the writer ends the process.
    fn run_sampler(&self) -> ! {
        let header = get_header();
        let mut context = PollContext {
            index: 0,
            time: clock::get_monotonic_time(),
            previous_time: Duration::ZERO,
            initial_status: &self.initial_status,
            is_finished: false,
        };
        let mut last_active_time = context.time;
        let mut cpu_time = clock::read(libc::CLOCK_THREAD_CPUTIME_ID);
        loop {
            let wakeup_count = header.wakeup_futex.load(Acquire);
            context.index += 1;
            context.previous_time = context.time;
            context.time = clock::get_monotonic_time();
            let operation = FlockOperation::NonBlockingLockExclusive;
            context.is_finished = fs::flock(&self.memory_file, operation).is_ok();
            (header.poll_time).store(clock::read(libc::CLOCK_BOOTTIME), Relaxed);
            header.pool.grow(&self.memory_file);
            if self.poll_processes(&context) {
                last_active_time = context.time;
            }

            let previous_cpu_time = cpu_time;
            cpu_time = clock::read(libc::CLOCK_THREAD_CPUTIME_ID);
            let poll_cost = Duration::from_nanos(cpu_time.saturating_sub(previous_cpu_time));
            let is_idle = context.time > last_active_time + IDLE_DELAY;
            let backoff = (poll_cost * POLL_BACKOFF_FACTOR).min(MAX_POLL_INTERVAL);
            let interval = match context.index {
                ..=STARTUP_POLL_COUNT => STARTUP_POLL_INTERVAL,
                _ if is_idle => backoff.max(IDLE_POLL_INTERVAL),
                _ => backoff.max(POLL_INTERVAL),
            };
            clock::wait_on_futex(&header.wakeup_futex, wakeup_count, interval);
        }
    }

    /// Tracks new threads, and polls every process. Returns whether any has used the CPU.
    fn poll_processes(&self, context: &PollContext<'_>) -> bool {
        let mut state = self.state.lock();
        state.is_finished = context.is_finished;
        let processes = &mut state.processes;
        self.track_new_threads(processes, context);
        let mut has_new_request = false;
        for process in processes.iter_mut() {
            has_new_request |= process.accept_requests(context);
        }
        // A request covers every thread that started before it, also during the scan above.
        if has_new_request {
            self.track_new_threads(processes, context);
        }
        let mut is_active = false;
        let mut needs_writer = context.is_finished;
        for process in processes.iter_mut() {
            is_active |= process.poll(context, &self.memory_file);
            needs_writer |= process.needs_writer(context.time);
        }
        drop(state);
        if needs_writer {
            syscall::notify_futex(&self.writer_futex);
        }
        is_active
    }

    fn track_new_threads(&self, processes: &mut Buffer<TrackedProcess>, context: &PollContext<'_>) {
        registry::poll_slots(&self.memory_file, |slot, thread| {
            let info = thread.process;
            let index = processes
                .iter()
                .position(|process| process.info.id == info.id);
            let index = index.or_else(|| {
                processes.push(TrackedProcess::new(info, self.initial_name))?;
                Some(processes.len() - 1)
            })?;
            processes[index].add_thread(slot, thread, context)
        });
    }
}
