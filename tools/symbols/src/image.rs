// SPDX-License-Identifier: MIT OR Apache-2.0

//! Puts together a file that a session carries in pieces, which leave out its zeros.

use std::collections::BTreeMap;

const PAGE: usize = 4096;
/// How many times larger than its pieces an image may be, which is far more than any vdso is.
const MAX_SPARSENESS: usize = 64;

/// The pieces so far, by offset.
#[derive(Default)]
pub(crate) struct Image(BTreeMap<u64, Vec<u8>>);

impl Image {
    pub(crate) fn add(&mut self, offset: u64, bytes: &[u8]) {
        self.0.insert(offset, bytes.into());
    }

    /// The file, in whole pages, without any piece that lies absurdly far out.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let sent: usize = self.0.values().map(Vec::len).sum();
        let mut image = Vec::new();
        for (&offset, piece) in self.0.range(..=(MAX_SPARSENESS * sent) as u64) {
            let place = offset as usize..offset as usize + piece.len();
            image.resize(image.len().max((place.end + 1).next_multiple_of(PAGE)), 0);
            image[place].copy_from_slice(piece);
        }
        image
    }
}
