// SPDX-License-Identifier: MIT OR Apache-2.0

//! Watches for the end of a process, which need not be a child.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::Error;

/// A process. Its descriptor becomes readable when it ends.
#[derive(Debug)]
pub struct Process(OwnedFd);

impl Process {
    /// Finds the process with this id.
    pub fn open(pid: u32) -> Result<Self, Error> {
        let id = pid.try_into().ok().and_then(Pid::from_raw);
        match pidfd_open(id.ok_or(Error::NoProcess(pid))?, PidfdFlags::empty()) {
            Ok(descriptor) => Ok(Self(descriptor)),
            Err(Errno::SRCH) => Err(Error::NoProcess(pid)),
            // Kernels return one of these for a thread's ID.
            Err(Errno::NOENT | Errno::INVAL) => Err(match read_thread_group(pid) {
                Some(process) if process != pid => Error::NotProcess {
                    thread: pid,
                    process,
                },
                _ => Error::NoProcess(pid),
            }),
            Err(errno) => Err(Error::Watch(pid, errno.into())),
        }
    }

    /// Blocks until it has ended.
    pub fn wait(&self) -> io::Result<()> {
        retry_on_intr(|| poll(&mut [PollFd::new(&self.0, PollFlags::IN)], None))?;
        Ok(())
    }
}

fn read_thread_group(thread: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix("Tgid:"))?;
    value.trim().parse().ok()
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
