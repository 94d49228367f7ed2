// SPDX-License-Identifier: MIT OR Apache-2.0

//! The board's end of the link: lets key holders in, and hands over their requests.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Weak};
use std::time::Duration;

use quinn::{Connecting, Connection, ConnectionId, Endpoint, RecvStream, SendStream};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::key::Key;
use crate::message::{Reply, Request};
use crate::{link_local, transport};

/// The most connections at once, counting those that are starting or ending.
const MAX_CONNECTIONS: usize = 32;
/// How many tickets are remembered, so that one that was overheard opens no second connection.
const SPENT_TICKETS: usize = 1024;
/// The most callers at one address that have yet to prove that they hold the key. A ticket that
/// was overheard at another board, or before a restart, is as good as new here.
const MAX_UNPROVEN: usize = 4;
/// Longer than a host waits for a handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Listens for hosts. It must be made and used inside a Tokio runtime.
pub struct Server {
    endpoint: Endpoint,
    socket: UdpSocket,
    key: Key,
    spent: VecDeque<ConnectionId>,
    unproven: Vec<Weak<IpAddr>>,
}

impl Server {
    /// Starts listening.
    pub fn bind(address: SocketAddr, key: &Key) -> io::Result<Self> {
        let (config, socket) = (transport::board(key), transport::bind(address)?);
        Ok(Self {
            socket: socket.try_clone()?,
            endpoint: link_local::create_endpoint(config, socket)?,
            key: key.clone(),
            spent: VecDeque::new(),
            unproven: Vec::new(),
        })
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.endpoint.local_addr()
    }

    /// Duplicates its socket, for polling only.
    pub fn clone_socket(&self) -> io::Result<UdpSocket> {
        self.socket.try_clone()
    }

    /// Waits for a caller that has a ticket and receives at the address that it claims.
    ///
    /// Nothing is kept for any other. Returns `None` if the socket has failed.
    pub async fn accept(&mut self) -> Option<Caller> {
        loop {
            let incoming = self.endpoint.accept().await?;
            let (ticket, address) = (incoming.orig_dst_cid(), incoming.remote_address().ip());
            if !self.key.made(&ticket) {
                incoming.refuse();
            } else if !incoming.remote_address_validated() {
                let _ = incoming.retry();
            } else if self.spent.contains(&ticket)
                || self.endpoint.open_connections() >= MAX_CONNECTIONS
                || self.unproven_at(address) >= MAX_UNPROVEN
            {
                incoming.ignore();
            } else if let Ok(connecting) = incoming.accept() {
                self.spent.truncate(SPENT_TICKETS - 1);
                self.spent.push_front(ticket);
                let place = Arc::new(address);
                self.unproven.push(Arc::downgrade(&place));
                return Some(Caller {
                    connecting,
                    _place: place,
                });
            }
        }
    }

    fn unproven_at(&mut self, address: IpAddr) -> usize {
        self.unproven.retain(|place| place.strong_count() > 0);
        let places = self.unproven.iter().filter_map(Weak::upgrade);
        places.filter(|place| **place == address).count()
    }

    /// Ends every connection, and waits until the hosts have had time to hear of it.
    pub async fn close(self, reason: &str) {
        self.endpoint.close(0u8.into(), reason.as_bytes());
        self.endpoint.wait_idle().await;
    }
}

/// Someone who has yet to prove that they hold the key.
pub struct Caller {
    connecting: Connecting,
    /// Counts toward [`MAX_UNPROVEN`] while it lives.
    _place: Arc<IpAddr>,
}

impl Caller {
    /// Completes the handshake. A failure takes as long as the slowest success, so that failing
    /// fast does not fill the endpoint with connections that are closing.
    pub async fn authenticate(self) -> io::Result<Host> {
        let deadline = Instant::now() + HANDSHAKE_TIMEOUT;
        let outcome = timeout_at(deadline, self.connecting).await?;
        if outcome.is_err() {
            sleep_until(deadline).await;
        }
        Ok(Host(outcome?))
    }
}

/// A host that holds the key.
pub struct Host(Connection);

impl Host {
    /// Where it calls from.
    pub fn address(&self) -> SocketAddr {
        link_local::restore_peer_address(self.0.remote_address())
    }

    /// Waits for its next request. Returns `None` once it has gone.
    pub async fn request(&self) -> Option<(Request, Replies, Enough)> {
        loop {
            let (send, mut receive) = self.0.accept_bi().await.ok()?;
            let replies = Replies(send);
            match Request::read(&mut receive).await {
                Ok(request) => {
                    // Samples cannot wait for a large file to pass.
                    if matches!(request, Request::Record(_) | Request::Background(_)) {
                        let _ = replies.0.set_priority(1);
                    }
                    return Some((request, replies, Enough(receive)));
                }
                Err(error) => replies.finish(Some(&error.to_string())).await,
            }
        }
    }
}

/// Where the answer to one request goes.
pub struct Replies(SendStream);

impl Replies {
    /// Queues a reply. Waits while the host has too much that it has not taken.
    pub async fn send(&mut self, reply: Reply<'_>) -> io::Result<()> {
        reply.write(&mut self.0).await
    }

    /// Ends the answer, as failed if there is a reason, and waits until the host has it all.
    pub async fn finish(self, reason: Option<&str>) {
        self.end(reason.map_or(Reply::Done, Reply::Failed)).await;
    }

    /// Ends the answer with this reply, and waits until the host has it all.
    pub async fn end(mut self, last: Reply<'_>) {
        // Each fails only if the host has gone or lost interest.
        let _ = self.send(last).await;
        let _ = self.0.finish();
        let _ = self.0.stopped().await;
    }
}

/// The host's way to say that a session should stop.
pub struct Enough(RecvStream);

impl Enough {
    /// Waits until the host says so, or has gone.
    pub async fn wait(&mut self) {
        let _ = self.0.read(&mut [0]).await;
    }
}
