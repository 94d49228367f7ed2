// SPDX-License-Identifier: MIT OR Apache-2.0

//! Long lists of numbers, packed so that they are quick to write and to read.

use base64::prelude::{BASE64_STANDARD, Engine};
use rprof_wire::bytes::{MAX_NUMBER, Writer};
use serde::Serialize;

/// Numbers in LEB128, in Base64.
#[derive(Serialize)]
pub(super) struct Numbers(String);

impl FromIterator<u64> for Numbers {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let (mut bytes, mut length) = (Vec::new(), 0);
        for number in numbers {
            if bytes.len() - length < MAX_NUMBER {
                bytes.resize(length + 4096, 0);
            }
            let mut out = Writer::at(&mut bytes, length);
            out.number(number);
            length = out.position();
        }
        Self(BASE64_STANDARD.encode(&bytes[..length]))
    }
}
