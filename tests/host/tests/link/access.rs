// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the agent gives a peer that has no key, though it hears all that a host says: nothing.

use std::fs;
use std::io::ErrorKind;
use std::net::UdpSocket;

use rprof_tests::output::assert_refused;
use rprof_tests::relay::{self, NetworkConditions};
use rprof_tests::wait::wait_until;
use rprof_wire::packet::MAGIC;
use rustix::process::Signal;

use crate::rig::{self, Rig};

#[test]
fn replayed_datagrams_start_no_session_and_are_not_amplified() {
    let rig = &Rig::lock();
    // The log must not hold an earlier test's session, which the agent logs some time after its end.
    rig.stop_agent();
    rig.start_agent();
    let relay = rig.relay(NetworkConditions::default());
    let recorder = rig.start_recording(&relay, "private.rprof", "");
    rig.assert_whole("private.rprof", &recorder.signal(Signal::INT));
    let overheard = relay.state().heard[0].clone();
    let sessions = || rig.sh("cat /proc/profile/stats agent.log");
    wait_until("the agent's log", || sessions().contains("recorded for"));
    let before = sessions();

    let stranger = relay::bind_socket();
    let (mut random, mut sent) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..4 {
        for mut datagram in overheard.iter().take(50).cloned() {
            if round > 0 {
                let at = random.usize(..datagram.len().min(40));
                datagram[at] = random.u8(..);
            }
            sent += stranger.send_to(&datagram, rig::address(rig)).unwrap();
        }
        // The agent answers in order, so by this refusal it has dealt with those.
        assert_wrong_key_is_refused(rig);
    }
    let answers = received(&stranger);
    assert!(
        (1..sent).contains(&answers.len()),
        "it amplifies, or heard nothing"
    );
    assert_opaque(rig, &answers);
    assert_eq!(sessions(), before);
}

#[test]
fn a_session_stays_private_and_with_its_host() {
    let rig = &Rig::lock();
    let (relay, third) = (
        rig.relay(NetworkConditions::default()),
        relay::bind_socket(),
    );
    let recorder = rig.start_recording(&relay, "private.rprof", "");
    // To the agent, this is its host with a new address.
    relay.state().echo = Some(third.try_clone().unwrap());
    let before = relay.state().heard[0].len();
    wait_until("copies", || relay.state().heard[0].len() >= before + 3);
    assert_wrong_key_is_refused(rig);
    rig.wait_for_more("private.rprof", 1);
    assert_eq!(received(&third).len(), 0);
    relay.state().echo = None;
    rig.assert_whole("private.rprof", &recorder.signal(Signal::INT));

    let recording = fs::read(rig.path("private.rprof")).unwrap();
    assert!(secrets(rig).iter().all(|secret| holds(&recording, secret)));
    let heard = relay.state().heard.clone();
    assert_opaque(rig, &heard.concat().concat());
}

#[test]
fn a_wrong_key_gets_only_a_refusal() {
    assert_wrong_key_is_refused(&Rig::lock());
}

fn assert_wrong_key_is_refused(rig: &Rig) {
    let relay = rig.relay(NetworkConditions::default());
    let mut command = rig.rprof(&["record", "--board", &relay.address.to_string()]);
    let output = command.env("RPROF_KEY", "5".repeat(64)).output().unwrap();
    assert_refused(&output, "wrong key");
    let answers = &relay.state().heard[1];
    assert!(
        answers.iter().all(|answer| answer.len() < 100),
        "{answers:?}"
    );
}

fn received(socket: &UdpSocket) -> Vec<u8> {
    socket.set_nonblocking(true).unwrap();
    let (mut all, mut buffer) = (Vec::new(), [0; 2048]);
    loop {
        match socket.recv(&mut buffer) {
            Ok(length) => all.extend_from_slice(&buffer[..length]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return all,
            Err(error) => panic!("{error}"),
        }
    }
}

/// Bytes of any recording, each too long to turn up by chance.
fn secrets(rig: &Rig) -> [Vec<u8>; 3] {
    let recording = fs::read(rig.path("private.rprof")).unwrap();
    assert!(recording.starts_with(&MAGIC));
    [&recording[..12], b"stacks=full", b"schedule"].map(Vec::from)
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

#[track_caller]
fn assert_opaque(rig: &Rig, traffic: &[u8]) {
    assert!(!secrets(rig).iter().any(|secret| holds(traffic, secret)));
}
