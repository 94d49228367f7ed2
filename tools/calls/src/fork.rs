// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gives the child of a `fork` counts of its own, with no system call.
//!
//! The parent's shadow stack is in shared memory, and changes as soon as `fork` returns. So it is
//! copied to private memory beforehand, of which the child inherits a snapshot.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, compiler_fence};

use crate::shared::registry::ProcessInfo;
use crate::thread::{FrameSnapshot, Thread};
use crate::{clock, process, shared, tls};

/// A child inherits this many of the innermost frames.
const MAX_FRAME_COUNT: usize = 1024;
/// The frames of all the forks that are in progress at once.
const BUFFER_CAPACITY: usize = 2 * MAX_FRAME_COUNT;

struct SnapshotBuffer([UnsafeCell<MaybeUninit<Option<FrameSnapshot>>>; BUFFER_CAPACITY]);

// SAFETY: A thread accesses only the range that it has reserved.
unsafe impl Sync for SnapshotBuffer {}

static BUFFER: SnapshotBuffer =
    SnapshotBuffer([const { UnsafeCell::new(MaybeUninit::uninit()) }; BUFFER_CAPACITY]);
/// The number of forks in progress in the high half, and of reserved frames in the low half.
static BUFFER_USAGE: AtomicU32 = AtomicU32::new(0);
const ONE_FORK: u32 = 1 << 16;

/// What the handler before a fork passes to that in the child. Its initial value is all zeros.
#[repr(C)]
pub(crate) struct ForkState {
    /// Zero if the parent's hooks are disabled, else [`ProcessInfo::min_fork_time`].
    min_fork_time: Cell<u64>,
    first_index: Cell<usize>,
    frame_count: Cell<usize>,
    /// The forking thread's own setting, if it has counts.
    is_counting: Cell<Option<bool>>,
}

pub(crate) fn install_handlers() {
    // SAFETY: The library is never unloaded.
    unsafe { libc::pthread_atfork(Some(prepare_fork), Some(resume_parent), Some(start_child)) };
}

/// Replaces `BUFFER_USAGE` atomically with the result of `update`, and returns its old value.
fn update_usage(update: impl Fn(u32) -> u32) -> u32 {
    loop {
        let usage = BUFFER_USAGE.load(Acquire);
        let result = BUFFER_USAGE.compare_exchange(usage, update(usage), AcqRel, Acquire);
        if result.is_ok() {
            return usage;
        }
    }
}

extern "C" fn prepare_fork() {
    let iter_frames = || {
        let thread = tls::get_current_thread().into_iter();
        thread.flat_map(|thread| thread.stack.iter_outwards())
    };
    let depth = iter_frames().take(MAX_FRAME_COUNT).count();
    let get_used_count = |usage: u32| (usage % ONE_FORK) as usize;
    let get_frame_count = |usage| depth.min(BUFFER_CAPACITY - get_used_count(usage));
    let usage = update_usage(|usage| usage + ONE_FORK + get_frame_count(usage) as u32);
    let (first_index, frame_count) = (get_used_count(usage), get_frame_count(usage));
    let mut frames = iter_frames();
    for cell in &BUFFER.0[first_index..][..frame_count] {
        let snapshot = frames.next().and_then(FrameSnapshot::capture);
        // SAFETY: This thread has reserved the cell.
        unsafe { cell.get().write(MaybeUninit::new(snapshot)) };
    }

    let state = &tls::get_locals().fork_state;
    let poll_time = tls::are_hooks_enabled().then(|| shared::get_header().poll_time.load(Relaxed));
    state.min_fork_time.set(poll_time.unwrap_or(0));
    state.first_index.set(first_index);
    state.frame_count.set(frame_count);
    let thread = tls::get_current_thread();
    (state.is_counting).set(thread.map(Thread::is_counting));
}

extern "C" fn resume_parent() {
    update_usage(|usage| {
        if usage < 2 * ONE_FORK {
            0
        } else {
            usage - ONE_FORK
        }
    });
}

extern "C" fn start_child() {
    // The kernel has done so already, unless it is emulated and lacks `MADV_WIPEONFORK`.
    tls::set_hooks_enabled(false);
    compiler_fence(Acquire);
    BUFFER_USAGE.store(0, Relaxed);
    let state = &tls::get_locals().fork_state;
    if state.min_fork_time.get() == 0 {
        return;
    }
    let info = ProcessInfo {
        id: process::allocate_process_id(),
        pid: process::get_tid(),
        // Only the coarse clocks never make a system call.
        monotonic_start: clock::read(libc::CLOCK_MONOTONIC_COARSE),
        realtime_start: clock::read(libc::CLOCK_REALTIME_COARSE),
        initial_cpu_time: 0,
        min_fork_time: state.min_fork_time.get(),
    };
    let restore_thread = |thread: &Thread| {
        if let Some(is_counting) = state.is_counting.get() {
            thread.set_counting(is_counting);
        }
        let cells = &BUFFER.0[state.first_index.get()..][..state.frame_count.get()];
        for cell in cells.iter().rev() {
            // SAFETY: `prepare_fork` has initialised the cell.
            if let Some(frame) = unsafe { (*cell.get()).assume_init_ref() } {
                thread.restore_frame(frame);
            }
        }
    };
    // SAFETY: The hooks are disabled, and this is the child's only thread.
    unsafe { process::start_process(info, restore_thread) };
}
