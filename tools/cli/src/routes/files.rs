// SPDX-License-Identifier: MIT OR Apache-2.0

//! Fetches the files that a session refers to, from an agent or from this machine.

use std::sync::{Mutex, MutexGuard};
use std::{fs::File, io::Read};

use anyhow::{Result, ensure};
use rprof_analysis::{pack::Needs, text};
use rprof_board::catalog::Catalog;
use rprof_link::{client::Client, message::Request};
use rprof_symbols::{Library, Process};

const MAX_JIT_MAP: u64 = 256 << 20;

/// Each call fails for a file of more than `limit` bytes.
pub(crate) trait Files: Send + Sync {
    fn code(&self, id: u64, limit: u64) -> Result<Vec<u8>>;

    /// Empty if the process has none.
    fn jit_map(&self, process: &Process, limit: u64) -> Result<Vec<u8>>;
}

/// Gives `library` what it `needs`, and tells `announce` before each file. Returns a line for each
/// failure.
pub(crate) fn fetch(
    files: &dyn Files,
    needs: &Needs,
    library: &Library,
    mut announce: impl FnMut(&str),
) -> Vec<String> {
    let mut failures = Vec::new();
    for (id, identity) in &needs.files {
        let name = text(identity.path());
        announce(&format!("fetching {name} from the board"));
        let contents = files.code(*id, identity.size);
        if let Err(error) = contents.and_then(|bytes| Ok(library.store(identity, &bytes)?)) {
            failures.push(format!("cannot fetch {name}: {error:#}"));
        }
    }
    for process in &needs.jit_maps {
        match files.jit_map(process, MAX_JIT_MAP) {
            // Without one, a map under `--symbols` can still be used.
            Ok(map) if map.is_empty() => {}
            Ok(map) => library.add_jit_map(process, &map),
            // Without the process, of which there may be thousands with one fate.
            Err(error) => failures.push(format!("cannot fetch a JIT map: {error:#}")),
        }
    }
    failures.dedup();
    failures
}

impl Files for Client {
    fn code(&self, id: u64, limit: u64) -> Result<Vec<u8>> {
        Ok(self.fetch(&Request::File(id), limit)?)
    }

    fn jit_map(&self, &Process { pid, start, .. }: &Process, limit: u64) -> Result<Vec<u8>> {
        Ok(self.fetch(&Request::JitMap { pid, start }, limit)?)
    }
}

pub(super) fn lock(catalog: &Mutex<Catalog>) -> MutexGuard<'_, Catalog> {
    catalog.lock().expect("a catalog does not panic")
}

impl Files for Mutex<Catalog> {
    fn code(&self, id: u64, limit: u64) -> Result<Vec<u8>> {
        let file = lock(self).open_file(id)?;
        read(file, limit)
    }

    fn jit_map(&self, process: &Process, limit: u64) -> Result<Vec<u8>> {
        let map = lock(self).open_jit_map(process.pid, process.start)?;
        map.map_or(Ok(Vec::new()), |file| read(file, limit))
    }
}

fn read(file: File, limit: u64) -> Result<Vec<u8>> {
    ensure!(file.metadata()?.len() <= limit, "it has over {limit} bytes");
    let mut contents = Vec::new();
    file.take(limit).read_to_end(&mut contents)?;
    Ok(contents)
}
