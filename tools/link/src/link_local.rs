// SPDX-License-Identifier: MIT OR Apache-2.0

//! Lets a QUIC server validate peers at IPv6 link-local addresses.
//!
//! quinn's Retry token stores a peer's IP address and port but not its scope ID, so the token
//! never matches a link-local peer. This socket shows quinn such a peer with the scope ID moved
//! into the address, whose bits 32 to 63 are zero (RFC 4291, 2.5.6). It needs no state per peer.

use std::io::{self, IoSliceMut};
use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, Endpoint, Runtime, ServerConfig, TokioRuntime, UdpPoller};

const SCOPE_SHIFT: u32 = 64;
const SCOPE_MASK: u128 = (u32::MAX as u128) << SCOPE_SHIFT;

/// Creates a server endpoint on `socket`. Pass its peers' addresses to [`restore_peer_address`].
pub(crate) fn create_endpoint(config: ServerConfig, socket: UdpSocket) -> io::Result<Endpoint> {
    let socket = Arc::new(ScopedSocket(TokioRuntime.wrap_udp_socket(socket)?));
    let runtime = Arc::new(TokioRuntime);
    Endpoint::new_with_abstract_socket(Default::default(), Some(config), socket, runtime)
}

/// Returns a peer's address as a user would type it, with IPv4 addresses unmapped.
pub(crate) fn restore_peer_address(address: SocketAddr) -> SocketAddr {
    match address.ip().to_canonical() {
        ip if ip.is_ipv4() => SocketAddr::new(ip, address.port()),
        _ => extract_scope(address),
    }
}

/// An address that uses the reserved bits keeps its scope ID, which tells it from an embedded one.
fn embed_scope(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V6(v6)
            if v6.ip().is_unicast_link_local() && v6.ip().to_bits() & SCOPE_MASK == 0 =>
        {
            let bits = v6.ip().to_bits() | (u128::from(v6.scope_id()) << SCOPE_SHIFT);
            (Ipv6Addr::from_bits(bits), v6.port()).into()
        }
        _ => address,
    }
}

fn extract_scope(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V6(v6) if v6.ip().is_unicast_link_local() && v6.scope_id() == 0 => {
            let bits = v6.ip().to_bits();
            let ip = Ipv6Addr::from_bits(bits & !SCOPE_MASK);
            SocketAddrV6::new(ip, v6.port(), 0, (bits >> SCOPE_SHIFT) as u32).into()
        }
        _ => address,
    }
}

#[derive(Debug)]
struct ScopedSocket(Arc<dyn AsyncUdpSocket>);

impl AsyncUdpSocket for ScopedSocket {
    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        self.0.try_send(&Transmit {
            destination: extract_scope(transmit.destination),
            ..*transmit
        })
    }

    fn poll_recv(
        &self,
        context: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        metadata: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let datagram_count = ready!(self.0.poll_recv(context, buffers, metadata))?;
        for datagram in metadata.iter_mut().take(datagram_count) {
            datagram.addr = embed_scope(datagram.addr);
        }
        Poll::Ready(Ok(datagram_count))
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.0.clone().create_io_poller()
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.0.max_transmit_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.0.max_receive_segments()
    }

    fn may_fragment(&self) -> bool {
        self.0.may_fragment()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn embedding_the_scope_is_reversible() {
        for text in [
            "[fe80::1%2]:7",
            "[fe80::ffff:ffff:ffff:ffff%4294967295]:7",
            "[fe80:0:0:2::1%3]:7",
            "[2001:db8:0:2::1]:7",
            "127.0.0.1:7",
        ] {
            let address = text.parse().unwrap();
            assert_eq!(restore_peer_address(embed_scope(address)), address);
        }
    }
}
