// SPDX-License-Identifier: MIT OR Apache-2.0

//! A board that stays up while a test runs commands on it and on the host.

use std::fs;
use std::ops::Deref;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Output};

use rustix::process::Signal;

use crate::background::Background;
use crate::output::text;
use crate::wait::{wait_for_data, wait_until};
use crate::{ARCHES, Board, get_rprof_path};

/// Runs each file `job` that appears in the shared directory, until the file `done` does.
const JOB_LOOP: &str = "
    until [ -e done ]; do
        [ -e job ] || { sleep 0.1; continue; }
        mv job /tmp/job
        status=0; sh -e /tmp/job >job.out 2>job.err || status=$?
        echo $status >job.end; mv job.end job.status
    done";

/// A booted board, with the module loaded and `rprofd serve` listening.
pub struct LiveBoard {
    vm: Background,
    board: Board,
    address: String,
}

impl LiveBoard {
    /// Boots with the default options, on the host's clock.
    pub fn boot(arch: &'static str) -> Self {
        Self::boot_with(arch, &[])
    }

    /// Boots with further options of `scripts/vm`.
    pub fn boot_with(arch: &'static str, options: &[&str]) -> Self {
        Self::boot_in(Board::new(arch), options)
    }

    /// Kills the guest, calls `while_down`, and boots with the same key at a new address.
    pub fn reboot(self, while_down: impl FnOnce()) -> Self {
        drop(self.vm);
        while_down();
        Self::boot_in(self.board, &[])
    }

    fn boot_in(board: Board, options: &[&str]) -> Self {
        let (udp_option, rprof) = (board.format_udp_option(), get_rprof_path());
        // Tests that share a board may keep it up for longer than the default timeout.
        let mut options = [&[&udp_option, "--timeout", "1800"], options].concat();
        if is_native(board.arch) {
            options.extend(["--program", rprof.to_str().unwrap()]);
        }
        let vm = Background(Some(board.boot(&options, JOB_LOOP).spawn().unwrap()));
        let mut live = Self {
            vm,
            board,
            address: String::new(),
        };
        live.start_agent();
        live.address = live.read_udp_address().to_string();
        live
    }

    /// Starts `rprofd serve`, and waits until it listens. Its PID is in `/tmp/agent.pid`.
    pub fn start_agent(&self) {
        self.sh("rm -f agent.log
            rprofd serve --key-file key >/dev/null 2>agent.log & echo $! >/tmp/agent.pid
            until grep -qs listening agent.log; do sleep 0.1; done");
    }

    /// Sends the agent SIGTERM, and waits until it has exited.
    pub fn stop_agent(&self) {
        self.sh("pid=$(cat /tmp/agent.pid); kill $pid
            while [ -e /proc/$pid ]; do sleep 0.1; done");
    }

    /// Where its agent listens.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Runs a script in the shared folder, to its end or its first failure.
    pub fn try_sh(&self, script: &str) -> Output {
        let read = |name| {
            let bytes = fs::read(self.path(name)).unwrap();
            fs::remove_file(self.path(name)).unwrap();
            bytes
        };
        fs::write(self.path("job.new"), script).unwrap();
        fs::rename(self.path("job.new"), self.path("job")).unwrap();
        wait_until(script, || {
            assert!(self.vm.is_running(), "the board has died");
            self.path("job.status").exists()
        });
        let status: i32 = text(&read("job.status")).trim().parse().unwrap();
        Output {
            status: ExitStatus::from_raw(status << 8),
            stdout: read("job.out"),
            stderr: read("job.err"),
        }
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.try_sh(script);
        assert!(output.status.success(), "{script}: {output:?}");
        text(&output.stdout).trim().into()
    }

    /// Starts a command that goes on running, and returns its process id.
    pub fn start(&self, command: &str) -> String {
        self.sh(&format!(
            "{command} >/dev/null 2>&1 & echo $! | tee -a /tmp/started"
        ))
    }

    /// Kills the processes listed in `/tmp/started`, removes the recordings, and waits until the
    /// profiler is free.
    pub(crate) fn reset(&self) {
        self.sh("for pid in $(cat /tmp/started); do
                while kill -KILL $pid; do sleep 0.02; done
            done; rm -f /tmp/started *.rprof
            until true </proc/profile/data; do sleep 0.1; done");
    }

    /// Runs `recorder`, which writes `recording`, for as long as `script` runs on the board, and
    /// returns its standard error. Unlike `-d`, the script measures time on the guest's clock.
    #[track_caller]
    pub fn record_during(&self, recorder: &mut Command, recording: &str, script: &str) -> String {
        let path = self.path(recording);
        if path.exists() {
            fs::remove_file(&path).unwrap();
        }
        let recorder = Background::spawn(recorder.args(["-o", recording]));
        wait_for_data(&path);
        self.sh(script);
        let output = recorder.signal(Signal::INT);
        assert!(output.status.success(), "{output:?}");
        text(&output.stderr)
    }

    /// `rprof record --board`, with the right key and these space-separated options.
    pub fn record(&self, options: &str) -> Command {
        self.remote("record", options)
    }

    /// The same for any verb that takes `--board`.
    pub fn remote(&self, verb: &str, options: &str) -> Command {
        let mut command = self.rprof(&[verb, "--board", &self.address]);
        let key = fs::read_to_string(self.path("key")).unwrap();
        command
            .env("RPROF_KEY", key)
            .args(options.split_whitespace());
        command
    }

    /// Waits until nobody samples it.
    pub fn wait_until_free(&self) {
        self.sh("until true </proc/profile/data; do sleep 0.1; done");
    }

    /// Ends the board, which fails if its kernel has warned.
    pub fn shut_down(self) {
        fs::write(self.path("done"), "").unwrap();
        assert!(self.vm.finish().status.success());
    }
}

impl Deref for LiveBoard {
    type Target = Board;

    fn deref(&self) -> &Board {
        &self.board
    }
}

/// Whether the host tool runs on such a board, which then has it on its PATH.
pub fn is_native(arch: &str) -> bool {
    arch.replace("arm64", "aarch64") == std::env::consts::ARCH
}

/// The architecture of the boards on which the host tool runs.
pub fn get_native_arch() -> &'static str {
    let arch = ARCHES.into_iter().find(|arch| is_native(arch));
    arch.expect("the host has a supported architecture")
}
