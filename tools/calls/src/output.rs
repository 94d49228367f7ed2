// SPDX-License-Identifier: MIT OR Apache-2.0

//! The program's side of writing recordings: where its own goes, dumps, and the wait at exit.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use rustix::fd::BorrowedFd;
use rustix::fs::{self, FileType};
use rustix::io::Errno;

use crate::file::{self, Path, WriteOptions};
use crate::shared::request::option;
use crate::signals::SignalGuard;
use crate::thread::Thread;
use crate::wire::bytes::Writer;
use crate::{process, syscall};

/// The CPU time for which a thread spins until the collector accepts its request.
const ACCEPT_TIMEOUT: Duration = Duration::from_millis(500);
/// A real-time thread may itself be keeping the collector from running.
const REALTIME_ACCEPT_TIMEOUT: Duration = Duration::from_millis(20);

/// Paths that name a descriptor of whichever process opens them.
const DESCRIPTOR_PREFIXES: [&[u8]; 3] = [b"/dev/std", b"/dev/fd/", b"/proc/self/"];

/// Where the processes' own recordings go, as determined at startup.
pub(crate) struct Destination {
    /// The initial working directory, with its slash.
    pub(crate) directory: Path,
    /// `RPROF_CALLS` as an absolute path, or empty.
    path: Path,
    /// The path names a pipe, a device or a descriptor, which the program itself writes at exit.
    pub(crate) is_stream: bool,
    pub(crate) is_symlink: bool,
    /// The program is set-user-ID, so its caller is not to choose a file for it to write.
    pub(crate) is_forbidden: bool,
}

impl Destination {
    pub(crate) fn new(variable: &[u8]) -> Self {
        let mut directory = Path::EMPTY;
        directory.push_working_directory();
        let mut path = Path::EMPTY;
        if variable.first().is_some_and(|&byte| byte != b'/') {
            path.push(directory.bytes());
        }
        path.push(variable);
        let get_type = |status: fs::Stat| FileType::from_raw_mode(status.st_mode);
        let target_type = path.get().and_then(fs::stat).map(get_type);
        let is_stream = matches!(target_type, Ok(FileType::Fifo | FileType::CharacterDevice))
            || (DESCRIPTOR_PREFIXES.iter()).any(|prefix| variable.starts_with(prefix));
        // SAFETY: It has no preconditions.
        let is_forbidden = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        Self {
            is_stream: is_stream && !is_forbidden,
            is_symlink: path.get().and_then(fs::lstat).map(get_type) == Ok(FileType::Symlink),
            is_forbidden,
            directory,
            path,
        }
    }

    /// Returns the path that `RPROF_CALLS` names, which is empty by default.
    pub(crate) fn get_path(&self) -> &[u8] {
        self.path.bytes()
    }
}

/// Restores `errno` when it is dropped.
pub(crate) struct ErrnoGuard(c_int);

impl ErrnoGuard {
    pub(crate) fn save() -> Self {
        Self(syscall::get_errno())
    }
}

impl Drop for ErrnoGuard {
    fn drop(&mut self) {
        // SAFETY: The pointer is to this thread's variable.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// Writes a recording to `path`, with the calling thread's own system calls and permissions.
pub(crate) fn export(thread: &Thread, options: u32, path: &CStr) -> Result<(), Errno> {
    // A handler's export would invalidate the reply.
    let _signals = SignalGuard::block_all(&[libc::SIGPIPE]);
    let bytes = thread.export_request.call(options)?;
    let options = WriteOptions {
        follows_symlink: true,
        owner_pid: None,
    };
    file::write(path, bytes, options).map(drop)
}

/// Brings the process's own recording up to date.
pub(crate) fn save(thread: &Thread) -> Result<(), Errno> {
    let destination = process::get_destination().ok_or(Errno::AGAIN)?;
    thread.save_request.call_sandboxed(0, ACCEPT_TIMEOUT)?;
    write_stream(thread, destination)
}

/// Writes the recording if `destination` is a stream, which the collector leaves to the program.
fn write_stream(thread: &Thread, destination: &Destination) -> Result<(), Errno> {
    if !destination.is_stream {
        Ok(())
    } else if thread.save_request.allows_syscalls() {
        export(thread, 0, destination.path.get()?)
    } else {
        Err(Errno::PERM)
    }
}

fn get_accept_timeout(thread: &Thread) -> Duration {
    match thread.is_realtime.load(Relaxed) {
        0 => ACCEPT_TIMEOUT,
        _ => REALTIME_ACCEPT_TIMEOUT,
    }
}

/// Creates the process's own recording, so that no earlier run's file passes for it, and no program
/// that it starts takes its name.
pub(crate) fn save_at_first_call(thread: &Thread) {
    let timeout = get_accept_timeout(thread);
    _ = thread
        .save_request
        .call_spinning(option::FIRST_CALL, timeout);
}

/// Completes the process's own recording, and reports a failure if the thread may do so.
pub(crate) fn save_at_exit(thread: &Thread) {
    let Some(destination) = process::get_destination() else {
        return;
    };
    let timeout = get_accept_timeout(thread);
    let result = thread.save_request.call_sandboxed(option::EXITING, timeout);
    let result = result.and_then(|()| write_stream(thread, destination));
    if let (Err(error), true) = (result, thread.save_request.allows_syscalls()) {
        print_error(destination.get_path(), error);
    }
}

/// Returns the C library's description of `error`.
pub(crate) fn describe_error(error: Errno) -> &'static [u8] {
    unsafe extern "C" {
        /// Unlike `strerror`, it never allocates.
        fn strerrordesc_np(error: c_int) -> *const c_char;
    }
    // SAFETY: The description is a static string, or null.
    let description = unsafe {
        let start = strerrordesc_np(error.raw_os_error()).as_ref();
        start.map(|start| CStr::from_ptr(start))
    };
    description.unwrap_or(c"unknown error").to_bytes()
}

/// Prints on standard error that `path` cannot be written because of `error`.
pub(crate) fn print_error(path: &[u8], error: Errno) {
    let path = match path {
        [] => b"the recording",
        path => &path[..path.len().min(1024)],
    };
    print_line(&[b"cannot write ", path, b": ", describe_error(error)]);
}

/// Prints `parts` as one line on standard error, after the library's name.
pub(crate) fn print_line(parts: &[&[u8]]) {
    let mut buffer = [0; 1280];
    let mut line = Writer::at(&mut buffer, 0);
    line.raw(b"librprof_calls: ");
    parts.iter().for_each(|part| line.raw(part));
    line.raw(b"\n");
    let _signals = SignalGuard::block_all(&[libc::SIGPIPE, libc::SIGXFSZ]);
    // SAFETY: If the program has closed it, the write fails.
    let standard_error = unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) };
    _ = rustix::io::write(standard_error, line.finish().unwrap_or_default());
}
