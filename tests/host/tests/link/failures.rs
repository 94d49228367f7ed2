// SPDX-License-Identifier: MIT OR Apache-2.0

//! An end that goes away: one line names the cause, what came is kept, and the next run works.

use std::fs;

use rprof_tests::background::Background;
use rprof_tests::output::assert_refused;
use rprof_tests::relay::{NetworkConditions, Relay};
use rprof_tests::wait::wait_until;
use rustix::process::Signal;

use crate::rig::{self, Rig};

/// Checks that a recording was cut off, keeps all that it had, and does not claim to be whole.
#[track_caller]
fn assert_cut_off(rig: &Rig, name: &str, recorder: Background) {
    let so_far = fs::read(rig.path(name)).unwrap();
    let output = recorder.finish();
    assert_refused(&output, "the link was lost");
    assert_refused(&output, &format!("what was recorded is in {name}"));
    assert!(fs::read(rig.path(name)).unwrap().starts_with(&so_far));
    assert_eq!(rig.assert_kept(name)["tail_known"], false);
}

#[track_caller]
fn assert_records_again(rig: &Rig, relay: &Relay) {
    let recorder = rig.start_recording(relay, "next.rprof", "");
    rig.assert_whole("next.rprof", &recorder.signal(Signal::INT));
}

#[test]
#[ignore = "slow"]
fn a_link_that_stays_down() {
    let rig = Rig::lock();
    let relay = rig.relay(NetworkConditions::default());
    let recorder = rig.start_recording(&relay, "down.rprof", "-F 10000");
    relay.state().conditions.down = true;
    assert_cut_off(&rig, "down.rprof", recorder);
    wait_until("a free profiler", || rig.is_free());
    assert_records_again(&rig, &rig.relay(NetworkConditions::default()));
    rig.shut_down();
}

/// The new agent's log is on a full disk, which is all that `rprofd serve` writes.
#[test]
#[ignore = "slow"]
fn an_agent_that_is_killed_and_started_again() {
    let rig = Rig::lock();
    let relay = rig.relay(NetworkConditions::default());
    let recorder = rig.start_recording(&relay, "killed.rprof", "");
    rig.sh("pid=$(cat /tmp/agent.pid); kill -KILL $pid
        while [ -e /proc/$pid/fd/0 ]; do sleep 0.1; done
        rprofd serve --key-file key >/dev/full 2>&1 & echo $! >/tmp/agent.pid");
    assert_cut_off(&rig, "killed.rprof", recorder);
    assert_records_again(&rig, &relay);
    rig.shut_down();
}

/// To a host, a board that has rebooted is one that knows nothing of its connection.
#[test]
#[ignore = "slow"]
fn a_board_that_reboots() {
    let (rig, rebooted) = (Rig::lock(), rig::boot());
    fs::copy(rig.path("key"), rebooted.path("key")).unwrap();
    rebooted.sh("pid=$(cat /tmp/agent.pid); kill $pid
        while [ -e /proc/$pid/fd/0 ]; do sleep 0.1; done
        rprofd serve --key-file key >/dev/null 2>again.log &
        until grep -qs listening again.log; do sleep 0.1; done");
    let relay = rig.relay(NetworkConditions::default());
    let recorder = rig.start_recording(&relay, "before.rprof", "");
    relay.state().ends[1] = Some(rig::address(&rebooted));
    wait_until("a free profiler", || rig.is_free());
    assert_cut_off(&rig, "before.rprof", recorder);

    let recorder = rig.start_recording(&relay, "after.rprof", "");
    assert!(recorder.signal(Signal::INT).status.success());
    assert_eq!(rig.assert_kept("after.rprof")["tail_known"], true);
    rebooted.shut_down();
    rig.shut_down();
}

/// The host is the board itself, where a test may mount a small disk.
#[test]
#[ignore = "slow"]
fn a_host_whose_disk_fills() {
    let rig = Rig::lock();
    rig.sh("mkdir /tmp/small; mount -t tmpfs -o size=64k small /tmp/small");
    let output = rig.try_sh("rprof record --board 127.0.0.1 --key-file key -o /tmp/small/run");
    assert_refused(&output, "No space left");
    assert_refused(&output, "what was recorded is in /tmp/small/run");
    rig.sh("cp -p /tmp/small/run full.rprof");
    assert_eq!(rig.size("full.rprof"), 64 << 10);
    assert_eq!(rig.assert_kept("full.rprof")["tail_known"], false);
    wait_until("a free profiler", || rig.is_free());
    assert_records_again(&rig, &rig.relay(NetworkConditions::default()));
    rig.shut_down();
}
