// SPDX-License-Identifier: MIT OR Apache-2.0

//! Runs independent scripts in one boot, so that one failing script fails only its own tests.

use std::fs;
use std::process::Command;

use crate::{Board, run};

impl Board {
    /// Boots with `options`, and runs `prelude` and the script of each `(name, script)` step in
    /// the directory `/share/NAME`. A step stops at its first failure, and the next still runs.
    #[track_caller]
    pub fn run_steps(&self, options: &[&str], prelude: &str, steps: &[(&str, impl AsRef<str>)]) {
        let mut driver = String::new();
        for (name, script) in steps {
            fs::create_dir(self.path(name)).unwrap();
            let script = format!("{prelude}\n{}", script.as_ref());
            fs::write(self.path(format!("{name}.sh")), script).unwrap();
            driver += &format!(
                "cd /share/{name}
                sh -ec \"$(cat ../{name}.sh)\" >/tmp/step.log 2>&1 ||
                    {{ echo exit status $?; cat /tmp/step.log; }} >../{name}.failed\n"
            );
        }
        run(&mut self.boot(options, &driver));
    }

    /// Returns a private copy of the directory of the step `name`. Panics if that step failed.
    #[track_caller]
    pub fn copy_step(&self, name: &str) -> Board {
        if let Ok(log) = fs::read(self.path(format!("{name}.failed"))) {
            panic!(
                "the guest's step {name} failed: {}",
                String::from_utf8_lossy(&log)
            );
        }
        let copy = Board::new(self.arch);
        run(Command::new("cp")
            .arg("-aT")
            .args([self.path(name), copy.path(".")]));
        copy
    }
}
