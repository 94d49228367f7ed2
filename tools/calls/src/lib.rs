// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counts the calls of code that was built with `-finstrument-functions`, exactly.
//!
//! A program that links this crate is counted from start to exit. [`start`], [`stop`] and [`dump`]
//! are for finer control. `Documentation/calls.md` is the manual.
//!
//! The `hooks` keep a shadow `stack` and a `table` of arcs for each `thread`, in `shared` memory.
//! The `collector`, a process of its own, samples those stacks and writes the recordings.
//!
//! So the program gains no thread, timer, signal or descriptor, and after the constructor the
//! library makes no system call that a seccomp filter could punish. A hook may run inside the
//! program's allocator or a signal handler, so nothing on the program's side uses the heap or a lock.

#![no_std]
#![allow(unsafe_code, reason = "it runs under a C program, with no runtime")]

#[cfg_attr(target_arch = "aarch64", path = "arch/arm64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "arch/x86_64.rs")]
mod arch;
mod buffer;
#[path = "../../../capture/build_id.rs"]
#[allow(unreachable_pub, reason = "it is public in its own crate")]
mod build_id;
mod clock;
mod code;
mod collector;
mod file;
mod fork;
mod hooks;
mod interpose;
#[cfg(feature = "standalone")]
mod intrinsics;
mod output;
mod process;
mod recovery;
mod shared;
mod signals;
mod stack;
mod syscall;
mod table;
mod thread;
mod tls;
#[path = "../../../wire/mod.rs"]
#[allow(unused, unreachable_pub, reason = "its crate needs std, and has more")]
mod wire;

use core::ffi::{CStr, c_char, c_int, c_uint};

pub use rustix::io::Errno;

use crate::shared::request::option;

/// Which threads a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every thread, also those that start later.
    All,
    /// The calling thread.
    Thread,
}

/// Goes on counting calls and time. Earlier counts are kept.
pub fn start(scope: Scope) {
    set_counting(scope, true);
}

/// Stops counting calls and time.
pub fn stop(scope: Scope) {
    set_counting(scope, false);
}

/// Writes the counts so far to `path`, and goes on counting.
///
/// With [`Scope::All`], no path means the process's own recording. Any other file is written with
/// the calling thread's own system calls and permissions.
pub fn dump(scope: Scope, path: Option<&CStr>) -> Result<(), Errno> {
    let _errno = output::ErrnoGuard::save();
    if !process::enable_hooks() {
        return Err(Errno::SRCH);
    }
    process::get_destination().ok_or(Errno::AGAIN)?;
    let thread = process::register_current_thread().ok_or(Errno::NOMEM)?;
    match (scope, path) {
        (Scope::All, Some(path)) => output::export(thread, 0, path),
        (Scope::Thread, Some(path)) => output::export(thread, option::ONLY_THREAD, path),
        (Scope::All, None) => output::save(thread),
        (Scope::Thread, None) => Err(Errno::INVAL),
    }
}

fn set_counting(scope: Scope, is_counting: bool) {
    if !process::enable_hooks() {
        return;
    }
    if scope == Scope::All {
        process::set_counting(is_counting);
    } else if let Some(thread) = process::register_current_thread() {
        thread.set_counting(is_counting);
    }
}

/// The scope that `enum rprof_calls_scope` names.
fn scope(number: c_uint) -> Scope {
    match number {
        0 => Scope::All,
        _ => Scope::Thread,
    }
}

#[unsafe(no_mangle)]
extern "C" fn rprof_calls_start(number: c_uint) {
    start(scope(number));
}

#[unsafe(no_mangle)]
extern "C" fn rprof_calls_stop(number: c_uint) {
    stop(scope(number));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rprof_calls_dump(number: c_uint, path: *const c_char) -> c_int {
    // SAFETY: The header asks for a string or NULL.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
    dump(scope(number), path).map_or_else(|error| -error.raw_os_error(), |()| 0)
}

/// What the code that is shared with the module asks of its surroundings.
mod platform {
    static CRC32C: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);

    pub(crate) fn crc32c(bytes: &[u8]) -> u32 {
        CRC32C.checksum(bytes)
    }
}

#[cfg(feature = "standalone")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: It has no preconditions.
    unsafe { libc::abort() }
}
