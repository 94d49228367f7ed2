// SPDX-License-Identifier: MIT OR Apache-2.0

//! Small changes to bytes, mostly to the values that break lengths, counts and addresses.

use fastrand::Rng;
use rprof_wire::bytes::{MAX_NUMBER, Reader, Writer};

/// A number as the format writes it.
pub(crate) fn coded(number: u64) -> Vec<u8> {
    let mut buffer = [0; MAX_NUMBER];
    let mut out = Writer::at(&mut buffer, 0);
    out.number(number);
    out.finish().unwrap().into()
}

/// A number near `old`, or near an edge of some type or limit.
pub(crate) fn awkward(old: u64, random: &mut Rng) -> u64 {
    let centre = match random.u8(..8) {
        0..3 => old,
        3..5 => 0,
        5..7 => 1 << random.u32(..64),
        _ => random.u64(..) >> random.u32(..64),
    };
    let reach = [1, 1, 16][random.usize(..3)];
    centre.wrapping_add_signed(random.i64(-reach..=reach))
}

/// Makes one change.
pub(crate) fn change(bytes: &mut Vec<u8>, random: &mut Rng) {
    if bytes.is_empty() {
        return bytes.push(random.u8(..));
    }
    let at = random.usize(..bytes.len());
    let stretch = at..random.usize(at..bytes.len().min(at + 16)) + 1;
    match random.u8(..12) {
        0 => bytes[at] ^= 1 << random.u8(..8),
        1 => bytes[at] = random.u8(..),
        2 => bytes[at] = random.u8(..) >> random.u8(..8),
        3 => bytes[stretch].fill([0, 0xff][random.usize(..2)]),
        4 => drop(bytes.drain(stretch)),
        5 => drop(bytes.splice(at..at, bytes[stretch].to_vec())),
        _ => {
            // Fields are mostly numbers, each of which ends with a byte below 0x80.
            let ended = bytes[..at].iter().rposition(|&byte| byte < 0x80);
            let start = ended.map_or(0, |end| end + 1);
            let mut fields = Reader::new(&bytes[start..]);
            let new = awkward(fields.number().unwrap_or(0), random);
            let end = bytes.len() - fields.rest().len();
            bytes.splice(start..end, coded(new));
        }
    }
}
