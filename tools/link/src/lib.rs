// SPDX-License-Identifier: MIT OR Apache-2.0

//! The network between a board and a host: the agent's QUIC link, and plain datagrams.
//!
//! `Documentation/recording.md` specifies the protocol.

pub mod address;
pub mod client;
pub mod datagrams;
pub mod key;
mod link_local;
pub mod message;
pub mod server;
mod tls;
mod transport;
