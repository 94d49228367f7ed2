// SPDX-License-Identifier: MIT OR Apache-2.0

//! Starts the collector as a daemon that the program does not see: no `SIGCHLD`, no child for
//! `wait`, and no copy of its descriptors.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::fmt::Write;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Release;
use core::{mem, ptr};

use rustix::fd::{FromRawFd, IntoRawFd, OwnedFd};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{self, Pid, Resource, WaitOptions};

use super::mutex::Mutex;
use super::procfs::ProcessDirectory;
use super::{Collector, State, writer};
use crate::buffer::Buffer;
use crate::file::Path;
use crate::output::Destination;
use crate::signals::SignalGuard;
use crate::{shared, syscall, tls};

const PROCESS_NAME: &CStr = c"rprof-calls";
const WRITER_STACK_SIZE: usize = 256 * 1024;

unsafe extern "C" {
    /// `fork` without the `pthread_atfork` handlers.
    fn _Fork() -> libc::pid_t;
    fn closefrom(first_descriptor: c_int);
    static program_invocation_name: *mut c_char;
}

/// Starts the collector of the shared memory in `memory_file`.
pub(crate) fn spawn(memory_file: OwnedFd, destination: &'static Destination) -> Result<(), Errno> {
    // After `unshare(CLONE_NEWPID)` the first child is the namespace's init, which is the program's
    // to start.
    let get_inode = |path: &CStr| fs::stat(path).ok().map(|status| status.st_ino);
    if get_inode(c"/proc/self/ns/pid") != get_inode(c"/proc/self/ns/pid_for_children") {
        return Err(Errno::CHILD);
    }
    // The collector inherits the blocked signals, and never unblocks them.
    let _signals = SignalGuard::block_all(&[libc::SIGCHLD]);
    let adopts_orphans =
        process::getpid().is_init() || matches!(process::child_subreaper(), Ok(Some(_)));
    if adopts_orphans {
        // `wait` ignores a child that has no exit signal, but adoption would give it one.
        // SAFETY: With no flags this is a fork, and the child never returns to the program.
        let pid = unsafe { libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) };
        return match check_status(pid as c_int)? {
            0 => exit_with(detach(memory_file, destination).and_then(run)),
            _ => Ok(()),
        };
    }
    // SAFETY: The child never returns to the program.
    let Some(child_pid) = Pid::from_raw(check_status(unsafe { _Fork() })?) else {
        exit_with(detach(memory_file, destination).and_then(|collector| {
            // SAFETY: Neither process returns to the program.
            match check_status(unsafe { _Fork() })? {
                0 => run(collector),
                _ => Ok(()),
            }
        }))
    };
    // It fails with ECHILD if the program ignores SIGCHLD.
    let status = io::retry_on_intr(|| process::waitpid(Some(child_pid), WaitOptions::empty()));
    match status
        .ok()
        .flatten()
        .map(|(_, status)| status.exit_status())
    {
        None | Some(Some(0)) => Ok(()),
        Some(Some(errno)) => Err(Errno::from_raw_os_error(errno)),
        Some(None) => Err(Errno::CANCELED),
    }
}

/// Converts the return value of a C library function.
fn check_status(status: c_int) -> Result<c_int, Errno> {
    match status {
        0.. => Ok(status),
        _ => Err(Errno::from_raw_os_error(syscall::get_errno())),
    }
}

/// Ends the process with the `errno` of `result`, without the program's exit handlers.
pub(super) fn exit_with(result: Result<(), Errno>) -> ! {
    syscall::exit_group(result.err().map_or(0, Errno::raw_os_error))
}

/// Releases what a child has inherited from the program, apart from standard error.
fn detach(inherited_file: OwnedFd, destination: &'static Destination) -> Result<Collector, Errno> {
    tls::set_hooks_enabled(false);
    _ = process::setsid();
    _ = process::chdir(c"/");
    // Each process of the program takes two descriptors.
    let mut limit = process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    _ = process::setrlimit(Resource::Nofile, limit);

    let inherited_descriptor = inherited_file.into_raw_fd();
    // SAFETY: The call takes no pointer.
    let is_open = unsafe { libc::fcntl(libc::STDERR_FILENO, libc::F_GETFD) } >= 0;
    let has_standard_error = is_open && inherited_descriptor != libc::STDERR_FILENO;
    let mut path = Path::EMPTY;
    _ = write!(path, "/proc/self/fd/{inherited_descriptor}");
    let reopened_file = fs::open(path.get()?, OFlags::RDWR, Mode::empty())?;
    shared::remap(&reopened_file)?;
    // SAFETY: No descriptor that this closes is used again, and descriptor 0 has no other owner.
    let memory_file = unsafe {
        check_status(libc::dup2(reopened_file.into_raw_fd(), 0))?;
        libc::close(libc::STDOUT_FILENO);
        closefrom(libc::STDERR_FILENO + c_int::from(has_standard_error));
        OwnedFd::from_raw_fd(0)
    };

    let directory = ProcessDirectory::open_own().ok_or(Errno::NOENT)?;
    let collector = Collector {
        memory_file,
        destination,
        initial_status: directory.read_status(None).ok_or(Errno::NOENT)?,
        initial_name: directory.read_stat(None).ok_or(Errno::NOENT)?.name,
        has_standard_error,
        state: Mutex::new(State {
            processes: Buffer::new(),
            is_finished: false,
        }),
        writer_futex: AtomicU32::new(0),
    };
    rename_process();
    if has_realtime_policy() {
        // SAFETY: Zeros are the parameters of this policy.
        unsafe { libc::sched_setscheduler(0, libc::SCHED_OTHER, &mem::zeroed()) };
    }
    Ok(collector)
}

/// Whether the calling thread has a real-time scheduling policy.
pub(crate) fn has_realtime_policy() -> bool {
    // SAFETY: The call takes no pointer.
    let policy = unsafe { libc::sched_getscheduler(0) } & !libc::SCHED_RESET_ON_FORK;
    matches!(policy, libc::SCHED_FIFO | libc::SCHED_RR)
}

/// Replaces the program's name, so that `pidof` and `pgrep` do not find a second instance.
fn rename_process() {
    _ = rustix::thread::set_name(PROCESS_NAME);
    // SAFETY: It is `argv[0]`, of which this process has a private copy.
    unsafe {
        let length = CStr::from_ptr(program_invocation_name).count_bytes();
        let copied_length = length.min(PROCESS_NAME.count_bytes());
        program_invocation_name.write_bytes(0, length);
        program_invocation_name.copy_from(PROCESS_NAME.as_ptr(), copied_length);
    }
}

/// The kernel's `struct robust_list_head`, followed by the list's only entry.
#[repr(C)]
struct RobustList {
    first_entry: usize,
    futex_offset: isize,
    pending_entry: usize,
    entry: usize,
}

/// Runs the collector. It returns only if the writer cannot be started.
fn run(collector: Collector) -> Result<(), Errno> {
    extern "C" fn run_writer(collector: *mut c_void) -> c_int {
        // SAFETY: The main thread owns the collector until the process ends.
        writer::run(unsafe { &*collector.cast() })
    }
    let futex = &shared::get_header().collector_futex;
    futex.store(process::getpid().as_raw_nonzero().get() as u32, Release);
    let access = ProtFlags::READ | ProtFlags::WRITE;
    let thread_flags = libc::CLONE_VM
        | libc::CLONE_FS
        | libc::CLONE_FILES
        | libc::CLONE_SIGHAND
        | libc::CLONE_THREAD;
    // SAFETY: The mapping is new and never unmapped: the list takes its start, and the stack grows
    // down from its end. The threads share thread-local storage, of which only the writer reads
    // `errno`. `pthread_create` would call the program's allocator.
    unsafe {
        let stack = mm::mmap_anonymous(
            ptr::null_mut(),
            WRITER_STACK_SIZE,
            access,
            MapFlags::PRIVATE,
        )?;
        let list = stack.cast::<RobustList>();
        let head_size = mem::offset_of!(RobustList, entry);
        let entry_address = list.addr() + head_size;
        list.write(RobustList {
            first_entry: entry_address,
            futex_offset: futex.as_ptr().addr().wrapping_sub(entry_address) as isize,
            pending_entry: 0,
            entry: list.addr(),
        });
        libc::syscall(libc::SYS_set_robust_list, list, head_size);
        let argument = ptr::from_ref(&collector).cast_mut().cast();
        let stack_end = stack.byte_add(WRITER_STACK_SIZE);
        check_status(libc::clone(run_writer, stack_end, thread_flags, argument))?;
    }
    collector.run_sampler()
}
