// SPDX-License-Identifier: MIT OR Apache-2.0

//! The best file found so far for each thing that an object needs.

use std::sync::Arc;

use crate::elf::Elf;

/// One file may fill several of these places.
#[derive(Default)]
pub(crate) struct Found {
    /// Has the code, the exports and `.eh_frame`.
    pub image: Option<Arc<Elf>>,
    /// Names private functions too.
    pub symbols: Option<Arc<Elf>>,
    pub dwarf: Option<Arc<Elf>>,
    /// Holds the DWARF that `dwarf` shares with other files.
    pub supplement: Option<Arc<Elf>>,
    /// Is the right build, but damaged.
    pub damaged: Option<Arc<Elf>>,
}

fn is_whole(place: &Option<Arc<Elf>>) -> bool {
    place
        .as_ref()
        .is_some_and(|file| file.headers.damage.is_none())
}

impl Found {
    /// Takes a file of the right build wherever it is the first, or the first whole one.
    pub(super) fn offer(&mut self, file: Arc<Elf>) {
        let is_damaged = file.headers.damage.is_some();
        for (place, fits) in [
            (&mut self.image, file.has_code()),
            (&mut self.symbols, file.has_symbol_table()),
            (&mut self.dwarf, file.has_dwarf()),
            (&mut self.damaged, is_damaged),
        ] {
            if fits && (place.is_none() || !is_whole(place) && !is_damaged) {
                *place = Some(file.clone());
            }
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        [&self.image, &self.symbols, &self.dwarf]
            .into_iter()
            .all(is_whole)
    }

    pub(crate) fn has_whole_image(&self) -> bool {
        is_whole(&self.image)
    }

    fn places(&self) -> impl Iterator<Item = &Arc<Elf>> {
        self.image.iter().chain(&self.symbols).chain(&self.dwarf)
    }

    /// The file that is most like the one that ran.
    pub(crate) fn best(&self) -> Option<&Arc<Elf>> {
        self.places().next()
    }

    /// Each file once, the best first.
    pub(crate) fn files(&self) -> Vec<Arc<Elf>> {
        let mut files: Vec<Arc<Elf>> = Vec::new();
        for file in self.places() {
            if !files.iter().any(|known| Arc::ptr_eq(known, file)) {
                files.push(file.clone());
            }
        }
        files
    }

    /// The name and checksum that the image gives for its debug file.
    pub(super) fn debug_link(&self) -> Option<(Vec<u8>, u32)> {
        let (name, checksum) = self.image.as_ref()?.debug_link()?;
        Some((name.into(), checksum))
    }
}
