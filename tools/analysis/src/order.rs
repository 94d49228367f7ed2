// SPDX-License-Identifier: MIT OR Apache-2.0

//! Puts one stream's packets back in order, in memory that grows only with their disorder.
//!
//! A first pass shows [`Order::note`] every packet, which remembers where the late ones are. A
//! second pass asks [`Order::turn`] about each, and fetches the late ones when they are due.

use std::collections::BTreeMap;
use std::mem;

use rprof_wire::packet::{Header, flag};

use crate::books::Packets;

/// Where a packet is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) input: usize,
    pub(crate) offset: u64,
}

/// One more than the highest sequence number so far, which unlike those in packets never wraps.
#[derive(Clone, Copy, Default)]
struct Front(i64);

impl Front {
    fn widen(self, sequence: u32) -> i64 {
        match self.0 {
            0 => sequence.into(),
            front => front + i64::from(sequence.wrapping_sub(front as u32) as i32),
        }
    }
}

/// The order in which a stream's packets arrived.
#[derive(Default)]
pub(crate) struct Order {
    /// The number that the stream starts with, which a flight recorder's need not with zero.
    first: i64,
    noted: Front,
    replayed: Front,
    /// The starts and ends of the runs of numbers that have not arrived.
    holes: BTreeMap<i64, i64>,
    late: BTreeMap<i64, Position>,
    packets: Packets,
    ended: bool,
}

impl Order {
    /// Counts a packet. Returns whether it is the first of its number.
    pub(crate) fn note(&mut self, header: &Header, position: Position) -> bool {
        let number = self.noted.widen(header.sequence);
        let unplanned = u64::from(!header.has(flag::REPEAT));
        if self.packets.received == 0 && header.has(flag::FLIGHT) {
            (self.first, self.noted.0) = (number, number);
        }
        if number >= self.noted.0 {
            self.add_hole(self.noted.0, number);
            self.noted.0 = number + 1;
        } else if self.fill_hole(number) {
            self.late.insert(number, position);
            self.packets.reordered += unplanned;
        } else {
            self.packets.duplicate += unplanned;
            return false;
        }
        self.packets.received += 1;
        self.ended |= header.has(flag::LAST);
        true
    }

    /// Counts a packet that could not be decoded to its end.
    pub(crate) fn note_malformed(&mut self) {
        self.packets.malformed += 1;
    }

    fn add_hole(&mut self, start: i64, end: i64) {
        if start < end {
            self.holes.insert(start, end);
        }
    }

    fn fill_hole(&mut self, number: i64) -> bool {
        let hole = self.holes.range(..=number).next_back();
        let Some((&start, &end)) = hole.filter(|&(_, &end)| number < end) else {
            return false;
        };
        self.holes.remove(&start);
        self.add_hole(start, number);
        self.add_hole(number + 1, end);
        true
    }

    /// If it is this packet's turn, the late packets that go before it.
    pub(crate) fn turn(&mut self, header: &Header) -> Option<Vec<Position>> {
        let number = self.replayed.widen(header.sequence);
        if number < self.replayed.0 {
            return None;
        }
        self.replayed.0 = number + 1;
        let later = self.late.split_off(&number);
        Some(mem::replace(&mut self.late, later).into_values().collect())
    }

    /// What became of the stream's packets, up to the last one that arrived.
    pub(crate) fn packets(&self) -> Packets {
        Packets {
            missing: (self.noted.0 - self.first) as u64 - self.packets.received,
            ..self.packets
        }
    }

    /// Whether the stream's last packet arrived.
    pub(crate) fn ended(&self) -> bool {
        self.ended
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counts, and the order in which the packets are replayed.
    fn replay(arrivals: &[(u32, u8)]) -> (Packets, Vec<u32>) {
        let header = |&(sequence, flags): &(u32, u8)| Header {
            sequence,
            flags,
            ..Header::default()
        };
        let mut order = Order::default();
        for (offset, arrival) in (0..).zip(arrivals) {
            order.note(&header(arrival), Position { input: 0, offset });
        }
        let mut replayed = Vec::new();
        for arrival in arrivals {
            if let Some(late) = order.turn(&header(arrival)) {
                replayed.extend(late.iter().map(|late| arrivals[late.offset as usize].0));
                replayed.push(arrival.0);
            }
        }
        (order.packets(), replayed)
    }

    #[test]
    fn any_arrival_order_is_replayed_sorted_and_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let arrivals: Vec<_> = (0..60).map(|_| (random.u32(0..50), 0)).collect();
            let mut sorted: Vec<_> = arrivals.iter().map(|arrival| arrival.0).collect();
            sorted.sort();
            sorted.dedup();
            let (packets, replayed) = replay(&arrivals);
            assert_eq!(replayed, sorted);
            assert_eq!(packets.duplicate as usize, 60 - sorted.len());
            let highest = u64::from(*sorted.last().unwrap());
            assert_eq!(packets.received + packets.missing, highest + 1);
        }
    }

    #[test]
    fn a_repeat_mends_a_loss_and_is_no_fault_of_the_link() {
        let (packets, _) = replay(&[(0, 0), (2, 0), (0, flag::REPEAT), (1, flag::REPEAT)]);
        let expected = Packets {
            received: 3,
            ..Packets::default()
        };
        assert_eq!(packets, expected);
    }

    #[test]
    fn numbers_wrap() {
        let (_, replayed) = replay(&[(u32::MAX - 1, 0), (0, 0), (u32::MAX, 0), (1, 0)]);
        assert_eq!(replayed, [u32::MAX - 1, u32::MAX, 0, 1]);
    }
}
