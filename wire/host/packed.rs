// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The records of the host's stream: the symbols and unwind tables that a recording's samples need.
//!
//! `Documentation/symbols.md` is the specification. A later version may add fields at a record's
//! end, and kinds of record.

use crate::bytes::{Malformed, Reader, Writer};
use crate::packet::{self, HEADER_SIZE, Header, MAX_SIZE, flag, stream};

/// The most bytes in a string field. With it, any record fits in a packet.
pub const MAX_PIECE: usize = 1024;

/// The values of [`Record::Unwind::table`].
pub mod table {
    /// `.eh_frame`.
    pub const EH_FRAME: u64 = 0;
    /// `.debug_frame`.
    pub const DEBUG_FRAME: u64 = 1;
}

/// Declares each record once, as its numbers and then perhaps a string.
macro_rules! records {
    ($(
        #[$doc:meta]
        $kind:literal => $name:ident {
            $(#[$number_doc:meta] $number:ident),* $(; #[$string_doc:meta] $string:ident)?
        }
    )*) => {
        /// One fact about a file or a process. Addresses in a file are link-time addresses.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Record<'a> {
            $(#[$doc] $name {
                $(#[$number_doc] $number: u64,)*
                $(#[$string_doc] $string: &'a [u8],)?
            },)*
        }

        impl<'a> Record<'a> {
            fn write(&self, out: &mut Writer<'_>) {
                match *self {
                    $(Self::$name { $($number,)* $($string)? } => out.record($kind, |out| {
                        $(out.number($number);)*
                        $(out.string($string);)?
                    }),)*
                }
            }

            /// Reads the next record, passing over kinds that are not known.
            pub fn read(records: &mut Reader<'a>) -> Result<Option<Self>, Malformed> {
                while !records.is_empty() {
                    let (kind, mut fields) = (records.byte()?, Reader::new(records.string()?));
                    $(if kind == $kind {
                        return Ok(Some(Self::$name {
                            $($number: fields.number()?,)*
                            $($string: fields.string()?,)?
                        }));
                    })*
                }
                Ok(None)
            }
        }
    };
}

records! {
    /// A piece of a name, path or table entry. Blob zero is empty, and never written.
    0xc0 => Blob {
        /// The number that later records name the blob by.
        id,
        /// The length of the whole blob.
        length,
        /// Where the piece is in it.
        offset;
        /// The piece.
        bytes
    }

    /// A file that was mapped as code.
    0xc1 => Object {
        /// The number that later records name it by.
        id,
        /// The blob of the build ID that the board gave.
        build_id,
        /// The size that the board gave.
        size,
        /// The blob of the path that the board gave, without ` (deleted)`.
        path,
        /// With no build ID, the CRC-32 of `.text`, or else of the file. With one, zero.
        fingerprint,
        /// ELF's number for its architecture.
        machine,
        /// Its entry point, or zero.
        entry
    }

    /// A stretch of a file that is loaded.
    0xc2 => Segment {
        /// The file.
        object,
        /// Where the stretch is in the file.
        offset,
        /// Its first address.
        address,
        /// Its length.
        length
    }

    /// A function that has a name.
    0xc3 => Function {
        /// The file.
        object,
        /// Its first address.
        start,
        /// Its length.
        length,
        /// The blob of its demangled name.
        name
    }

    /// The source of one instruction.
    0xc4 => Place {
        /// The file.
        object,
        /// The address that was looked up.
        address;
        /// For each frame, innermost first: the blobs of its name and its file, and its line.
        frames
    }

    /// An unwind table that has been cut down to one function.
    0xc5 => Unwind {
        /// The file.
        object,
        /// The function's first address.
        start,
        /// Its length.
        length,
        /// One of [`table`].
        table,
        /// Where the table must lie for its entry to keep the address that it was linked at.
        address,
        /// The blob of the table: a CIE, and an FDE that points to it.
        entries
    }

    /// Instructions that unwinding had to read.
    0xc6 => Code {
        /// The file.
        object,
        /// Their first address.
        address,
        /// Their blob.
        code
    }

    /// A function that a process compiled while it ran.
    0xc7 => Jit {
        /// The session that saw the process.
        session,
        /// As [`Thread::pid`](crate::description::Thread::pid).
        pid,
        /// As [`Thread::inner_pid`](crate::description::Thread::inner_pid).
        inner_pid,
        /// As [`Thread::process_start`](crate::description::Thread::process_start).
        process_start,
        /// Its first run-time address.
        start,
        /// Its length.
        length,
        /// The blob of its name.
        name
    }
}

/// Fills packets with the records of one pack.
#[derive(Default)]
pub struct Packer {
    /// The records of each packet.
    bodies: Vec<Vec<u8>>,
}

impl Packer {
    /// Adds a record.
    ///
    /// # Panics
    ///
    /// If its string is longer than [`MAX_PIECE`] by so much that it fits in no packet.
    pub fn add(&mut self, record: &Record<'_>) {
        let mut buffer = [0; MAX_SIZE - HEADER_SIZE];
        let mut out = Writer::at(&mut buffer, 0);
        record.write(&mut out);
        let (length, room) = (out.position(), out.room());
        match self.bodies.last_mut() {
            Some(body) if body.len() <= room => body.extend_from_slice(&buffer[..length]),
            _ => self.bodies.push(buffer[..length].into()),
        }
    }

    /// The sealed packets. Their session is a checksum of all their records, which keeps apart the
    /// packs of recordings that were joined end to end.
    pub fn finish(self) -> Vec<u8> {
        let session = self
            .bodies
            .iter()
            .fold(0, |sum, body| crc32c::crc32c_append(sum, body));
        let mut packets = Vec::new();
        for (index, body) in self.bodies.iter().enumerate() {
            let header = Header {
                stream: stream::HOST,
                session,
                sequence: index as u32,
                ..Header::default()
            };
            let mut bytes = [&[0; HEADER_SIZE], &body[..]].concat();
            header.open(&mut bytes);
            packet::set_length(&mut bytes, HEADER_SIZE + body.len());
            let is_last = index + 1 == self.bodies.len();
            packet::seal(&mut bytes, if is_last { flag::LAST } else { 0 });
            packets.append(&mut bytes);
        }
        packets
    }
}
