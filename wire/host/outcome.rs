// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The packet in which a recorder says what a session has covered.

use crate::bytes::Writer;
use crate::packet::{self, HEADER_SIZE, Header, Packet, flag};

/// The [`Header::stream`] of the packet, whose session is the one that it describes.
pub const STREAM: u16 = 0xfffa;

const RECORD_KIND: u8 = 0xe0;

/// What a session has covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// An interval in which the system ran.
    Interval = 0,
    /// One run of a command, from its start until it exited.
    CompleteRun = 1,
}

impl Outcome {
    /// Returns the sealed packet that says this of `session`.
    pub fn encode(self, session: u32) -> Vec<u8> {
        let mut buffer = [0; HEADER_SIZE + 8];
        let header = Header {
            stream: STREAM,
            session,
            ..Header::default()
        };
        header.open(&mut buffer);
        let mut out = Writer::at(&mut buffer, HEADER_SIZE);
        out.record(RECORD_KIND, |out| out.number(self as u64));
        let length = out.position();
        packet::set_length(&mut buffer, length);
        packet::seal(&mut buffer, flag::LAST);
        buffer[..length].into()
    }

    /// Reads a `packet` of [`STREAM`]. Returns `None` unless it holds an outcome that is known.
    pub fn decode(packet: &Packet<'_>) -> Option<Self> {
        let mut records = packet.records();
        loop {
            if let (RECORD_KIND, fields) = (records.byte().ok()?, records.string().ok()?) {
                return match fields.first()? {
                    0 => Some(Self::Interval),
                    1 => Some(Self::CompleteRun),
                    _ => None,
                };
            }
        }
    }
}
