// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the whole packets in a file or datagram that may be cut off or damaged.

use crate::packet::{Error, MAGIC, Packet};

/// A stretch of bytes that holds no whole packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{length} bytes at offset {offset}: {cause}")]
pub struct Gap {
    /// Where it starts.
    pub offset: usize,
    /// How long it is.
    pub length: usize,
    /// What is wrong at its start.
    pub cause: Error,
}

/// Yields, in order, each packet in some bytes and each gap between them.
#[derive(Clone, Debug)]
pub struct Scanner<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Scanner<'a> {
    /// Starts at the first of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0 }
    }

    /// Where the next item starts.
    pub fn offset(&self) -> usize {
        self.offset
    }
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Result<Packet<'a>, Gap>;

    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.offset;
        let rest = self.bytes.get(offset..).filter(|rest| !rest.is_empty())?;
        let item = Packet::parse(rest).map_err(|cause| {
            let starts_packet = |at: &usize| Packet::parse(&rest[*at..]).is_ok();
            let next = memchr::memmem::find_iter(rest, &MAGIC).find(starts_packet);
            Gap {
                offset,
                length: next.unwrap_or(rest.len()),
                cause,
            }
        });
        self.offset += item.map_or_else(|gap| gap.length, |packet| packet.bytes.len());
        Some(item)
    }
}
