// SPDX-License-Identifier: MIT OR Apache-2.0

//! A busy board, recordings of it through a relay, and what must hold of each.

use std::net::SocketAddr;
use std::ops::Deref;
use std::process::Command;
use std::{fs, os::unix::fs::PermissionsExt};

use rprof_tests::background::Background;
use rprof_tests::checkout;
use rprof_tests::fixture::{BoardGuard, SharedBoard};
use rprof_tests::live::{LiveBoard, get_native_arch};
use rprof_tests::output::text;
use rprof_tests::recording::assert_drained;
use rprof_tests::relay::{NetworkConditions, Relay};
use rprof_tests::wait::wait_until;
use rprof_wire::books::Books;
use serde_json::Value;

/// The most KiB that the agent may ever have had resident.
const MOST_RESIDENT: u64 = 6 << 10;

/// The link is the same on either architecture, and on the native one `rprof` runs on the board too.
static BOARD: SharedBoard = SharedBoard::new(|_| boot());

/// Exclusive use of the board. Outages are timed, so tests must not compete for the host's CPUs.
pub(crate) struct Rig {
    board: BoardGuard,
}

/// Boots a board that has work to sample.
pub(crate) fn boot() -> LiveBoard {
    let board = LiveBoard::boot_with(get_native_arch(), &["--cpus", "1"]);
    board.start("sh -c 'while split 0.05; do sleep 0.3; done'");
    board
}

pub(crate) fn address(board: &LiveBoard) -> SocketAddr {
    board.address().parse().unwrap()
}

impl Rig {
    pub(crate) fn lock() -> Self {
        Self {
            board: BOARD.lock(get_native_arch()),
        }
    }

    pub(crate) fn relay(&self, conditions: NetworkConditions) -> Relay {
        Relay::to(address(self), conditions)
    }

    /// `rprof record` through `relay`. The host has the programs, so only samples cross.
    pub(crate) fn recorder(&self, relay: &Relay, name: &str, options: &str) -> Command {
        let board = relay.address.to_string();
        let fixed = ["record", "--board", &board, "--key-file", "key", "-o", name];
        let mut command = self.rprof_with_symbols(&fixed);
        command
            .arg("--symbols")
            .arg(checkout("build").join(get_native_arch()).join("rprofd"));
        command.args(options.split_whitespace());
        command
    }

    /// Starts that, and waits until samples flow.
    pub(crate) fn start_recording(&self, relay: &Relay, name: &str, options: &str) -> Background {
        let recorder = Background::spawn(&mut self.recorder(relay, name, options));
        self.wait_for_more(name, 8 << 10);
        recorder
    }

    pub(crate) fn size(&self, name: &str) -> u64 {
        self.path(name).metadata().map_or(0, |file| file.len())
    }

    #[track_caller]
    pub(crate) fn wait_for_more(&self, name: &str, bytes: u64) {
        let wanted = self.size(name) + bytes;
        wait_until("more samples", || self.size(name) >= wanted);
    }

    /// Whether another session could start.
    pub(crate) fn is_free(&self) -> bool {
        self.try_sh("cat /dev/null 3</proc/profile/data")
            .status
            .success()
    }

    /// One of the module's own totals for its latest session.
    pub(crate) fn total(&self, name: &str) -> u64 {
        let script = format!(r"sed -n '/^total/s/.* {name}=\([0-9]*\).*/\1/p' /proc/profile/stats");
        self.sh(&script).parse().unwrap()
    }

    /// Checks that a recording ends well, and accounts for each tick just as the module does.
    #[track_caller]
    pub(crate) fn assert_whole(&self, name: &str, ending: &std::process::Output) -> Value {
        assert!(ending.status.success(), "{}", text(&ending.stderr));
        assert_drained(&self.path(name));
        let report = self.assert_kept(name);
        let stats = self.sh("grep total /proc/profile/stats");
        let totals = Books::NAMES.map(|name| format!("{name}={}", report["samples"][name]));
        assert_eq!(stats, format!("total {}", totals.join(" ")));
        assert_eq!(report["tail_known"], true);
        self.assert_small();
        report
    }

    /// Checks that a recording is private, has named samples, and has no gap.
    #[track_caller]
    pub(crate) fn assert_kept(&self, name: &str) -> Value {
        let mode = fs::metadata(self.path(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
        let report = self.report(name);
        let [due, outcomes @ ..] = Books::NAMES.map(|it| report["samples"][it].as_u64().unwrap());
        assert_eq!(due, outcomes.iter().sum::<u64>());
        assert_eq!(report["packets"]["missing"], 0);
        let mut functions = report["functions"].as_array().unwrap().iter();
        assert!(functions.any(|it| !it["name"].as_str().unwrap().contains(['[', '+'])));
        println!("{name}: {}", report["samples"]);
        report
    }

    #[track_caller]
    pub(crate) fn assert_small(&self) {
        let line = self.sh("grep VmHWM /proc/$(cat /tmp/agent.pid)/status");
        let peak: u64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
        println!("the agent's peak: {peak} KiB");
        assert!(peak < MOST_RESIDENT, "{line}");
    }

    pub(crate) fn shut_down(self) {
        self.board.shut_down();
    }
}

impl Deref for Rig {
    type Target = LiveBoard;

    fn deref(&self) -> &LiveBoard {
        &self.board
    }
}
