// SPDX-License-Identifier: MIT OR Apache-2.0

//! Takes the packets that a board without the agent forwards as plain datagrams.

mod tally;

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rprof_wire::scan::Scanner;

pub use tally::Tally;

/// How long a read waits before it looks whether it should stop.
const PATIENCE: Duration = Duration::from_millis(100);
/// How long it listens on after a stop: longer than a sample waits on the board by default.
const LINGER: Duration = Duration::from_millis(300);
/// More datagrams than the socket can hold.
const MAX_LATE: u32 = 50_000;

/// A socket that keeps whole packets and counts all else.
pub struct Listener {
    socket: UdpSocket,
    stopped: Arc<OnceLock<Instant>>,
    /// Counts the reads since [`LINGER`] passed.
    late: u32,
    datagram: Vec<u8>,
    packets: Vec<u8>,
    tally: Tally,
}

impl Listener {
    /// Starts listening.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = crate::transport::bind_receiver(address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            socket,
            stopped: Arc::default(),
            late: 0,
            datagram: vec![0; u16::MAX.into()],
            packets: Vec::new(),
            tally: Tally::default(),
        })
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// A call that makes [`Listener::read`] end soon.
    pub fn stopper(&self) -> impl Fn() + Send + Sync + 'static {
        let stopped = Arc::clone(&self.stopped);
        move || _ = stopped.set(Instant::now())
    }

    /// Waits for a datagram that holds packets, and returns them. There are none after a stop.
    pub fn read(&mut self) -> io::Result<&[u8]> {
        self.packets.clear();
        while self.packets.is_empty() {
            let Some(length) = self.receive()? else {
                break;
            };
            for item in Scanner::new(&self.datagram[..length]) {
                match item {
                    Ok(packet) => {
                        self.tally.add(&packet.header);
                        self.packets.extend_from_slice(packet.bytes);
                    }
                    Err(gap) => self.tally.add_gap(&gap),
                }
            }
        }
        Ok(&self.packets)
    }

    fn receive(&mut self) -> io::Result<Option<usize>> {
        loop {
            let ending = self.stopped.get().is_some_and(|at| at.elapsed() > LINGER);
            if ending {
                // What the socket holds is still taken, but a sender that never pauses is not.
                self.late += 1;
                self.socket.set_nonblocking(true)?;
            }
            match self.socket.recv(&mut self.datagram) {
                _ if self.late > MAX_LATE => return Ok(None),
                Err(error) if error.kind() == ErrorKind::WouldBlock && ending => return Ok(None),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                length => return length.map(Some),
            }
        }
    }

    /// What has come so far.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }
}
