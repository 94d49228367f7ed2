// SPDX-License-Identifier: MIT OR Apache-2.0

//! QUIC's settings for each end: the board sleeps as long as it can, and holds little.

mod congestion;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::{sync::Arc, time::Duration};

use quinn::{AckFrequencyConfig, ClientConfig, ServerConfig, TransportConfig};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use crate::{key::Key, tls};

/// With [`KEEP_ALIVE`], long enough to outlast 10 s of outage and short enough to free the
/// profiler within 15 s.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_millis(12_500);
/// Above the second between the board's flushes, so that none is sent while samples flow.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_millis(1500);
/// What the board holds for a slow host. Beyond it the rings fill, and count what they lose.
const SEND_WINDOW: u64 = 512 << 10;
/// Each acknowledgement wakes the board, so one covers this many datagrams.
const DATAGRAMS_PER_ACK: u32 = 48;

fn common() -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .max_idle_timeout(IDLE_TIMEOUT.try_into().ok())
        .initial_rtt(Duration::from_millis(100))
        .max_concurrent_uni_streams(0u8.into())
        .datagram_receive_buffer_size(None);
    config
}

pub(crate) fn board(key: &Key) -> ServerConfig {
    let mut acks = AckFrequencyConfig::default();
    acks.ack_eliciting_threshold(DATAGRAMS_PER_ACK.into());

    let mut transport = common();
    transport
        .max_concurrent_bidi_streams(4u8.into())
        .stream_receive_window(8192u16.into())
        .send_window(SEND_WINDOW)
        .ack_frequency_config(Some(acks))
        .congestion_controller_factory(Arc::new(congestion::Factory));

    let mut config = ServerConfig::with_crypto(Arc::new(tls::board(key)));
    config
        .transport_config(transport.into())
        .migration(false)
        .max_incoming(128)
        .incoming_buffer_size_total(64 << 10);
    config
}

pub(crate) fn host(key: &Key) -> ClientConfig {
    let mut transport = common();
    transport
        .max_concurrent_bidi_streams(0u8.into())
        .keep_alive_interval(Some(KEEP_ALIVE))
        .mtu_discovery_config(None);

    let mut config = ClientConfig::new(Arc::new(tls::host(key)));
    let key = key.clone();
    config
        .transport_config(transport.into())
        .initial_dst_cid_provider(Arc::new(move || key.ticket()));
    config
}

/// Binds a socket. IPv6's any-address takes IPv4 too, whatever the machine's default.
pub(crate) fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    };
    let socket = net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    net::bind(&socket, &address)?;
    Ok(socket.into())
}

/// Binds a host's socket, with room for the bursts that come while the host is busy.
pub(crate) fn bind_receiver(address: SocketAddr) -> io::Result<UdpSocket> {
    const ROOM: usize = 8 << 20;
    let socket = bind(address)?;
    // Only the privileged can pass `net.core.rmem_max`.
    sockopt::set_socket_recv_buffer_size_force(&socket, ROOM)
        .or_else(|_| sockopt::set_socket_recv_buffer_size(&socket, ROOM))?;
    Ok(socket)
}
