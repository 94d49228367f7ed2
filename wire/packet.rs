// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The packet: the unit that lies in a ring, comes out of `read`, crosses a link and fills a file.

use core::fmt;

use super::bytes::{Malformed, Reader, Writer};
use crate::platform::crc32c;

/// The first bytes of every packet.
pub const MAGIC: [u8; 4] = *b"\xf0RPF";
/// The format's version.
pub const VERSION: u8 = 1;
/// The size of a [`Header`] in a packet.
pub const HEADER_SIZE: usize = 24;
/// The most bytes in a packet, header included.
pub const MAX_SIZE: usize = 1440;

const CHECKSUM_AT: usize = 4;
/// The length is also the first of the bytes that the checksum covers.
const LENGTH_AT: usize = 8;
const FLAGS_AT: usize = 11;
const STREAM_AT: usize = 12;
const SESSION_AT: usize = 16;

/// The bits of [`Header::flags`].
pub mod flag {
    /// Still being filled, so without a checksum. Only a memory image shows such a packet.
    pub const OPEN: u8 = 1 << 0;
    /// The stream ends here.
    pub const LAST: u8 = 1 << 1;
    /// A deliberate copy of an earlier packet, for lossy links.
    pub const REPEAT: u8 = 1 << 2;
    /// Stacks were asked for, so a sample without one had it dropped.
    pub const STACKS: u8 = 1 << 3;
    /// It is the flight recorder's, so the packets before it may have been overwritten.
    pub const FLIGHT: u8 = 1 << 4;
}

/// The values of [`Header::stream`] that are not a CPU's number.
pub mod stream {
    /// This and all above it are reserved.
    pub const FIRST_SPECIAL: u16 = 0xff00;
    /// Descriptions that the flight recorder's ticks wrote themselves. Each CPU numbers its own.
    pub const RESCUE: u16 = 0xfffb;
    /// A dump of call counts, which is a session of its own.
    pub const CALLS: u16 = 0xfffc;
    /// A snapshot of physical memory, which is a session of its own.
    pub const MAPS: u16 = 0xfffd;
    /// What a host adds to a recording.
    pub const HOST: u16 = 0xfffe;
    /// The board's descriptions of what its samples refer to.
    pub const DESCRIPTIONS: u16 = 0xffff;
}

/// Where a packet belongs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// See [`flag`].
    pub flags: u8,
    /// A CPU's number, or one of [`stream`].
    pub stream: u16,
    /// Times in this packet count units of two to this power nanoseconds.
    pub time_shift: u8,
    /// How many packets of its group come before this one.
    pub group_index: u8,
    /// A random number that tells one session's packets from another's.
    pub session: u32,
    /// Counts the stream's packets from zero, and wraps.
    pub sequence: u32,
}

impl Header {
    /// Makes `buffer` an open packet with no records.
    pub fn open(&self, buffer: &mut [u8]) {
        let mut out = Writer::at(buffer, 0);
        out.raw(&MAGIC);
        out.raw(&[0; 4]);
        out.raw(&(HEADER_SIZE as u16).to_le_bytes());
        out.raw(&[VERSION, self.flags | flag::OPEN]);
        out.raw(&self.stream.to_le_bytes());
        out.raw(&[self.time_shift, self.group_index]);
        out.raw(&self.session.to_le_bytes());
        out.raw(&self.sequence.to_le_bytes());
    }

    /// The CPU whose samples the packet holds, if it holds any.
    pub fn cpu(&self) -> Option<u16> {
        (self.stream < stream::FIRST_SPECIAL).then_some(self.stream)
    }

    /// Whether `flag` is set.
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// Extends the open packet in `buffer` to `length` bytes, which must end on a whole record.
#[inline(always)]
pub fn set_length(buffer: &mut [u8], length: usize) {
    Writer::at(buffer, LENGTH_AT).array((length as u16).to_le_bytes());
}

/// The packet that `buffer` starts with, unchecked: for bytes that the caller has cause to trust.
#[inline]
pub fn trim(buffer: &[u8]) -> Option<&[u8]> {
    let length = u16::from_le_bytes(*buffer.get(LENGTH_AT..)?.first_chunk()?);
    buffer.get(..length.into())
}

/// The stream of the packet that `buffer` starts with, unchecked.
#[inline]
pub fn stream_of(buffer: &[u8]) -> Option<u16> {
    Some(u16::from_le_bytes(*buffer.get(STREAM_AT..)?.first_chunk()?))
}

/// The session of the packet that `buffer` starts with, unchecked.
pub fn session_of(buffer: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(
        *buffer.get(SESSION_AT..)?.first_chunk()?,
    ))
}

/// Closes the packet in `buffer`: adds `flags` and the checksum.
pub fn seal(buffer: &mut [u8], flags: u8) {
    if let Some(old) = buffer.get_mut(FLAGS_AT) {
        *old = (*old | flags) & !flag::OPEN;
    }
    let sum = trim(buffer).map_or(0, checksum);
    Writer::at(buffer, CHECKSUM_AT).raw(&sum.to_le_bytes());
}

fn checksum(packet: &[u8]) -> u32 {
    crc32c(packet.get(LENGTH_AT..).unwrap_or_default())
}

/// Why bytes are not a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// They do not start with [`MAGIC`].
    Foreign,
    /// They end before the packet does.
    Cut,
    /// The length or the checksum is wrong.
    Damaged,
    /// The packet is whole, but of a version that this code does not know.
    Version(u8),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Foreign => f.write_str("not an rprof packet"),
            Self::Cut => f.write_str("the packet is cut off"),
            Self::Damaged => f.write_str("the packet is damaged"),
            Self::Version(version) => {
                write!(
                    f,
                    "format version {version} is not {VERSION}: use a matching rprof"
                )
            }
        }
    }
}

impl core::error::Error for Error {}

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::Cut
    }
}

/// A whole, sealed packet whose checksum is right.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    /// Where it belongs.
    pub header: Header,
    /// All of it.
    pub bytes: &'a [u8],
}

impl<'a> Packet<'a> {
    /// Checks the packet that `bytes` start with.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let (packet, sum, version) = Self::outline(bytes)?;
        if checksum(packet.bytes) != sum {
            return Err(Error::Damaged);
        }
        if version != VERSION {
            return Err(Error::Version(version));
        }
        Ok(packet)
    }

    /// The packet that `bytes` start with, though it may be open or damaged.
    pub fn unchecked(bytes: &'a [u8]) -> Result<Self, Error> {
        match Self::outline(bytes)? {
            (packet, _, VERSION) => Ok(packet),
            (_, _, version) => Err(Error::Version(version)),
        }
    }

    /// The packet, with the checksum and the version that it claims.
    #[inline]
    fn outline(bytes: &'a [u8]) -> Result<(Self, u32, u8), Error> {
        if !bytes.iter().zip(MAGIC).all(|(&byte, magic)| byte == magic) {
            return Err(Error::Foreign);
        }
        let mut fields = Reader::new(bytes);
        fields.raw(MAGIC.len())?;
        let sum = u32::from_le_bytes(fields.array()?);
        let length = u16::from_le_bytes(fields.array()?).into();
        let version = fields.byte()?;
        let header = Header {
            flags: fields.byte()?,
            stream: u16::from_le_bytes(fields.array()?),
            time_shift: fields.byte()?,
            group_index: fields.byte()?,
            session: u32::from_le_bytes(fields.array()?),
            sequence: u32::from_le_bytes(fields.array()?),
        };
        if !(HEADER_SIZE..=MAX_SIZE).contains(&length) {
            return Err(Error::Damaged);
        }
        let bytes = bytes.get(..length).ok_or(Error::Cut)?;
        Ok((Self { header, bytes }, sum, version))
    }

    /// The records after the header.
    pub fn records(&self) -> Reader<'a> {
        Reader::new(self.bytes.get(HEADER_SIZE..).unwrap_or_default())
    }
}
