// SPDX-License-Identifier: MIT OR Apache-2.0

//! Identifies, by their magic numbers, the file formats that are mistaken for a recording or for raw
//! memory.
//!
//! A compressor stores incompressible input verbatim, so a search of these formats can find some
//! packets. The magic number is therefore checked first, not only after a search finds nothing.

use std::fmt;

/// A format in which packets cannot be searched for directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    /// A file compressed by this program, which decompresses it with `-dc`.
    Compressed(&'static str),
    /// The output of `perf record`.
    PerfData,
    /// makedumpfile's kdump-compressed format.
    Kdump,
    /// makedumpfile's flattened format, which contains a kdump-compressed file or an ELF core.
    Flattened,
}

const MAGIC_NUMBERS: [(&[u8], FileFormat); 9] = [
    (b"\x1f\x8b\x08", FileFormat::Compressed("gzip")),
    (b"\xfd7zXZ\0", FileFormat::Compressed("xz")),
    (b"\x28\xb5\x2f\xfd", FileFormat::Compressed("zstd")),
    (b"\x04\x22\x4d\x18", FileFormat::Compressed("lz4")),
    (b"\x89LZO\0", FileFormat::Compressed("lzop")),
    (b"BZh", FileFormat::Compressed("bzip2")),
    (b"PERFILE2", FileFormat::PerfData),
    (b"KDUMP   ", FileFormat::Kdump),
    (b"makedumpfile\0", FileFormat::Flattened),
];

impl FileFormat {
    /// The number of leading bytes that [`FileFormat::detect`] needs.
    pub(crate) const PREFIX_SIZE: usize = 16;

    /// Returns the format of a file that starts with `prefix`.
    pub(crate) fn detect(prefix: &[u8]) -> Option<Self> {
        let mut entries = MAGIC_NUMBERS.into_iter();
        entries.find_map(|(magic, format)| prefix.starts_with(magic).then_some(format))
    }
}

/// Completes "FILE is …", and says which command reads the file.
impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compressed(program) => write!(
                f,
                "compressed with {program}: decompress it, or pipe `{program} -dc FILE` to rprof \
                 and give - as the file"
            ),
            Self::PerfData => f.write_str("a perf.data file: read it with `perf report`"),
            Self::Kdump | Self::Flattened => {
                f.write_str("a kernel crash dump: `rprof recover` extracts the recording from it")
            }
        }
    }
}
