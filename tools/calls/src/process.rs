// SPDX-License-Identifier: MIT OR Apache-2.0

//! The state of the counted process, from its start to its exit.
//!
//! System calls are made here only by the constructor, before the program can have installed a
//! seccomp filter, dropped privileges or changed its root directory.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, fence};

use rustix::fd::OwnedFd;
use rustix::io::Errno;

use crate::output::{self, Destination};
use crate::shared::registry::{self, ProcessInfo};
use crate::thread::Thread;
use crate::{clock, collector, fork, shared, tls};

const DEFAULT_MEMORY_MB: usize = 256;
const MAX_MEMORY_MB: usize = 1 << 20;

// These priorities put the library's start before the program's constructors, and its end after
// the program's destructors.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static CONSTRUCTOR: extern "C" fn() = run_constructor;
#[used]
#[unsafe(link_section = ".fini_array.00100")]
static DESTRUCTOR: extern "C" fn() = run_destructor;

static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);
/// Whether a new thread counts.
static IS_COUNTING: AtomicBool = AtomicBool::new(true);
/// Whether any hook has taken its slow path.
static HAS_CALLED_HOOK: AtomicBool = AtomicBool::new(false);
/// Whether the collector runs, and is still to be told of the program's first call.
static NEEDS_FIRST_SAVE: AtomicBool = AtomicBool::new(false);
static HAS_EXITED: AtomicBool = AtomicBool::new(false);

static INFO: StartupCell<ProcessInfo> = StartupCell::new();
/// The shared memory's file, until the collector has it.
static MEMORY_FILE: StartupCell<Result<OwnedFd, Errno>> = StartupCell::new();
static DESTINATION: StartupCell<Destination> = StartupCell::new();

/// A value that changes only while no other thread uses the library: at startup, or after a fork.
struct StartupCell<T>(UnsafeCell<Option<T>>);

// SAFETY: `replace` requires exclusive access, and no value here is tied to a thread.
unsafe impl<T> Sync for StartupCell<T> {}

impl<T> StartupCell<T> {
    const fn new() -> Self {
        Self(UnsafeCell::new(None))
    }

    fn get(&self) -> Option<&T> {
        // SAFETY: `replace` does not run while the reference is in use.
        unsafe { (*self.0.get()).as_ref() }
    }

    /// # Safety
    ///
    /// Nothing else accesses the cell meanwhile, or holds a reference from [`Self::get`].
    unsafe fn replace(&self, value: Option<T>) -> Option<T> {
        // SAFETY: By the caller's promise.
        unsafe { self.0.get().replace(value) }
    }
}

/// Returns whether this process counts calls. The first call creates the shared memory, since other
/// libraries' constructors and the allocator may call hooks before this library's constructor runs.
pub(crate) fn enable_hooks() -> bool {
    if !IS_INITIALIZED.load(Relaxed) && !IS_INITIALIZED.swap(true, SeqCst) {
        initialize();
    }
    tls::are_hooks_enabled()
}

#[cold]
fn initialize() {
    let file = shared::create(parse_memory_mb().unwrap_or(DEFAULT_MEMORY_MB) << 20);
    let is_created = file.is_ok();
    // SAFETY: This runs once, and the hooks are not enabled yet.
    unsafe { MEMORY_FILE.replace(Some(file)) };
    if is_created {
        let boot_time = clock::read(libc::CLOCK_BOOTTIME);
        shared::get_header().poll_time.store(boot_time, Relaxed);
        tls::disable_hooks_on_fork();
        let info = ProcessInfo {
            id: allocate_process_id(),
            pid: rustix::process::getpid().as_raw_nonzero().get(),
            monotonic_start: clock::read(libc::CLOCK_MONOTONIC),
            realtime_start: clock::read(libc::CLOCK_REALTIME),
            initial_cpu_time: clock::read(libc::CLOCK_PROCESS_CPUTIME_ID),
            min_fork_time: 0,
        };
        // SAFETY: This runs once, and the hooks are not enabled yet.
        unsafe { start_process(info, |_| {}) };
    }
}

/// Returns the limit on the shared memory, unless `RPROF_CALLS_MEMORY_MB` is invalid.
fn parse_memory_mb() -> Option<usize> {
    let memory_mb = match get_variable(c"RPROF_CALLS_MEMORY_MB").trim_ascii() {
        b"" => DEFAULT_MEMORY_MB,
        text => core::str::from_utf8(text).ok()?.parse().ok()?,
    };
    Some(memory_mb.min(MAX_MEMORY_MB)).filter(|&memory_mb| memory_mb > 0)
}

pub(crate) fn allocate_process_id() -> u64 {
    shared::get_header().process_count.fetch_add(1, Relaxed) + 1
}

/// Starts to count as the process `info`. `restore_thread` gets the calling thread's new counts.
///
/// # Safety
///
/// The hooks are disabled, and no other thread is inside the library.
pub(crate) unsafe fn start_process(info: ProcessInfo, restore_thread: impl FnOnce(&Thread)) {
    // SAFETY: By the caller's promise.
    unsafe { INFO.replace(Some(info)) };
    HAS_CALLED_HOOK.store(false, Relaxed);
    NEEDS_FIRST_SAVE.store(false, Relaxed);
    HAS_EXITED.store(false, Relaxed);
    tls::get_locals().clear_thread();
    register_new_thread().map(restore_thread);
    fence(SeqCst);
    tls::set_hooks_enabled(true);
}

extern "C" fn run_constructor() {
    let _errno = output::ErrnoGuard::save();
    enable_hooks();
    if !matches!(
        get_variable(c"RPROF_CALLS_STOPPED").trim_ascii(),
        b"" | b"0"
    ) {
        set_counting(false);
    }
    if parse_memory_mb().is_none() {
        output::print_line(&[b"ignoring RPROF_CALLS_MEMORY_MB, which is not a positive integer"]);
    }
    // SAFETY: The constructor runs once, and the hooks use neither cell after initialisation.
    let file = unsafe {
        DESTINATION.replace(Some(Destination::new(get_variable(c"RPROF_CALLS"))));
        MEMORY_FILE.replace(None)
    };
    let (Some(file), Some(destination)) = (file, DESTINATION.get()) else {
        return;
    };
    let file = match file {
        Ok(file) => file,
        Err(error) => return output::print_error(destination.get_path(), error),
    };
    if let Err(error) = collector::spawn(file, destination) {
        tls::set_hooks_enabled(false);
        let cause = output::describe_error(error);
        return output::print_line(&[b"cannot start the collector process: ", cause]);
    }
    fork::install_handlers();
    if let Some(thread) = tls::get_current_thread() {
        (thread.is_realtime).store(collector::has_realtime_policy().into(), Relaxed);
    }
    NEEDS_FIRST_SAVE.store(true, SeqCst);
    if HAS_CALLED_HOOK.load(SeqCst) {
        request_first_save();
    }
}

fn get_variable(name: &CStr) -> &'static [u8] {
    // SAFETY: The value is a string or null, and is used before the program can change it.
    let value = unsafe {
        libc::getenv(name.as_ptr())
            .as_ref()
            .map(|start| CStr::from_ptr(start))
    };
    value.map_or(b"", CStr::to_bytes)
}

/// Returns where the process's own recording goes, once the constructor has run.
pub(crate) fn get_destination() -> Option<&'static Destination> {
    DESTINATION.get()
}

/// Returns the calling thread's ID from its control block, without `gettid`.
pub(crate) fn get_tid() -> i32 {
    let mut clock = 0;
    // SAFETY: The calling thread exists, and the call only fills `clock`.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
    // The kernel's encoding of a CPU clock.
    !(clock >> 3)
}

/// Returns the calling thread's counts, which are created if it has none. The hooks must be enabled.
pub(crate) fn register_current_thread() -> Option<&'static Thread> {
    tls::get_current_thread().or_else(register_new_thread)
}

fn register_new_thread() -> Option<&'static Thread> {
    let thread = Thread::create(*INFO.get()?, get_tid())?;
    registry::register(thread)?;
    // `set_counting` may run in another thread meanwhile.
    loop {
        let is_counting = IS_COUNTING.load(SeqCst);
        thread.set_counting(is_counting);
        fence(SeqCst);
        if is_counting == IS_COUNTING.load(SeqCst) {
            break;
        }
    }
    if !tls::get_locals().install_thread(thread) {
        thread.liveness.abandon();
        return tls::get_current_thread();
    }
    thread.liveness.acquire();
    Some(thread)
}

/// Calls `visit` for each thread of this process that has counts.
pub(crate) fn visit_threads(visit: impl FnMut(&Thread)) {
    if let Some(info) = INFO.get().filter(|_| tls::are_hooks_enabled()) {
        registry::visit_threads(info.id, visit);
    }
}

/// Starts or stops every thread, also those that start later.
pub(crate) fn set_counting(is_counting: bool) {
    IS_COUNTING.store(is_counting, SeqCst);
    visit_threads(|thread| thread.set_counting(is_counting));
}

pub(crate) fn record_first_call() {
    if !HAS_CALLED_HOOK.load(Relaxed) {
        HAS_CALLED_HOOK.store(true, SeqCst);
        request_first_save();
    }
}

fn request_first_save() {
    if NEEDS_FIRST_SAVE.swap(false, SeqCst) {
        register_current_thread().map(output::save_at_first_call);
    }
}

/// Records a call for which there was no memory: in the calling thread, or else in any other.
pub(crate) fn record_uncounted_call() {
    let mut remaining_count = 1;
    let mut record = |thread: &Thread| {
        if thread.liveness.is_alive() {
            let count = core::mem::take(&mut remaining_count);
            thread.uncounted_calls.fetch_add(count, Relaxed);
        }
    };
    match tls::get_current_thread() {
        Some(thread) => record(thread),
        None => visit_threads(record),
    }
}

/// The destructors of shared libraries are yet to run, but a new exit handler runs after them.
extern "C" fn run_destructor() {
    unsafe extern "C" {
        fn __cxa_atexit(handler: extern "C" fn(), argument: usize, library: usize) -> c_int;
    }
    // SAFETY: The handler ignores its argument, and belongs to no library that could be unloaded.
    if unsafe { __cxa_atexit(run_exit_handler, 0, 0) } != 0 {
        run_exit_handler();
    }
}

/// In a static program `exit` goes on to call the interposed `_exit`, which is then to do nothing.
extern "C" fn run_exit_handler() {
    handle_exit();
    HAS_EXITED.store(true, Relaxed);
}

/// Waits until the recording is complete, so that whoever waits for this process can read it.
pub(crate) fn handle_exit() {
    let mut has_calls = HAS_CALLED_HOOK.load(Relaxed);
    // The child of a fork may have called only along the edges of its inherited stack.
    visit_threads(|thread| {
        has_calls = has_calls || thread.edges.iter().any(|edge| edge.calls.load(Relaxed) > 0);
    });
    if has_calls && tls::are_hooks_enabled() && !HAS_EXITED.load(Relaxed) {
        let _errno = output::ErrnoGuard::save();
        register_current_thread().map(output::save_at_exit);
    }
}
