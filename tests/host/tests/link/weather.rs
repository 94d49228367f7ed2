// SPDX-License-Identifier: MIT OR Apache-2.0

//! A link that is bad, but not dead: the recording goes on, and its books are the module's.

use std::fs::File;
use std::io::{self, Read};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use rprof_tests::background::Background;
use rprof_tests::output::text;
use rprof_tests::relay::{NetworkConditions, Relay};
use rprof_tests::run;
use rprof_tests::wait::wait_until;
use rustix::process::Signal;

use crate::rig::Rig;

/// A fifth lost and the rest out of order, with 200 ms there and back.
const STORM: NetworkConditions = NetworkConditions {
    lossy: true,
    delay: Duration::from_millis(85),
    jitter: Duration::from_millis(30),
    bits_per_second: None,
    down: false,
};

/// A program and options that together make many bytes of samples.
const CHURN: &str = "load user 1000000000000";
const TORRENT: &str = "-F 10000 --budget 50 --buffer-kb 64";

#[test]
fn temporary_packet_loss_loses_no_sample() {
    let rig = Rig::lock();
    let relay = rig.relay(NetworkConditions::default());
    let recorder = rig.start_recording(&relay, "lossy.rprof", "");
    relay.state().conditions = STORM;
    wait_until("losses", || relay.state().dropped[1] >= 4);
    rig.wait_for_more("lossy.rprof", 1);
    // A file that the host has to fetch at the end would take minutes.
    relay.state().conditions = NetworkConditions::default();
    rig.assert_whole("lossy.rprof", &recorder.signal(Signal::INT));
}

#[test]
#[ignore = "slow"]
fn a_storm_from_the_first_datagram() {
    let rig = Rig::lock();
    let output = (rig.recorder(&rig.relay(STORM), "storm.rprof", "-d 20")).output();
    rig.assert_whole("storm.rprof", &output.unwrap());
    rig.shut_down();
}

#[test]
#[ignore = "slow"]
fn outages_of_ten_seconds() {
    let rig = Rig::lock();
    let relay = rig.relay(NetworkConditions::default());
    let recorder = rig.start_recording(&relay, "outage.rprof", "");
    // The first leaves the board a small window, which the later ones fill. The worst moment is
    // just before a flush.
    for quiet in [0, 500, 900] {
        rig.wait_for_more("outage.rprof", 1);
        thread::sleep(Duration::from_millis(quiet));
        relay.state().conditions.down = true;
        thread::sleep(Duration::from_secs(10));
        relay.state().conditions.down = false;
        rig.wait_for_more("outage.rprof", 20 << 10);
        thread::sleep(Duration::from_secs(3));
    }
    let report = rig.assert_whole("outage.rprof", &recorder.signal(Signal::INT));
    assert_eq!(report["samples"]["lost"], 0);
    rig.shut_down();
}

#[test]
#[ignore = "slow"]
fn a_serial_line() {
    let rig = Rig::lock();
    let relay = rig.relay(NetworkConditions {
        bits_per_second: Some(115_200),
        ..NetworkConditions::default()
    });
    rig.start(CHURN);
    let options = format!("{TORRENT} -d 20");
    let output = rig.recorder(&relay, "serial.rprof", &options).output();
    rig.assert_whole("serial.rprof", &output.unwrap());
    rig.shut_down();
}

#[test]
#[ignore = "slow"]
fn a_host_that_stalls() {
    let rig = Rig::lock();
    run(Command::new("mkfifo").arg(rig.path("fifo")));
    let relay = rig.relay(NetworkConditions::default());
    rig.start(CHURN);
    let recorder = Background::spawn(&mut rig.recorder(&relay, "fifo", TORRENT));
    let (mut fifo, mut first) = (File::open(rig.path("fifo")).unwrap(), [0]);
    fifo.read_exact(&mut first).unwrap();
    while rig.total("lost") == 0 {
        // Far more than both ends together can hold.
        assert!(rig.total("recorded") < 2_000_000);
        assert!(!rig.is_free());
        thread::sleep(Duration::from_secs(2));
    }
    // Longer than a silent host is waited for.
    thread::sleep(Duration::from_secs(20));

    let mut file = tempfile::NamedTempFile::new_in(rig.path(".")).unwrap();
    let ending = thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut first.chain(fifo), &mut file).unwrap());
        recorder.signal(Signal::INT)
    });
    file.persist(rig.path("stalled.rprof")).unwrap();
    let report = rig.assert_whole("stalled.rprof", &ending);
    assert_ne!(report["samples"]["lost"], 0);
    rig.shut_down();
}

/// Nothing is sent again on this route, so the report must count just what the relay dropped.
#[test]
#[ignore = "slow"]
fn plain_datagrams_in_a_storm() {
    let rig = Rig::lock();
    let mut command = rig.rprof_with_symbols(&["record", "--listen", "0", "-o", "plain.rprof"]);
    let (listener, port) = Background::listening(&mut command);
    let relay = Relay::to(([127, 0, 0, 1], port).into(), STORM);
    let sink = format!("UDP:10.0.2.2:{}", relay.address.port());
    let socat = rig.start(&format!("socat -u -b 1440 /proc/profile/data {sink}"));
    wait_until("losses", || relay.state().dropped[0] >= 20);
    // A loss at the very end leaves no trace.
    relay.state().conditions = NetworkConditions::default();
    rig.wait_for_more("plain.rprof", 10 << 10);
    rig.sh(&format!(
        "kill {socat}; while [ -e /proc/{socat} ]; do sleep 0.1; done"
    ));
    let ending = listener.signal(Signal::INT);
    assert!(ending.status.success(), "{}", text(&ending.stderr));

    let sent = relay.state().heard[0].concat();
    fs::write(rig.path("sent.rprof"), sent).unwrap();
    let (sent, came) = (rig.report("sent.rprof"), rig.report("plain.rprof"));
    let sum = |report: &serde_json::Value, of: &str, names: [&str; 2]| {
        names
            .map(|name| report[of][name].as_u64().unwrap())
            .iter()
            .sum::<u64>()
    };
    for (of, names) in [
        ("samples", ["recorded", "lost"]),
        ("packets", ["received", "missing"]),
    ] {
        assert_eq!(sum(&came, of, names), sum(&sent, of, names));
        assert!(came[of][names[1]].as_u64() > sent[of][names[1]].as_u64());
    }
    rig.shut_down();
}
