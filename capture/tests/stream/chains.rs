// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Chains of frames.

use fastrand::Rng;
use rprof_capture::packer::GROUP_PACKETS;
use rprof_capture::tree::Tree;
use rprof_capture::work::{WORK_LIMIT, WorkMeter, cost};
use rprof_wire::packet::Packet;
use rprof_wire::sample::Shape;
use rprof_wire::stacks::User;

use crate::{CODE, UNLIMITED, decode, record};

/// Chains that wander, sometimes with a frame that is not code, and their packets.
fn chains(capacity: usize) -> (Vec<Vec<u64>>, Vec<Vec<u8>>) {
    let (mut random, mut chain, mut tree) = (Rng::with_seed(1), Vec::new(), Tree::new().unwrap());
    let chains: Vec<Vec<u64>> = (0..20_000)
        .map(|_| {
            chain.truncate(chain.len().saturating_sub(random.usize(..6)).min(60));
            let more = if random.u16(..500) == 0 {
                3000
            } else {
                random.usize(..5)
            };
            chain.extend((0..more).map(|_| CODE.start + 1000 * random.u64(..4)));
            let wild = (random.u8(..50) == 0).then(|| random.u64(CODE.end..));
            chain
                .iter()
                .copied()
                .chain(wild)
                .chain([CODE.start])
                .rev()
                .collect()
        })
        .collect();
    let packets = record(20_000, capacity, Shape::Chain, |time, new_group, out| {
        if new_group {
            tree.clear();
        }
        let (mut work, chain) = (WorkMeter::default(), &chains[time as usize][..]);
        work.start_interrupt(UNLIMITED);
        tree.write(out, time / 50 % 3, (chain, 0), &work, |it| {
            Ok(CODE.contains(&it))
        });
    });
    (chains, packets)
}

fn check_chain(chains: &[Vec<u64>]) -> impl FnMut(usize, User<'_>) + '_ {
    |time, user| {
        let User::Chain(chain) = user else { panic!() };
        let code = chains[time]
            .split(|frame| !CODE.contains(frame))
            .next()
            .unwrap();
        assert_eq!(
            (chain.callers, chain.cut),
            (code, code.len() < chains[time].len())
        );
    }
}

#[test]
fn chains_come_out_whole() {
    let (chains, packets) = chains(100);
    assert_eq!(decode(&packets, check_chain(&chains)), [20_000, 0, 0]);
}

#[test]
fn a_full_ring_drops_stacks_but_spoils_none() {
    let (chains, packets) = chains(3);
    let [whole, dropped, lost] = decode(&packets, check_chain(&chains));
    assert!(
        whole > 10_000 && dropped > 0 && lost == 0,
        "{whole} {dropped} {lost}"
    );
}

#[test]
fn a_lost_packet_costs_at_most_its_group() {
    let (chains, packets) = chains(100);
    let starts_group = |bytes: &Vec<u8>| Packet::parse(bytes).unwrap().header.group_index == 0;
    let groups: Vec<_> = packets.chunk_by(|_, next| !starts_group(next)).collect();
    assert!(
        groups
            .iter()
            .all(|group| group.len() <= usize::from(GROUP_PACKETS) * 2)
    );
    let (first, group, last) = (groups[0], groups[1], groups[2]);
    let around = decode(first.iter().chain(last), |_, _| ())[0];
    for gone in 0..group.len() {
        let left = first
            .iter()
            .chain(&group[..gone])
            .chain(&group[gone + 1..])
            .chain(last);
        let [whole, _, lost] = decode(left, check_chain(&chains));
        assert!(whole >= around && (lost > 0 || gone + 1 == group.len()));
    }
}

#[test]
fn a_long_chain_is_learned_within_the_work_limit() {
    // With a frame that is not code at its end, and then in its middle.
    for code_count in [1023, 300] {
        let mut chain: Vec<_> = (0..1024).map(|index| CODE.start + 4 * index).collect();
        chain[code_count] = CODE.end;
        let (mut tree, mut work) = (Tree::new().unwrap(), WorkMeter::default());
        let packets = record(20, 100, Shape::Chain, |_, _, out| {
            work.start_interrupt(WORK_LIMIT);
            work.charge_each(chain.len(), cost::FRAME);
            tree.write(out, 0, (&chain, 0), &work, |it| Ok(CODE.contains(&it)));
            assert!(work.remaining() > -2000, "{}", work.remaining());
        });
        let mut partial_count = 0;
        decode(&packets, |time, user| {
            let User::Chain(decoded) = user else { panic!() };
            assert!(decoded.cut && chain.starts_with(decoded.callers));
            assert!(decoded.is_partial || decoded.callers.len() == code_count);
            assert!(!decoded.is_partial || time < 18, "{code_count}: {time}");
            partial_count += usize::from(decoded.is_partial);
        });
        assert!(partial_count > 0);
    }
}
