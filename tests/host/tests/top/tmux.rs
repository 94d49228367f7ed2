// SPDX-License-Identifier: MIT OR Apache-2.0

//! A real terminal, which a test types into and reads.

use std::ffi::OsStr;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{iter, thread};

use rprof_tests::{checkout, run};
use tempfile::TempDir;

/// Runs a command, then says how it ended and whether it left the terminal's modes as they were.
const WRAPPER: &str = r#"trap : INT; before=$(stty -g); "$@"; status=$?
    [ "$(stty -g)" = "$before" ] && echo "ended with $status"; read -r line"#;

/// A server of its own, with one window.
pub(crate) struct Tmux(TempDir);

impl Tmux {
    pub(crate) fn start(program: &Command) -> Self {
        let tmux = Self(TempDir::new().unwrap());
        let mut command = tmux.command("-u -f /dev/null new-session -d -x 100 -y 30");
        command.args(["sh", "-c", WRAPPER, "sh"]);
        command.args(iter::once(program.get_program()).chain(program.get_args()));
        command.arg(";").args("set -g status off".split(' '));
        command.current_dir(program.get_current_dir().unwrap());
        for name in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "TMUX"] {
            command.env_remove(name);
        }
        for (name, value) in program.get_envs() {
            command.env(name, value.unwrap_or(OsStr::new("")));
        }
        run(&mut command);
        tmux
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(checkout("scripts/peer"));
        command
            .args(["tmux", "-S"])
            .arg(self.0.path().join("socket"));
        command.args(words.split(' '));
        command
    }

    /// Runs a command of tmux's, and returns what that prints.
    pub(crate) fn ask(&self, words: &str) -> String {
        run(&mut self.command(words))
    }

    /// Types these space-separated keys, and returns the screen once it has `text`.
    #[track_caller]
    pub(crate) fn press(&self, keys: &str, text: &str) -> String {
        self.ask(&format!("send-keys {keys}"));
        self.wait_for(text)
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub(crate) fn wait_until(&self, what: &str, condition: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_secs(180);
        loop {
            let screen = self.ask("capture-pane -p");
            if condition(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "no {what:?} in:\n{screen}");
            thread::sleep(Duration::from_millis(250));
        }
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.command("kill-server").output();
    }
}
