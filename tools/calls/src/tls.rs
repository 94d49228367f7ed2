// SPDX-License-Identifier: MIT OR Apache-2.0

//! The library's thread-local variables, and the switch that enables the hooks in a process.

use core::arch::global_asm;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::mm::{self, Advice};

use crate::arch::{self, PageAligned};
use crate::fork::ForkState;
use crate::thread::Thread;

/// Its initial value is all zeros.
#[repr(C)]
pub(crate) struct ThreadLocals {
    /// The address of the thread's [`Thread`], or zero. `arch` expects it first.
    thread: AtomicUsize,
    signal_stack_start: AtomicUsize,
    signal_stack_size: AtomicUsize,
    pub(crate) fork_state: ForkState,
}

global_asm!(
    ".pushsection .tbss.rprof_calls_locals, \"awT\", @nobits",
    ".globl rprof_calls_locals",
    ".hidden rprof_calls_locals",
    ".p2align 3",
    "rprof_calls_locals: .zero {size}",
    ".popsection",
    size = const size_of::<ThreadLocals>(),
);

/// All ones while the hooks are enabled, else zero.
///
/// The kernel zeroes its page in the child of every fork, also of one that runs no `pthread_atfork`
/// handler. So no child writes to its parent's counts, which are in shared memory.
static THREAD_MASK: PageAligned<AtomicUsize> = PageAligned(AtomicUsize::new(0));

/// Has the kernel disable the hooks in the children of later forks.
pub(crate) fn disable_hooks_on_fork() {
    let start = ptr::from_ref(&THREAD_MASK).cast_mut().cast();
    // SAFETY: The pages hold nothing but the mask, for which zero is valid.
    _ = unsafe { mm::madvise(start, size_of_val(&THREAD_MASK), Advice::LinuxWipeOnFork) };
}

pub(crate) fn set_hooks_enabled(is_enabled: bool) {
    let mask = if is_enabled { usize::MAX } else { 0 };
    THREAD_MASK.0.store(mask, Relaxed);
}

pub(crate) fn are_hooks_enabled() -> bool {
    THREAD_MASK.0.load(Relaxed) != 0
}

/// Returns the calling thread's counts, if it has any and the hooks are enabled.
#[inline(always)]
pub(crate) fn get_current_thread() -> Option<&'static Thread> {
    let address = arch::load_thread_address(&THREAD_MASK.0);
    // SAFETY: A `Thread` is freed only after its thread has ended.
    unsafe { (address as *const Thread).as_ref() }
}

/// Returns the calling thread's variables. The reference must not leave the thread.
pub(crate) fn get_locals() -> &'static ThreadLocals {
    // SAFETY: The variable has this size and alignment, and zeros are valid.
    unsafe { &*arch::get_locals_address().cast() }
}

impl ThreadLocals {
    /// Sets the thread's counts, unless a signal handler has done so. Returns whether it did.
    pub(crate) fn install_thread(&self, thread: &'static Thread) -> bool {
        let address = ptr::from_ref(thread) as usize;
        let result = self.thread.compare_exchange(0, address, Relaxed, Relaxed);
        result.is_ok()
    }

    pub(crate) fn clear_thread(&self) {
        self.thread.store(0, Relaxed);
    }

    /// Returns the range that the thread last passed to `sigaltstack`.
    pub(crate) fn get_signal_stack(&self) -> Range<usize> {
        let start = self.signal_stack_start.load(Relaxed);
        start..start.wrapping_add(self.signal_stack_size.load(Relaxed))
    }

    pub(crate) fn set_signal_stack(&self, start: usize, size: usize) {
        self.signal_stack_start.store(start, Relaxed);
        self.signal_stack_size.store(size, Relaxed);
    }
}
