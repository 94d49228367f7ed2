// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a closed terminal, Ctrl-C and Ctrl-Z on the host do to a recording of a board.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use rprof_tests::background::Background;
use rprof_tests::fleet::Fleet;
use rprof_tests::live::LiveBoard;
use rprof_tests::output::assert_refused;
use rprof_tests::recording::assert_drained;
use rprof_tests::relay::{NetworkConditions, Relay};
use rprof_tests::wait::{wait_for_data, wait_until};
use rprof_tests::{Board, run};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::BOARD;

/// Runs `command` on a controlling terminal, and closes that once `wait_until_ready` returns.
#[track_caller]
fn assert_succeeds_after_hangup(command: &Command, wait_until_ready: impl FnOnce()) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = openpt(flags).unwrap();
    unlockpt(&master).unwrap();
    let terminal = File::from(ioctl_tiocgptpeer(&master, flags).unwrap());
    let mut session = Command::new("setsid");
    session
        .arg("--ctty")
        .arg(command.get_program())
        .args(command.get_args());
    session.current_dir(command.get_current_dir().unwrap());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => session.env(name, value),
            None => session.env_remove(name),
        };
    }
    session
        .stdin(terminal.try_clone().unwrap())
        .stdout(terminal.try_clone().unwrap());
    let mut child = session.stderr(terminal).spawn().unwrap();
    wait_until_ready();
    drop(master);
    wait_until("the exit of rprof", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[track_caller]
fn assert_recorded_despite_hangup(verb: &str, terminal_type: &str) {
    let board = &BOARD.lock("arm64");
    let mut command = board.remote(verb, "-F 100 --stacks none --kernel -o run.rprof");
    command.env("TERM", terminal_type);
    assert_succeeds_after_hangup(&command, || wait_for_second_of_samples(board));
    assert_drained(&board.path("run.rprof"));
    assert!(board.report("run.rprof")["samples"]["recorded"].as_u64() > Some(0));
}

/// Waits until the agent has a session, and that has had two CPUs' samples for a second at 100 Hz.
fn wait_for_second_of_samples(board: &LiveBoard) {
    board.sh("until ls -l /proc/$(cat /tmp/agent.pid)/fd | grep -q rprof-host; do sleep 0.1; done
        until grep -Eq 'total due=([2-9][0-9]{2}|[0-9]{4})' /proc/profile/stats; do sleep 0.1; done");
}

#[test]
fn record_ends_cleanly_when_its_terminal_closes() {
    assert_recorded_despite_hangup("record", "xterm");
}

#[test]
fn interactive_top_ends_cleanly_when_its_terminal_closes() {
    assert_recorded_despite_hangup("top", "xterm");
}

#[test]
fn plain_top_ends_cleanly_when_its_terminal_closes() {
    assert_recorded_despite_hangup("top", "dumb");
}

#[test]
fn collect_ends_cleanly_when_its_terminal_closes() {
    let host = Board::new("arm64");
    let fleet = Fleet::start(1, &host.path("key"));
    fs::write(host.path("boards"), fleet.listing()).unwrap();
    let command = host.rprof(&[
        "collect",
        "--boards",
        "boards",
        "--key-file",
        "key",
        "--dir",
        "out",
    ]);
    assert_succeeds_after_hangup(&command, || {
        wait_until("a session", || fleet.boards[0].state().sessions > 0);
    });
    let entry = fs::read_dir(host.path("out/b0")).unwrap().next().unwrap();
    assert_drained(&entry.unwrap().path());
}

#[test]
fn the_agent_drains_its_session_on_sighup() {
    let board = &BOARD.lock("arm64");
    let recorder = Background::spawn(&mut board.record("-o run.rprof"));
    wait_for_data(&board.path("run.rprof"));
    board.sh(
        "pid=$(cat /tmp/agent.pid); kill -HUP $pid; while [ -e /proc/$pid ]; do sleep 0.1; done",
    );
    assert_refused(&recorder.finish(), "rprofd was stopped");
    assert_drained(&board.path("run.rprof"));
    board.start_agent();
}

#[test]
fn the_first_sigint_interrupts_fetching() {
    let board = &BOARD.lock("arm64");
    board.start("split 1000");
    let conditions = NetworkConditions {
        bits_per_second: Some(128_000),
        ..NetworkConditions::default()
    };
    let relay = Relay::to(board.address().parse().unwrap(), conditions);
    let mut command = board.rprof(&[
        "record",
        "--key-file",
        "key",
        "-d",
        "0.3s",
        "-o",
        "run.rprof",
    ]);
    command.args(["--board", &relay.address.to_string()]);
    command.env("XDG_CACHE_HOME", board.path("empty-cache"));
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.any(|line| line.contains("fetching")));
    relay.state().conditions.down = true;

    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert!(lines.any(|line| line.contains("interrupted") && line.contains("rprof pack")));
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    run(&mut board.rprof(&["report", "run.rprof"]));
}

#[test]
#[ignore = "slow"]
fn a_suspended_host_does_not_blame_the_board() {
    let board = &BOARD.lock("arm64");
    let mut command = board.record("-o run.rprof");
    let child = command.stderr(Stdio::piped()).spawn().unwrap();
    wait_for_data(&board.path("run.rprof"));
    kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
    // The suspension must be long on the host's clock, as well as on the board's.
    thread::sleep(Duration::from_secs(15));
    board.wait_until_free();
    kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_refused(&output, "rprof was suspended for about");
    assert_refused(&output, "what was recorded is in run.rprof");
}
