// SPDX-License-Identifier: MIT OR Apache-2.0

//! Child processes that run while a test continues.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStderr, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::wait::wait_until;

/// A process that does not outlive a failing test.
pub struct Background(pub(crate) Option<Child>);

impl Background {
    /// Spawns `command` with its standard error piped.
    pub fn spawn(command: &mut Command) -> Self {
        Self(Some(command.stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// Spawns `rprof record --listen 0`, and returns it with its port.
    pub fn listening(command: &mut Command) -> (Self, u16) {
        let mut listener = Self::spawn(command);
        let stderr: &mut ChildStderr = listener.0.as_mut().unwrap().stderr.as_mut().unwrap();
        let mut line = String::new();
        BufReader::with_capacity(1, stderr)
            .read_line(&mut line)
            .unwrap();
        let port = line
            .strip_prefix("rprof: listening on 127.0.0.1:")
            .expect(&line);
        (listener, port.trim().parse().unwrap())
    }

    fn get_pid(&self) -> Pid {
        Pid::from_child(self.0.as_ref().unwrap())
    }

    pub(crate) fn is_running(&self) -> bool {
        use rustix::process::{WaitId, WaitIdOptions as Options, waitid};
        let options = Options::EXITED | Options::NOHANG | Options::NOWAIT;
        waitid(WaitId::Pid(self.get_pid()), options)
            .unwrap()
            .is_none()
    }

    /// Sends `signal`, and waits for the process to exit.
    pub fn signal(self, signal: Signal) -> Output {
        kill_process(self.get_pid(), signal).unwrap();
        self.finish()
    }

    /// Waits for the process to exit.
    pub fn finish(mut self) -> Output {
        wait_until("the end of a process", || !self.is_running());
        self.0.take().unwrap().wait_with_output().unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = kill_process(Pid::from_child(&child), Signal::TERM);
            let _ = child.wait();
        }
    }
}
