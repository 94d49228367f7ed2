// SPDX-License-Identifier: MIT OR Apache-2.0

//! The collector's second thread, which encodes and writes recordings while it holds no lock.

use core::mem;
use core::sync::atomic::Ordering::Acquire;
use core::time::Duration;

use rustix::io::Errno;

use super::object_files::FileResolver;
use super::own_recording::OwnRecording;
use super::process::TrackedThread;
use super::{Collector, launch};
use crate::buffer::Buffer;
use crate::shared::arena::Arena;
use crate::shared::request::{PendingRequest, option};
use crate::{clock, output};

/// The time between saves: well under a second, to leave time for writing one.
const SAVE_INTERVAL: Duration = Duration::from_millis(500);
/// The collector keeps standard error until its first successful save, but no longer than this.
/// Otherwise a reader of that pipe would not see a daemon close it.
const STANDARD_ERROR_TIMEOUT: Duration = Duration::from_secs(1);

struct Writer<'a> {
    collector: &'a Collector,
    files: FileResolver,
    has_standard_error: bool,
}

/// Serves every process, and ends the collector when none is left.
pub(super) fn run(collector: &Collector) -> ! {
    let deadline = clock::get_monotonic_time() + STANDARD_ERROR_TIMEOUT;
    let mut writer = Writer {
        collector,
        files: FileResolver::new(collector.destination),
        has_standard_error: collector.has_standard_error,
    };
    loop {
        let wakeup_count = collector.writer_futex.load(Acquire);
        let state = collector.state.lock();
        let (process_count, is_finished) = (state.processes.len(), state.is_finished);
        drop(state);
        // In reverse, since a removal moves the last process.
        for index in (0..process_count).rev() {
            while writer.export_process(index).is_some() {}
            writer.save_process(index);
        }
        if is_finished {
            launch::exit_with(Ok(()));
        }
        if clock::get_monotonic_time() > deadline {
            writer.close_standard_error();
        }
        clock::wait_on_futex(&collector.writer_futex, wakeup_count, SAVE_INTERVAL);
    }
}

fn find_thread(threads: &mut [TrackedThread], number: u64) -> Option<&mut TrackedThread> {
    (threads.iter_mut()).find(|tracked| tracked.sampler.number == number)
}

impl Writer<'_> {
    /// Serves one export request of the process at `index`, if it has any.
    fn export_process(&mut self, index: usize) -> Option<()> {
        let memory_file = &self.collector.memory_file;
        let mut state = self.collector.state.lock();
        let process = &mut state.processes[index];
        let thread_index =
            (process.threads.iter()).position(|tracked| tracked.pending_export.is_some())?;
        let tracked = &mut process.threads[thread_index];
        let (request, number) = (tracked.pending_export.take()?, tracked.sampler.number);
        mem::take(&mut tracked.reply_arena).free(memory_file);
        let is_only_thread = request.options & option::ONLY_THREAD != 0;
        let snapshot = process.take_snapshot(is_only_thread.then_some(thread_index));
        drop(state);

        let arena = Arena::default();
        let reply = snapshot.and_then(|mut snapshot| {
            let bytes = snapshot.encode(&mut self.files)?;
            let reply = arena.allocate_array(bytes.len())?;
            reply.copy_from_slice(&bytes);
            Some(&*reply)
        });

        let mut state = self.collector.state.lock();
        match find_thread(&mut state.processes[index].threads, number) {
            Some(tracked) => {
                tracked.reply_arena = arena;
                (tracked.thread.export_request).complete(request, reply.ok_or(Errno::NOMEM));
            }
            None => arena.free(memory_file),
        }
        Some(())
    }

    /// Updates the own recording of the process at `index` if that is due, or forgets the process
    /// if it has ended.
    fn save_process(&mut self, index: usize) {
        let time = clock::get_monotonic_time();
        let mut state = self.collector.state.lock();
        let process = &mut state.processes[index];
        let mut requests = Buffer::<(u64, PendingRequest)>::new();
        for tracked in process.threads.iter_mut() {
            let number = tracked.sampler.number;
            (tracked.pending_save)
                .take_if(|&mut request| requests.push((number, request)).is_some());
        }
        let is_urgent = mem::take(&mut process.is_save_urgent) || !requests.is_empty();
        if !is_urgent && time < process.next_save_time {
            return;
        }
        process.next_save_time = time + SAVE_INTERVAL;
        let is_alive = !process.threads.is_empty();
        let is_exiting = process.exit_time.is_some();
        if !is_urgent && (is_exiting || !is_alive) {
            if !process.may_be_running() {
                state.processes.swap_remove(index);
            }
            return;
        }
        let has_called_hook = process.has_called_hook;
        let snapshot = process.take_snapshot(None);
        let mut recording = process.recording.take().unwrap_or_else(OwnRecording::new);
        drop(state);

        let is_exit = |request: &PendingRequest| request.options & option::EXITING != 0;
        let is_dump = requests.iter().any(|(_, request)| request.options == 0);
        let destination = self.collector.destination;
        let result = snapshot.ok_or(Errno::NOMEM).and_then(|mut snapshot| {
            if destination.is_stream
                || !(is_dump || recording.is_outdated(&snapshot, has_called_hook))
            {
                return Ok(());
            }
            recording.write(&mut snapshot, is_alive, destination, &mut self.files)?;
            self.close_standard_error();
            Ok(())
        });
        if is_exiting || !is_alive {
            recording.unlock();
        }
        if let (Err(error), true) = (result, self.has_standard_error) {
            if !mem::replace(&mut recording.has_reported_error, true) {
                output::print_error(recording.get_path(), error);
            }
        }

        let mut state = self.collector.state.lock();
        let process = &mut state.processes[index];
        if is_exiting && requests.iter().any(|(_, request)| is_exit(request)) {
            // The process could not exit during the write, however long that took.
            process.exit_time = Some(clock::get_monotonic_time());
        }
        for &(number, request) in requests.iter() {
            // An exiting thread prints the error that it gets.
            let is_reported = is_exit(&request) && recording.has_reported_error;
            let result = if is_reported { Ok(()) } else { result };
            if let Some(tracked) = find_thread(&mut process.threads, number) {
                (tracked.thread.save_request).complete(request, result.map(|()| &[][..]));
            }
        }
        process.recording = Some(recording);
    }

    fn close_standard_error(&mut self) {
        if mem::take(&mut self.has_standard_error) {
            // SAFETY: Only this thread uses the descriptor, and no longer does.
            unsafe { rustix::io::close(libc::STDERR_FILENO) };
        }
    }
}
