// SPDX-License-Identifier: MIT OR Apache-2.0

//! The collector's state of one process: its live threads, the counts of its ended ones, and its
//! pending requests.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use rustix::fd::OwnedFd;

use super::PollContext;
use super::own_recording::OwnRecording;
use super::procfs::{Name, ProcessDirectory};
use super::recording::Snapshot;
use super::rows::Rows;
use super::sampler::ThreadSampler;
use crate::buffer::Buffer;
use crate::shared::arena::Arena;
use crate::shared::registry::{ProcessInfo, Slot};
use crate::shared::request::{PendingRequest, option};
use crate::thread::Thread;
use crate::wire::calls::TICK;
use crate::{clock, stack};

/// This many threads stay separate after they have ended. The rest are added together, so that a
/// server that starts a thread for each request does not grow.
const MAX_ENDED_THREAD_COUNT: usize = 64;
/// The ID in the recording and the name of that rest.
const MERGED_THREAD_NUMBER: u64 = 1;
const MERGED_THREAD_NAME: Name = *b"[ended threads]\0";
/// A process that is still alive this long after its exit request was completed is recorded again.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct TrackedThread {
    slot: &'static Slot,
    pub(super) thread: &'static Thread,
    pub(super) sampler: ThreadSampler,
    pub(super) pending_save: Option<PendingRequest>,
    pub(super) pending_export: Option<PendingRequest>,
    /// Holds the reply to its last export request.
    pub(super) reply_arena: Arena,
}

impl TrackedThread {
    fn has_edges(&self) -> bool {
        self.thread.edges.iter().next().is_some()
    }

    fn has_pending_request(&self) -> bool {
        self.pending_save.or(self.pending_export).is_some()
    }
}

pub(super) struct TrackedProcess {
    pub(super) info: ProcessInfo,
    directory: Option<ProcessDirectory>,
    name: Name,
    /// In nanoseconds, when it was last read.
    cpu_time: u64,
    pub(super) threads: Buffer<TrackedThread>,
    last_thread_number: u64,
    ended_rows: Rows,
    /// How many arcs `ended_rows` had when they were last merged.
    merged_arc_count: usize,
    ended_uncounted_calls: u64,
    /// Whether counting was ever stopped in any thread.
    was_stopped: bool,
    /// Whether its recording is due even if it holds no calls, so that an earlier run's file does
    /// not pass for this one's.
    pub(super) has_called_hook: bool,
    /// When its exit request was accepted or, later, completed.
    pub(super) exit_time: Option<Duration>,
    /// Whether a save is due now, whatever `next_save_time` and `exit_time` are.
    pub(super) is_save_urgent: bool,
    pub(super) next_save_time: Duration,
    /// `None` while the writer has taken it, and before the first save.
    pub(super) recording: Option<OwnRecording>,
}

impl TrackedProcess {
    pub(super) fn new(info: ProcessInfo, name: Name) -> Self {
        Self {
            info,
            directory: None,
            name,
            cpu_time: 0,
            threads: Buffer::new(),
            last_thread_number: MERGED_THREAD_NUMBER,
            ended_rows: Rows::new(),
            merged_arc_count: 0,
            ended_uncounted_calls: 0,
            was_stopped: false,
            has_called_hook: false,
            exit_time: None,
            is_save_urgent: false,
            next_save_time: Duration::ZERO,
            recording: None,
        }
    }

    /// Starts to track `thread`, unless there is no memory.
    pub(super) fn add_thread(
        &mut self,
        slot: &'static Slot,
        thread: &'static Thread,
        context: &PollContext<'_>,
    ) -> Option<()> {
        let mut procfs_tid = None;
        if thread.liveness.is_alive() {
            if self.directory.is_none() {
                self.directory = ProcessDirectory::find(&self.info, context.initial_status);
            }
            procfs_tid =
                (self.directory.as_ref()).and_then(|directory| directory.find_thread(thread.tid));
        }
        self.last_thread_number += 1;
        // The save at exit may have been made without this thread.
        self.is_save_urgent |= self.exit_time.is_some();
        self.threads.push(TrackedThread {
            slot,
            thread,
            sampler: ThreadSampler::new(thread, procfs_tid, self.last_thread_number, self.name),
            pending_save: None,
            pending_export: None,
            reply_arena: Arena::default(),
        })
    }

    /// Accepts the new requests of all threads. Returns whether there were any.
    pub(super) fn accept_requests(&mut self, context: &PollContext<'_>) -> bool {
        let mut has_new_request = false;
        for index in 0..self.threads.len() {
            has_new_request |= self.accept_thread_requests(index, context);
        }
        has_new_request
    }

    /// Takes samples and reaps ended threads. Returns whether any used the CPU.
    pub(super) fn poll(&mut self, context: &PollContext<'_>, memory_file: &OwnedFd) -> bool {
        let mut is_active = false;
        for index in (0..self.threads.len()).rev() {
            // Whatever a thread wrote before it ended is visible after this.
            let has_ended = context.is_finished || !self.threads[index].thread.liveness.is_alive();
            if has_ended {
                self.accept_thread_requests(index, context);
            }
            let tracked = &mut self.threads[index];
            let has_request = tracked.has_pending_request();
            self.was_stopped |= tracked.thread.was_stopped.load(Relaxed) != 0;
            if has_ended {
                is_active = true;
                self.reap_thread(index, memory_file);
            } else if let Some(directory) = self.directory.as_ref().filter(|_| !has_request) {
                is_active |= tracked.sampler.poll(directory, context);
            }
        }
        if !self.threads.is_empty() && !self.is_save_urgent {
            (self.exit_time).take_if(|&mut exit_time| context.time > exit_time + EXIT_TIMEOUT);
        }
        is_active
    }

    pub(super) fn needs_writer(&self, time: Duration) -> bool {
        self.is_save_urgent
            || time >= self.next_save_time
            || self.threads.iter().any(TrackedThread::has_pending_request)
    }

    /// Whether a thread may still register. One that has called no hook is not among `threads`.
    pub(super) fn may_be_running(&self) -> bool {
        !self.threads.is_empty()
            || self
                .directory
                .as_ref()
                .is_some_and(ProcessDirectory::is_running)
    }

    /// Copies the counts of the thread at `only_index`, or of all, unless there is no memory.
    pub(super) fn take_snapshot(&mut self, only_index: Option<usize>) -> Option<Snapshot> {
        self.refresh();
        let mut rows = Rows::new();
        let mut uncounted_calls = self.ended_uncounted_calls;
        if only_index.is_none() {
            rows.headings.extend(&self.ended_rows.headings)?;
            rows.arcs.extend(&self.ended_rows.arcs)?;
        }
        for (index, tracked) in self.threads.iter_mut().enumerate() {
            uncounted_calls += tracked.thread.uncounted_calls.load(Relaxed);
            if only_index.map_or(tracked.has_edges(), |only_index| index == only_index) {
                if let Some(directory) = &self.directory {
                    tracked.sampler.refresh(directory);
                }
                rows.add(tracked.sampler.get_heading(), tracked.thread)?;
            }
        }
        let mut unattributed_ticks = 0;
        if only_index.is_none() && !self.was_stopped {
            let process_ticks = self.cpu_time.saturating_sub(self.info.initial_cpu_time) / TICK;
            let thread_ticks = rows.headings.iter().map(|heading| heading.clock.due).sum();
            unattributed_ticks = process_ticks.saturating_sub(thread_ticks);
        }
        Some(Snapshot {
            process: self.info,
            procfs_pid: self.directory.as_ref().map(|directory| directory.pid),
            name: self.name,
            rows,
            duration: clock::read(libc::CLOCK_MONOTONIC).saturating_sub(self.info.monotonic_start),
            unattributed_ticks,
            uncounted_calls,
            has_all_threads: only_index.is_none(),
            is_exiting: self.exit_time.is_some(),
        })
    }

    /// Reads the name and the CPU time, unless they may be those of a program that it has executed.
    fn refresh(&mut self) {
        let stat = (self.directory.as_ref()).and_then(|directory| directory.read_stat(None));
        let is_alive = (self.threads.iter()).any(|tracked| tracked.thread.liveness.is_alive());
        if let Some(stat) = stat.filter(|_| is_alive) {
            self.name = stat.name;
            self.cpu_time = stat.cpu_time;
        }
    }

    /// Accepts the new requests of the thread at `index`. Returns whether it had any.
    fn accept_thread_requests(&mut self, index: usize, context: &PollContext<'_>) -> bool {
        let tracked = &mut self.threads[index];
        let thread = tracked.thread;
        let export_request = thread.export_request.take_submitted();
        let save_request = thread.save_request.take_submitted();
        if let Some(request) = export_request {
            thread.export_request.accept(request, true);
            tracked.pending_export = Some(request);
        }
        if let Some(request) = save_request {
            let directory = self.directory.as_ref();
            // The requester spins. So if its thread sleeps, the requester is a child of `vfork`,
            // which has the same thread-local storage.
            let stat = directory.and_then(|directory| tracked.sampler.read_stat(directory));
            let is_vfork_child = stat.is_some_and(|stat| matches!(stat.state, b'S' | b'D'));
            let status = directory
                .and_then(|directory| directory.read_status(Some(tracked.sampler.procfs_tid?)));
            let has_initial_filters = status
                .is_some_and(|status| status.seccomp_state == context.initial_status.seccomp_state);
            if request.options & option::FIRST_CALL != 0 {
                self.has_called_hook = true;
            }
            if request.options & option::EXITING != 0 && !is_vfork_child {
                self.exit_time = Some(context.time);
                self.is_save_urgent = true;
                if let Some(top) = thread.stack.get_top_checked() {
                    let frames = thread.stack.iter_inwards(top).chain([top]);
                    frames.for_each(stack::mark_abandoned);
                }
            }
            (thread.save_request).accept(request, has_initial_filters && !is_vfork_child);
            tracked.pending_save = Some(request);
        }
        export_request.or(save_request).is_some()
    }

    /// Keeps only the rows of the ended thread at `index`, unless there is no memory for them.
    fn reap_thread(&mut self, index: usize, memory_file: &OwnedFd) -> Option<()> {
        let tracked = &self.threads[index];
        if tracked.has_edges() {
            let mut heading = tracked.sampler.get_heading();
            if self.ended_rows.headings.len() >= MAX_ENDED_THREAD_COUNT {
                heading.tid = 0;
                heading.clock.thread = MERGED_THREAD_NUMBER;
                heading.name = MERGED_THREAD_NAME;
            }
            self.ended_rows.add(heading, tracked.thread)?;
        }
        let tracked = self.threads.swap_remove(index);
        self.ended_uncounted_calls += tracked.thread.uncounted_calls.load(Relaxed);
        tracked.reply_arena.free(memory_file);
        tracked.slot.unregister();
        self.is_save_urgent |= self.threads.is_empty() && self.exit_time.is_none();
        if self.ended_rows.arcs.len() > 2 * self.merged_arc_count {
            self.ended_rows.merge();
            self.merged_arc_count = self.ended_rows.arcs.len();
        }
        Some(())
    }
}
