// SPDX-License-Identifier: MIT OR Apache-2.0

//! The messages on a stream: one request from the host, then the board's replies.

use std::io::{self, ErrorKind};

use quinn::{ReadExactError, RecvStream, SendStream};
use rprof_wire::books::Books;
use rprof_wire::bytes::{Reader, Writer};
use rprof_wire::config::MAX_TEXT;

/// The most bytes in one [`Reply::Data`].
pub const MAX_DATA: usize = 1 << 20;

mod kind {
    pub(super) const RECORD: u8 = 0x01;
    pub(super) const FILE: u8 = 0x02;
    pub(super) const JIT_MAP: u8 = 0x03;
    pub(super) const MAPS: u8 = 0x04;
    pub(super) const BACKGROUND: u8 = 0x05;
    pub(super) const FACT: u8 = 0x06;
    pub(super) const STARTED: u8 = 0x81;
    pub(super) const DATA: u8 = 0x82;
    pub(super) const BOOKS: u8 = 0x83;
    pub(super) const DONE: u8 = 0x84;
    pub(super) const FAILED: u8 = 0x85;
    pub(super) const BUSY: u8 = 0x86;
    pub(super) const YIELDED: u8 = 0x87;
}

/// What a host asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// A session with these `key=value` words, which runs until the host ends its stream.
    Record(String),
    /// The same, but it gives way to a `Record` from any host.
    Background(String),
    /// The file that this connection's last session described with this id.
    File(u64),
    /// The JIT map of a process that this connection's last session described.
    JitMap {
        /// Its id in the initial namespace.
        pid: u32,
        /// When it started, as in its description.
        start: u64,
    },
    /// A new snapshot of physical memory.
    Maps,
    /// What the board says of itself under this name.
    Fact(String),
}

/// What a board answers. The last reply is `Done`, `Failed`, `Busy` or `Yielded`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply<'a> {
    /// The session is sampling.
    Started,
    /// Whole packets, or the next piece of a file.
    Data(&'a [u8]),
    /// The session's final books.
    Books(Books),
    /// All has been sent.
    Done,
    /// Why nothing more will be sent.
    Failed(&'a str),
    /// A background session did not start, because of the session that this describes.
    Busy(&'a str),
    /// A background session is complete, and ended to make way for the host at this address.
    Yielded(&'a str),
}

impl Request {
    pub(crate) async fn write(&self, stream: &mut SendStream) -> io::Result<()> {
        match *self {
            Self::Record(ref words) => write(stream, kind::RECORD, words.as_bytes()).await,
            Self::Background(ref words) => write(stream, kind::BACKGROUND, words.as_bytes()).await,
            Self::Fact(ref name) => write(stream, kind::FACT, name.as_bytes()).await,
            Self::File(id) => write(stream, kind::FILE, &numbers(&[id])).await,
            Self::Maps => write(stream, kind::MAPS, &[]).await,
            Self::JitMap { pid, start } => {
                write(stream, kind::JIT_MAP, &numbers(&[pid.into(), start])).await
            }
        }
    }

    pub(crate) async fn read(stream: &mut RecvStream) -> io::Result<Self> {
        let mut body = Vec::new();
        let kind = read(stream, &mut body, MAX_TEXT).await?;
        Self::parse(kind, &body).ok_or_else(not_understood)
    }

    /// The request of this kind and body, if it makes sense.
    pub fn parse(kind: u8, body: &[u8]) -> Option<Self> {
        let mut fields = Reader::new(body);
        let text = || std::str::from_utf8(body).ok().map(String::from);
        Some(match kind {
            kind::RECORD => Self::Record(text()?),
            kind::BACKGROUND => Self::Background(text()?),
            kind::FACT => Self::Fact(text()?),
            kind::FILE => Self::File(fields.number().ok()?),
            kind::MAPS => Self::Maps,
            kind::JIT_MAP => Self::JitMap {
                pid: fields.small().ok()?,
                start: fields.number().ok()?,
            },
            _ => return None,
        })
    }
}

impl<'a> Reply<'a> {
    pub(crate) async fn write(&self, stream: &mut SendStream) -> io::Result<()> {
        match self {
            Self::Started => write(stream, kind::STARTED, &[]).await,
            Self::Data(bytes) => write(stream, kind::DATA, bytes).await,
            Self::Books(books) => write(stream, kind::BOOKS, &numbers(&books.totals())).await,
            Self::Done => write(stream, kind::DONE, &[]).await,
            Self::Failed(reason) => write(stream, kind::FAILED, reason.as_bytes()).await,
            Self::Busy(reason) => write(stream, kind::BUSY, reason.as_bytes()).await,
            Self::Yielded(host) => write(stream, kind::YIELDED, host.as_bytes()).await,
        }
    }

    pub(crate) async fn read(stream: &mut RecvStream, body: &'a mut Vec<u8>) -> io::Result<Self> {
        let kind = read(stream, body, MAX_DATA).await?;
        Self::parse(kind, body).ok_or_else(not_understood)
    }

    /// The reply of this kind and body, if it makes sense.
    pub fn parse(kind: u8, body: &'a [u8]) -> Option<Self> {
        let text = || std::str::from_utf8(body).ok();
        Some(match kind {
            kind::STARTED => Self::Started,
            kind::DATA if !body.is_empty() => Self::Data(body),
            kind::BOOKS => Self::Books(Books::read(&mut Reader::new(body)).ok()?),
            kind::DONE => Self::Done,
            kind::FAILED => Self::Failed(text()?),
            kind::BUSY => Self::Busy(text()?),
            kind::YIELDED => Self::Yielded(text()?),
            _ => return None,
        })
    }
}

fn numbers(values: &[u64]) -> Vec<u8> {
    let mut body = vec![0; 10 * values.len()];
    let mut out = Writer::at(&mut body, 0);
    for &value in values {
        out.number(value);
    }
    let length = out.position();
    body.truncate(length);
    body
}

async fn write(stream: &mut SendStream, kind: u8, body: &[u8]) -> io::Result<()> {
    let head = ((body.len() as u32) << 8) | u32::from(kind);
    stream.write_all(&head.to_le_bytes()).await?;
    Ok(stream.write_all(body).await?)
}

/// Reads a message of at most `limit` bytes into `body`, and returns its kind.
async fn read(stream: &mut RecvStream, body: &mut Vec<u8>, limit: usize) -> io::Result<u8> {
    let cut = |error| match error {
        ReadExactError::FinishedEarly(_) => not_understood(),
        ReadExactError::ReadError(error) => error.into(),
    };
    let mut head = [0; 4];
    stream.read_exact(&mut head).await.map_err(cut)?;
    let length = u32::from_le_bytes(head) as usize >> 8;
    if length > limit {
        return Err(not_understood());
    }
    body.resize(length, 0);
    stream.read_exact(body).await.map_err(cut)?;
    Ok(head[0])
}

pub(crate) fn not_understood() -> io::Error {
    let text = "a message was not understood: use rprof and rprofd of the same version";
    io::Error::new(ErrorKind::InvalidData, text)
}
