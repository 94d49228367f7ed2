// SPDX-License-Identifier: MIT OR Apache-2.0

//! The listener, fed over loopback with all that a link can do to datagrams.

use std::net::UdpSocket;

use rprof_link::datagrams::Listener;
use rprof_wire::packet::{self, HEADER_SIZE, Header, flag};

fn packet(session: u32, stream: u16, sequence: u32, flags: u8) -> Vec<u8> {
    let mut bytes = vec![0; HEADER_SIZE];
    let header = Header {
        session,
        stream,
        sequence,
        ..Header::default()
    };
    header.open(&mut bytes);
    packet::seal(&mut bytes, flags);
    bytes
}

/// Sends the datagrams and stops the listener before it has read any. Returns what it yields.
fn deliver(datagrams: &[Vec<u8>]) -> (Vec<u8>, Listener) {
    let mut listener = Listener::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
    for datagram in datagrams {
        sender
            .send_to(datagram, listener.address().unwrap())
            .unwrap();
    }
    listener.stopper()();
    let mut kept = Vec::new();
    loop {
        match listener.read().unwrap() {
            [] => return (kept, listener),
            packets => kept.extend_from_slice(packets),
        }
    }
}

#[test]
fn whole_packets_are_kept_and_all_else_is_counted() {
    let p = |sequence| packet(1, 0, sequence, 0);
    let mut damaged = p(2);
    damaged[20] ^= 1;
    let (kept, listener) = deliver(&[
        [p(0), p(1)].concat(),
        b"hello".into(),
        Vec::new(),
        [damaged, p(4), p(5)[..10].into()].concat(),
        p(3),
        p(4),
        packet(2, 0, 0, 0),
    ]);
    assert_eq!(
        kept,
        [p(0), p(1), p(4), p(3), p(4), packet(2, 0, 0, 0)].concat()
    );
    assert_eq!(
        listener.tally().to_string(),
        "6 packets of 2 sessions, 1 lost, 1 duplicated, 1 reordered, \
         39 stray bytes (the packet is cut off)"
    );
}

#[test]
fn a_deliberate_copy_fills_a_gap_and_is_no_duplicate() {
    let sent = [(0, 0), (2, 0), (0, flag::REPEAT), (1, flag::REPEAT)];
    let (_, listener) = deliver(&sent.map(|(sequence, flags)| packet(1, 0xffff, sequence, flags)));
    assert_eq!(
        listener.tally().to_string(),
        "4 packets, 0 lost, 0 duplicated, 0 reordered"
    );
}

#[test]
fn sequence_numbers_wrap() {
    let sent = [u32::MAX - 1, 0, u32::MAX, 1];
    let (_, listener) = deliver(&sent.map(|sequence| packet(1, 0, sequence, 0)));
    let tally = listener.tally();
    assert_eq!(
        (tally.lost(), tally.reordered),
        (u64::from(u32::MAX - 1), 1)
    );
}

#[test]
fn random_loss_and_copies_are_counted_exactly() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut packets, mut lost, mut duplicated) = (Vec::new(), 0, 0);
    for cpu in 0..4 {
        packets.push(packet(1, cpu, 200, 0));
        for sequence in 0..200 {
            let copies = random.usize(..3);
            lost += u64::from(copies == 0);
            duplicated += u64::from(copies == 2);
            packets.extend(vec![packet(1, cpu, sequence, 0); copies]);
        }
    }
    random.shuffle(&mut packets);
    let datagrams: Vec<_> = packets.chunks(20).map(<[_]>::concat).collect();
    let (kept, listener) = deliver(&datagrams);
    assert_eq!(kept, packets.concat());
    let tally = listener.tally();
    assert_eq!((tally.lost(), tally.duplicated), (lost, duplicated));
}
