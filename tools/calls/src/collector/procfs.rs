// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `/proc` says of the program's processes and threads. None of it needs ptrace access, so it
//! stays readable after the program has changed its credentials or made itself undumpable.

use core::ffi::CStr;
use core::fmt::{self, Write};
use core::mem::MaybeUninit;
use core::str::{self, FromStr};

use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{self, CWD, Mode, OFlags, RawDir};
use rustix::io;

use crate::shared::registry::ProcessInfo;
use crate::wire::bytes::Writer;

/// The unit of the times in `stat`, in nanoseconds.
const CLOCK_TICK: u64 = 10_000_000;

/// A thread's name, padded with NULs.
pub(crate) type Name = [u8; 16];

/// Fields of a `stat` file.
pub(super) struct TaskStat {
    pub(super) name: Name,
    /// `R` if it is runnable, `S` or `D` if it sleeps, `Z` if it has ended.
    pub(super) state: u8,
    /// In nanoseconds, but with a resolution of [`CLOCK_TICK`].
    pub(super) cpu_time: u64,
    pub(super) is_realtime: bool,
    thread_count: u64,
    /// In clock ticks of `CLOCK_BOOTTIME`.
    start_ticks: u64,
}

/// Fields of a `status` file.
pub(super) struct TaskStatus {
    /// The seccomp mode and the number of filters. Both are zero if the kernel lacks seccomp.
    pub(super) seccomp_state: (u32, u32),
    /// The task's ID in its own PID namespace.
    inner_id: i32,
    /// The number of PID namespaces from that of `/proc` down to its own.
    namespace_depth: usize,
}

/// How much a thread has run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CpuUsage {
    /// In nanoseconds.
    pub(super) cpu_time: u64,
    /// How often it has been given a CPU, or zero if that is unknown.
    timeslice_count: u64,
}

/// A process's directory. It keeps referring to that process when the PID is reused.
pub(super) struct ProcessDirectory {
    descriptor: OwnedFd,
    /// The directory's name.
    pub(super) pid: i32,
}

impl ProcessDirectory {
    pub(super) fn open(pid: i32) -> Option<Self> {
        let descriptor = open_at(CWD, format_args!("/proc/{pid}"))?;
        Some(Self { descriptor, pid })
    }

    pub(super) fn open_own() -> Option<Self> {
        let mut buffer = [0; 16];
        let length = fs::readlinkat_raw(CWD, c"/proc/self", &mut buffer).ok()?;
        Self::open(parse_number(&buffer[..length])?)
    }

    /// Finds the process `info`, which may be in another PID namespace than `/proc`. `own_status`
    /// is the collector's.
    pub(super) fn find(info: &ProcessInfo, own_status: &TaskStatus) -> Option<Self> {
        find_entry(CWD, "/proc", info.pid, |pid| {
            let directory = Self::open(pid)?;
            let start_ticks = directory.read_stat(None)?.start_ticks;
            (start_ticks >= info.min_fork_time / CLOCK_TICK).then_some(())?;
            let status = directory.read_status(None)?;
            let is_same =
                status.inner_id == info.pid && status.namespace_depth >= own_status.namespace_depth;
            is_same.then_some(directory)
        })
    }

    /// Returns the ID in `/proc` of the thread that has `inner_tid` in its own PID namespace.
    pub(super) fn find_thread(&self, inner_tid: i32) -> Option<i32> {
        find_entry(self.descriptor.as_fd(), "task", inner_tid, |tid| {
            (self.read_status(Some(tid))?.inner_id == inner_tid).then_some(tid)
        })
    }

    /// Whether any thread of the process has not ended.
    pub(super) fn is_running(&self) -> bool {
        (self.read_stat(None)).is_some_and(|stat| stat.state != b'Z' || stat.thread_count > 1)
    }

    /// Reads the `stat` of the thread `tid`, or of the whole process.
    pub(super) fn read_stat(&self, tid: Option<i32>) -> Option<TaskStat> {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let line = self.read_file(tid, "stat", &mut buffer)?;
        let name_start = line.iter().position(|&byte| byte == b'(')? + 1;
        let name_end = line.iter().rposition(|&byte| byte == b')')?;
        let mut name = Name::default();
        Writer::at(&mut name, 0).raw(line.get(name_start..name_end)?);
        let mut fields = split_fields(&line[name_end + 1..]);
        let state = fields.next()?[0];
        // Fields are numbered as in proc_pid_stat(5), and read in ascending order.
        let mut numbered_fields = (4..).zip(fields);
        let mut read_field = |number: u32| {
            let (_, field) = numbered_fields.find(|field| field.0 == number)?;
            parse_number::<u64>(field)
        };
        Some(TaskStat {
            name,
            state,
            cpu_time: (read_field(14)? + read_field(15)?) * CLOCK_TICK,
            thread_count: read_field(20)?,
            start_ticks: read_field(22)?,
            is_realtime: matches!(read_field(41)? as i32, libc::SCHED_FIFO | libc::SCHED_RR),
        })
    }

    /// Reads the `status` of the thread `tid`, or of the main thread.
    pub(super) fn read_status(&self, tid: Option<i32>) -> Option<TaskStatus> {
        let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
        let text = self.read_file(tid, "status", &mut buffer)?;
        let find_line = |key: &[u8]| {
            let mut lines = text.split(|&byte| byte == b'\n');
            lines.find_map(|line| line.strip_prefix(key))
        };
        let get_number = |key| find_line(key).and_then(parse_number).unwrap_or(0);
        let ids = find_line(b"NSpid:").or_else(|| find_line(b"Pid:"))?;
        Some(TaskStatus {
            seccomp_state: (get_number(b"Seccomp:"), get_number(b"Seccomp_filters:")),
            inner_id: parse_number(split_fields(ids).last()?)?,
            namespace_depth: split_fields(ids).count(),
        })
    }

    pub(super) fn read_cpu_usage(&self, tid: i32) -> Option<CpuUsage> {
        let read_schedstat = || {
            let mut buffer = [MaybeUninit::uninit(); 64];
            let mut fields = split_fields(self.read_file(Some(tid), "schedstat", &mut buffer)?);
            Some(CpuUsage {
                cpu_time: parse_number(fields.next()?)?,
                timeslice_count: parse_number(fields.nth(1)?)?,
            })
        };
        // The file needs CONFIG_SCHED_INFO.
        read_schedstat().or_else(|| {
            Some(CpuUsage {
                cpu_time: self.read_stat(Some(tid))?.cpu_time,
                timeslice_count: 0,
            })
        })
    }

    /// Returns the contents of a file, unless they do not fit `buffer`.
    fn read_file<'a>(
        &self,
        tid: Option<i32>,
        name: &str,
        buffer: &'a mut [MaybeUninit<u8>],
    ) -> Option<&'a [u8]> {
        let directory = self.descriptor.as_fd();
        let file = match tid {
            Some(tid) => open_at(directory, format_args!("task/{tid}/{name}"))?,
            None => open_at(directory, format_args!("{name}"))?,
        };
        let (contents, remaining) = io::read(file, buffer).ok()?;
        (!remaining.is_empty()).then_some(contents)
    }
}

fn open_at(directory: BorrowedFd<'_>, path: fmt::Arguments<'_>) -> Option<OwnedFd> {
    let mut buffer = [0; 48];
    Writer::at(&mut buffer, 0).write_fmt(path).ok()?;
    let path = CStr::from_bytes_until_nul(&buffer).ok()?;
    fs::openat(directory, path, OFlags::RDONLY, Mode::empty()).ok()
}

/// Returns the first result of `probe`: for `likely_id`, then for each numeric entry of `path`.
fn find_entry<T>(
    directory: BorrowedFd<'_>,
    path: &str,
    likely_id: i32,
    probe: impl Fn(i32) -> Option<T>,
) -> Option<T> {
    probe(likely_id).or_else(|| {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut entries = RawDir::new(open_at(directory, format_args!("{path}"))?, &mut buffer);
        loop {
            let id = parse_number(entries.next()?.ok()?.file_name().to_bytes());
            if let Some(result) = id.and_then(&probe) {
                return Some(result);
            }
        }
    })
}

fn split_fields(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    (text.split(u8::is_ascii_whitespace)).filter(|field| !field.is_empty())
}

fn parse_number<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}
