// SPDX-License-Identifier: MIT OR Apache-2.0

//! Passes datagrams between one caller and one callee on loopback, as a bad network would.

use std::collections::BTreeMap;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;
use std::time::{Duration, Instant};

/// A slow line drops what would wait longer than this.
const QUEUE: Duration = Duration::from_secs(1);

/// Network impairments, applied to both directions.
#[derive(Clone, Copy, Default)]
pub struct NetworkConditions {
    /// One in each five, at random, is lost.
    pub lossy: bool,
    /// The minimum one-way delay.
    pub delay: Duration,
    /// Each waits up to this much more, so that later ones overtake it.
    pub jitter: Duration,
    /// The bandwidth limit, if any.
    pub bits_per_second: Option<u32>,
    /// All are lost.
    pub down: bool,
}

/// What a test sets and sees.
#[derive(Default)]
pub struct State {
    /// The current impairments.
    pub conditions: NetworkConditions,
    /// The caller's address, once it is known, and the callee's.
    pub ends: [Option<SocketAddr>; 2],
    /// All that the caller, and the callee, have sent.
    pub heard: [Vec<Vec<u8>>; 2],
    /// How many of those were lost.
    pub dropped: [usize; 2],
    /// Sends the callee a copy of each of the caller's datagrams, ahead of the real one.
    pub echo: Option<UdpSocket>,
}

/// It ends when dropped.
pub struct Relay {
    /// The address to which the caller sends.
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

/// Binds a UDP socket to a free port on loopback.
pub fn bind_socket() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").unwrap()
}

impl Relay {
    /// Starts forwarding to `callee`.
    pub fn to(callee: SocketAddr, conditions: NetworkConditions) -> Self {
        let state = Arc::new(Mutex::new(State {
            conditions,
            ends: [None, Some(callee)],
            ..State::default()
        }));
        let sockets = Arc::new([bind_socket(), bind_socket()]);
        for from in 0..2 {
            let (sockets, state) = (Arc::clone(&sockets), Arc::downgrade(&state));
            thread::spawn(move || carry(&sockets, from, &state));
        }
        let address = sockets[0].local_addr().unwrap();
        Self { address, state }
    }

    /// Locks the state, to read or change it.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn carry(sockets: &[UdpSocket; 2], from: usize, state: &Weak<Mutex<State>>) {
    let (to, mut random) = (1 - from, fastrand::Rng::with_seed(from as u64));
    let (mut waiting, mut line_is_free) = (BTreeMap::<_, Vec<u8>>::new(), Instant::now());
    let (mut buffer, mut doomed) = (vec![0; 1 << 16], 0);
    while let Some(state) = state.upgrade() {
        let next = waiting.keys().next();
        let wait = next.map_or(QUEUE, |&(due, _): &(Instant, usize)| due - Instant::now());
        let wait = wait.max(Duration::from_millis(1));
        sockets[from].set_read_timeout(Some(wait)).unwrap();
        let received = sockets[from].recv_from(&mut buffer);

        let (state, now) = (&mut *state.lock().unwrap(), Instant::now());
        if let Ok((length, sender)) = received {
            let (datagram, number) = (&buffer[..length], state.heard[from].len());
            state.heard[from].push(datagram.into());
            if from == 0 {
                state.ends[0] = Some(sender);
                if let Some(echo) = &state.echo {
                    echo.send_to(datagram, state.ends[1].unwrap()).unwrap();
                }
            }
            if number % 5 == 0 {
                doomed = number + random.usize(..5);
            }
            let conditions = state.conditions;
            if conditions.down
                || (conditions.lossy && number == doomed)
                || line_is_free > now + QUEUE
            {
                state.dropped[from] += 1;
            } else {
                let bits = Duration::from_secs(8 * length as u64);
                let sending = conditions.bits_per_second.map(|rate| bits / rate);
                line_is_free = line_is_free.max(now) + sending.unwrap_or_default();
                let due = line_is_free + conditions.delay + conditions.jitter.mul_f64(random.f64());
                waiting.insert((due, number), datagram.into());
            }
        }
        while let Some(first) = waiting.first_entry().filter(|first| first.key().0 <= now) {
            let receiver = state.ends[to].unwrap();
            sockets[to].send_to(&first.remove(), receiver).unwrap();
        }
    }
}
