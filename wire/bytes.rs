// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The format's primitives: bytes, LEB128 numbers and counted strings.

use core::fmt;

/// The most bytes that a number takes.
pub const MAX_NUMBER: usize = 10;

/// Bytes that do not follow the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("malformed record")
    }
}

impl core::error::Error for Malformed {}

/// The step from `base` to `address`, folded so that short steps either way are small numbers.
#[inline(always)]
pub fn zigzag(base: u64, address: u64) -> u64 {
    let step = address.wrapping_sub(base);
    (step << 1) ^ ((step as i64) >> 63) as u64
}

/// The address that [`zigzag`] folded.
#[inline(always)]
pub fn unzigzag(base: u64, folded: u64) -> u64 {
    base.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg())
}

/// The bytes before the first NUL.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}

/// Appends to a buffer.
///
/// What does not fit is dropped but counted, so a caller asks [`Writer::fits`] once, at the end.
pub struct Writer<'a> {
    buffer: &'a mut [u8],
    position: usize,
}

impl<'a> Writer<'a> {
    /// Starts writing at `position`.
    #[inline(always)]
    pub fn at(buffer: &'a mut [u8], position: usize) -> Self {
        Self { buffer, position }
    }

    /// Where the next byte goes.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.position
    }

    /// Lets `write` go on with a copy, so that this writer can stay in registers.
    #[inline(always)]
    pub fn lend<R>(&mut self, write: impl FnOnce(&mut Writer<'_>) -> R) -> R {
        let mut copy = Writer::at(self.buffer, self.position);
        let result = write(&mut copy);
        self.position = copy.position;
        result
    }

    /// How many more bytes fit.
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.buffer.len().saturating_sub(self.position)
    }

    /// Whether everything written so far was kept.
    #[inline(always)]
    pub fn fits(&self) -> bool {
        self.position <= self.buffer.len()
    }

    /// All that was written, if it was kept.
    pub fn finish(self) -> Option<&'a [u8]> {
        self.buffer.get(..self.position)
    }

    /// Writes one byte.
    #[inline(always)]
    pub fn byte(&mut self, byte: u8) {
        if let Some(place) = self.buffer.get_mut(self.position) {
            *place = byte;
        }
        self.position = self.position.wrapping_add(1);
    }

    /// Writes a number, seven bits a byte, low bits first.
    #[inline(always)]
    pub fn number(&mut self, value: u64) {
        let digit = |index: u32| (value >> index.wrapping_mul(7)) as u8;
        match value {
            0..0x80 => self.byte(digit(0)),
            0x80..0x4000 => self.array([digit(0) | 0x80, digit(1)]),
            0x4000..0x20_0000 => self.array([digit(0) | 0x80, digit(1) | 0x80, digit(2)]),
            _ => self.position = Writer::at(self.buffer, self.position).long_number(value),
        }
    }

    /// Takes a copy, so that the caller's writer can stay in registers. Returns its position.
    #[inline(never)]
    fn long_number(mut self, mut value: u64) -> usize {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
        self.position
    }

    /// Writes a few bytes as they are.
    #[inline(always)]
    pub fn array<const N: usize>(&mut self, bytes: [u8; N]) {
        let end = self.position.wrapping_add(N);
        if let Some(place) = self.buffer.get_mut(self.position..end) {
            place.copy_from_slice(&bytes);
        }
        self.position = end;
    }

    /// Writes all of `bytes`, but moves past only the first `length`.
    #[inline(always)]
    pub fn overshoot<const N: usize>(&mut self, bytes: [u8; N], length: usize) {
        let end = self.position.wrapping_add(length);
        self.array(bytes);
        self.position = end;
    }

    /// Writes bytes as they are.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        let end = self.position.saturating_add(bytes.len());
        if let Some(place) = self.buffer.get_mut(self.position..end) {
            place.copy_from_slice(bytes);
        }
        self.position = end;
    }

    /// Writes bytes after their count.
    #[inline]
    pub fn string(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.raw(bytes);
    }

    /// Writes a record: its kind, the length of its fields, and the fields.
    ///
    /// `fields` runs twice, the first time to measure.
    pub fn record(&mut self, kind: u8, fields: impl Fn(&mut Writer<'_>)) {
        let mut measure = Writer::at(&mut [], 0);
        fields(&mut measure);
        self.byte(kind);
        self.number(measure.position as u64);
        fields(self);
    }
}

impl fmt::Write for Writer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.raw(text.as_bytes());
        self.fits().then_some(()).ok_or(fmt::Error)
    }
}

/// Takes apart what a [`Writer`] wrote.
#[derive(Clone, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Starts at the first of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Whether all has been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads one byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(|[byte]| byte)
    }

    /// Reads `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*bytes)
    }

    /// Reads a number.
    #[inline]
    pub fn number(&mut self) -> Result<u64, Malformed> {
        let mut value = 0;
        let mut shift = 0u32;
        loop {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f).checked_shl(shift).ok_or(Malformed)?;
            if byte < 0x80 {
                return Ok(value);
            }
            shift = shift.wrapping_add(7);
        }
    }

    /// Reads a number that must fit a `T`.
    #[inline]
    pub fn small<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        self.number()?.try_into().map_err(|_| Malformed)
    }

    /// Reads `count` bytes.
    #[inline]
    pub fn raw(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        let (bytes, rest) = self.0.split_at_checked(count).ok_or(Malformed)?;
        self.0 = rest;
        Ok(bytes)
    }

    /// Reads bytes after their count.
    #[inline]
    pub fn string(&mut self) -> Result<&'a [u8], Malformed> {
        let count = self.small()?;
        self.raw(count)
    }
}
