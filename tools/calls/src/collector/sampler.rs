// SPDX-License-Identifier: MIT OR Apache-2.0

//! Charges one thread's CPU time to the functions on its shadow stack.

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use super::PollContext;
use super::procfs::{CpuUsage, Name, ProcessDirectory, TaskStat};
use super::rows::Heading;
use crate::stack::Frame;
use crate::thread::{Edge, Thread};
use crate::wire::calls::{Clock, TICK};

/// The most that one sample stands for. If the collector was delayed for longer, one function is
/// not to get all that time: the rest shows as not sampled.
const MAX_SAMPLE_TICKS: u64 = 50;
/// A thread is idle after this many polls without a change of its CPU usage or its top frame.
const IDLE_POLL_COUNT: u32 = 25;
/// An idle thread's CPU usage is read at only one of this many polls.
const IDLE_POLL_DIVISOR: u64 = 8;

pub(super) struct ThreadSampler {
    thread: &'static Thread,
    /// Its ID in the collector's `/proc`, if it was found.
    pub(super) procfs_tid: Option<i32>,
    /// Its ID in the recording.
    pub(super) number: u64,
    name: Name,
    usage: Option<CpuUsage>,
    /// The nanoseconds of CPU time since its last sample.
    pending_time: u64,
    /// The CPU time up to its last sample, while it was counting.
    counted_ticks: u64,
    /// The sampled part of that in which its stack was empty.
    outside_ticks: u64,
    sample_count: u64,
    was_sleeping: bool,
    /// The address and the call count of the top frame's edge at the last poll.
    top_edge: Option<(usize, u64)>,
    unchanged_poll_count: u32,
}

impl ThreadSampler {
    pub(super) fn new(
        thread: &'static Thread,
        procfs_tid: Option<i32>,
        number: u64,
        name: Name,
    ) -> Self {
        Self {
            thread,
            procfs_tid,
            number,
            name,
            usage: None,
            pending_time: 0,
            counted_ticks: 0,
            outside_ticks: 0,
            sample_count: 0,
            was_sleeping: false,
            top_edge: None,
            unchanged_poll_count: 0,
        }
    }

    /// Takes a sample if the thread is running. Returns whether it has used the CPU.
    pub(super) fn poll(&mut self, directory: &ProcessDirectory, context: &PollContext<'_>) -> bool {
        let (_, edge) = self.read_top_frame().unzip();
        let top_edge =
            (edge.flatten()).map(|edge| (ptr::from_ref(edge).addr(), edge.calls.load(Relaxed)));
        self.unchanged_poll_count = self.unchanged_poll_count.saturating_add(1);
        if top_edge != self.top_edge {
            self.top_edge = top_edge;
            self.unchanged_poll_count = 0;
        }
        let is_idle = self.unchanged_poll_count > IDLE_POLL_COUNT;
        if is_idle && (context.index + self.number) % IDLE_POLL_DIVISOR != 0 {
            return false;
        }
        // What a thread used before it registered is not the time of any instrumented function.
        let max_initial_time = (context.time - context.previous_time).as_nanos() as u64;
        let has_run = self.update_usage(directory, max_initial_time);
        if has_run {
            self.unchanged_poll_count = 0;
        }
        // A thread that has been woken but has not run yet is still in the function that sleeps.
        if has_run || !self.was_sleeping {
            self.sample(directory);
        }
        has_run
    }

    /// Brings the name and the CPU time up to date, without taking a sample.
    pub(super) fn refresh(&mut self, directory: &ProcessDirectory) {
        self.update_usage(directory, 0);
        self.read_stat(directory);
    }

    /// Reads the thread's `stat`, and keeps its name and scheduling policy.
    pub(super) fn read_stat(&mut self, directory: &ProcessDirectory) -> Option<TaskStat> {
        let stat = directory.read_stat(Some(self.procfs_tid?))?;
        // After `exec`, the ID is that of another program.
        self.thread.liveness.is_alive().then_some(())?;
        self.name = stat.name;
        (self.thread.is_realtime).store(stat.is_realtime.into(), Relaxed);
        Some(stat)
    }

    pub(super) fn get_heading(&self) -> Heading {
        let pending_ticks = if self.thread.is_counting() {
            self.pending_time / TICK
        } else {
            0
        };
        Heading {
            tid: self.thread.tid,
            name: self.name,
            clock: Clock {
                thread: self.number,
                due: self.counted_ticks + pending_ticks,
                outside: self.outside_ticks,
            },
        }
    }

    fn read_top_frame(&self) -> Option<(&'static Frame, Option<&'static Edge>)> {
        let top = self.thread.stack.get_top_checked()?;
        Some((top, top.edge()))
    }

    /// Adds the CPU time since the last reading to the pending time, or at most `max_initial_time`
    /// if there was none. Returns whether the thread has run.
    fn update_usage(&mut self, directory: &ProcessDirectory, max_initial_time: u64) -> bool {
        let usage = self
            .procfs_tid
            .and_then(|tid| directory.read_cpu_usage(tid));
        let Some(usage) = usage.filter(|_| self.thread.liveness.is_alive()) else {
            return false;
        };
        let previous_usage = self.usage.replace(usage);
        self.pending_time += match previous_usage {
            Some(previous_usage) => usage.cpu_time.saturating_sub(previous_usage.cpu_time),
            None => usage.cpu_time.min(max_initial_time),
        };
        previous_usage != Some(usage)
    }

    fn sample(&mut self, directory: &ProcessDirectory) -> Option<()> {
        let (top, top_edge) = self.read_top_frame()?;
        let is_counting = self.thread.is_counting();
        self.was_sleeping = self.read_stat(directory)?.state != b'R';
        let ticks = self.pending_time / TICK;
        if self.was_sleeping || ticks == 0 {
            return None;
        }
        self.pending_time %= TICK;
        if is_counting {
            self.counted_ticks += ticks;
            let ticks = ticks.min(MAX_SAMPLE_TICKS);
            match top_edge {
                Some(edge) => self.charge_stack(ticks, top, edge),
                None => self.outside_ticks += ticks,
            }
        }
        Some(())
    }

    /// Charges `ticks` to the stack, which ended with `top_edge` in the frame `top` a moment ago.
    fn charge_stack(&mut self, ticks: u64, top: &Frame, top_edge: &'static Edge) {
        top_edge.own.fetch_add(ticks, Relaxed);
        self.sample_count += 1;
        let outer_edges = self.thread.stack.iter_inwards(top).filter_map(Frame::edge);
        for edge in outer_edges.chain([top_edge]) {
            let is_outermost_call = edge.callee.get().is_some_and(|function| {
                function.last_sample.swap(self.sample_count, Relaxed) != self.sample_count
            });
            if is_outermost_call {
                edge.total.fetch_add(ticks, Relaxed);
            }
        }
    }
}
