// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads the packets of a recording, as often as needed, without holding it in memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rprof_wire::packet::{self, MAX_SIZE, Packet};
use rprof_wire::scan::Scanner;

use crate::books::Damage;
use crate::{Error, FileFormat, text};

/// Small enough to stay in the processor's cache between the read and the decoding.
const CHUNK: usize = 256 * 1024;

/// A recording to be read.
pub struct Input<'a> {
    name: String,
    source: Source<'a>,
    /// Fixed at the start, so that every pass sees the same packets of a file that still grows.
    length: u64,
}

enum Source<'a> {
    File(File),
    Memory(&'a [u8]),
}

impl<'a> Input<'a> {
    /// A recording that is in memory already.
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        Self {
            name: "the recording".into(),
            source: Source::Memory(bytes),
            length: bytes.len() as u64,
        }
    }

    /// Opens a file, or standard input for `-`. A pipe is read to its end first.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (name, file) = if path == Path::new("-") {
            ("standard input".into(), spool(io::stdin().lock()))
        } else {
            let file = File::open(path).and_then(|file| match file.metadata()?.is_file() {
                true => Ok(file),
                false => spool(file),
            });
            (text(path.as_os_str().as_encoded_bytes()), file)
        };
        match file.and_then(|file| Ok((file.metadata()?.len(), Source::File(file)))) {
            Ok((length, source)) => Ok(Self {
                name,
                source,
                length,
            }),
            Err(cause) => Err(Error::Read { name, cause }),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn length(&self) -> u64 {
        self.length
    }

    /// Shows `visit` each whole packet and its offset. Fails if there is none.
    pub(crate) fn scan(
        &self,
        mut visit: impl FnMut(u64, &Packet<'_>) -> Result<(), Error>,
    ) -> Result<Damage, Error> {
        let mut damage = Damage {
            input: self.name.clone(),
            ..Damage::default()
        };
        let mut last_cause = None;
        let mut buffer = vec![0; CHUNK];
        let mut base = 0;
        while base < self.length {
            let chunk = self.read(base, &mut buffer)?;
            if base == 0
                && let Some(format) = FileFormat::detect(chunk)
            {
                return Err(Error::WrongFormat(self.name.clone(), format));
            }
            // What starts later may end in the next chunk.
            let limit = match base + chunk.len() as u64 == self.length {
                true => chunk.len(),
                false => chunk.len() - MAX_SIZE,
            };
            let (mut scanner, mut done) = (Scanner::new(chunk), 0);
            while let Some(item) = (done < limit).then(|| scanner.next()).flatten() {
                done += match item {
                    Ok(packet) => {
                        visit(base + done as u64, &packet)?;
                        last_cause = None;
                        packet.bytes.len()
                    }
                    Err(gap) => {
                        let length = gap.length.min(limit - done);
                        damage.places += u64::from(last_cause.is_none());
                        damage.bytes += length as u64;
                        last_cause.get_or_insert(gap.cause);
                        length
                    }
                };
            }
            base += done as u64;
        }
        damage.cut = last_cause == Some(packet::Error::Cut);
        if damage.bytes == self.length {
            let name = self.name.clone();
            return Err(last_cause.map_or(Error::Empty(name.clone()), |cause| {
                Error::NotARecording { name, cause }
            }));
        }
        Ok(damage)
    }

    /// The packet that [`Input::scan`] found at `offset`.
    pub(crate) fn packet_at<'b>(
        &'b self,
        offset: u64,
        buffer: &'b mut [u8; MAX_SIZE],
    ) -> Result<Packet<'b>, Error> {
        Packet::parse(self.read(offset, buffer)?).map_err(|_| Error::Changed(self.name.clone()))
    }

    /// Writes the bytes in `range` that the input has.
    pub(crate) fn copy(&self, range: Range<u64>, out: &mut dyn io::Write) -> io::Result<()> {
        let end = range.end.min(self.length);
        for start in (range.start..end).step_by(CHUNK) {
            let mut buffer = vec![0; (end - start).min(CHUNK as u64) as usize];
            out.write_all(self.read(start, &mut buffer).map_err(io::Error::other)?)?;
        }
        Ok(())
    }

    /// Fills as much of `buffer` as the input has from `offset` on.
    pub(crate) fn read<'b>(&'b self, offset: u64, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
        let length = (self.length - offset).min(buffer.len() as u64) as usize;
        match &self.source {
            Source::Memory(bytes) => Ok(&bytes[offset as usize..][..length]),
            Source::File(_) => {
                self.read_exact(offset, &mut buffer[..length])?;
                Ok(&buffer[..length])
            }
        }
    }

    /// Fills `buffer` with the bytes at `offset`, all of which must lie within the input.
    pub(crate) fn read_exact(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        match &self.source {
            Source::Memory(bytes) => {
                buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
                Ok(())
            }
            Source::File(file) => file
                .read_exact_at(buffer, offset)
                .map_err(|cause| Error::Read {
                    name: self.name.clone(),
                    cause,
                }),
        }
    }
}

fn spool(mut from: impl io::Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut from, &mut file)?;
    Ok(file)
}
