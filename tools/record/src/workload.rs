// SPDX-License-Identifier: MIT OR Apache-2.0

//! Runs COMMAND, held back before its `exec` so that a session can start with its process id.

mod tree;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command};
use std::thread::{self, JoinHandle};

use rustix::process::Signal;

use crate::Warn;

/// A process that has not yet become COMMAND, and exits if this is dropped.
pub(crate) struct Held {
    pub(crate) pid: u32,
    gate: UnixStream,
    /// `spawn` returns only after the `exec`, so it has a thread to itself.
    spawning: JoinHandle<io::Result<Child>>,
}

impl Held {
    pub(crate) fn new(program: &OsString, arguments: &[OsString], quiet: bool) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.args(arguments);
        if quiet {
            command.stdout(io::stderr());
        }
        let mut gate = add_gate(&mut command)?;
        let spawning = thread::Builder::new().spawn(move || command.spawn())?;

        let mut pid = [0; 4];
        match gate.read_exact(&mut pid) {
            Ok(()) => Ok(Self {
                pid: u32::from_ne_bytes(pid),
                gate,
                spawning,
            }),
            Err(error) => Err(join(spawning).err().unwrap_or(error)),
        }
    }

    /// Lets it `exec`.
    pub(crate) fn release(mut self, warn: Warn) -> io::Result<Running> {
        self.gate.write_all(&[0])?;
        join(self.spawning).map(|child| Running { child, warn })
    }
}

fn join(spawning: JoinHandle<io::Result<Child>>) -> io::Result<Child> {
    spawning.join().expect("spawning does not panic")
}

/// Makes the child write its id to the returned socket, then wait for a byte from it.
#[allow(unsafe_code)]
fn add_gate(command: &mut Command) -> io::Result<UnixStream> {
    let (ours, mut theirs) = UnixStream::pair()?;
    let inherited = ours.as_raw_fd();
    let wait = move || {
        // SAFETY: The parent keeps `ours` open until it has read the id, so the child has a copy,
        // which nothing else in it uses. While that is open, the child cannot see the parent go.
        unsafe { rustix::io::close(inherited) };
        theirs.write_all(&process::id().to_ne_bytes())?;
        if theirs.read_exact(&mut [0]).is_err() {
            // Nobody is left to take an error.
            signal_hook::low_level::exit(1);
        }
        Ok(())
    };
    // SAFETY: `wait` only makes system calls: it takes no lock and allocates nothing.
    unsafe { command.pre_exec(wait) };
    Ok(ours)
}

/// COMMAND, running or ended. It does not outlive a run that fails.
pub(crate) struct Running {
    child: Child,
    warn: Warn,
}

impl Running {
    /// Whether it has exited, and was not killed by a signal.
    pub(crate) fn has_exited(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(Some(status)) if status.code().is_some())
    }

    /// Terminates it if it still runs. Returns its status as a shell would, or 0 if it died of that.
    pub(crate) fn finish(mut self) -> io::Result<u8> {
        let sent_signals = self.terminate()?;
        let status = self.child.wait()?;
        Ok(match status.signal() {
            Some(signal) if sent_signals.iter().any(|sent| sent.as_raw() == signal) => 0,
            Some(signal) => 128 + signal as u8,
            None => status.code().unwrap_or(1) as u8,
        })
    }

    /// Returns the signals that COMMAND's own process was sent.
    fn terminate(&mut self) -> io::Result<&'static [Signal]> {
        if self.child.try_wait()?.is_some() {
            return Ok(&[]);
        }
        let was_killed = tree::terminate_tree(&mut self.child, self.warn)?;
        Ok(if was_killed {
            &[Signal::TERM, Signal::KILL]
        } else {
            &[Signal::TERM]
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.terminate();
    }
}
