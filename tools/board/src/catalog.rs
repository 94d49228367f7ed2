// SPDX-License-Identifier: MIT OR Apache-2.0

//! Notes the code that a session describes, and opens that and nothing else for the host.

mod code;
mod jit;
mod open;

use std::collections::{HashMap, HashSet};
use std::{fs::File, io};

use rprof_wire::description::{Description, file};
use rprof_wire::packet::{self, Packet, stream};

use code::Code;
use jit::{JitMap, Owner};

// Limits on what a long session can make the board remember.
const MAX_FILES: usize = 8192;
const MAX_JIT_MAPS: usize = 256;
const MAX_SPACES: usize = 1024;

/// Why a file is not served.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The session did not describe such a file, or described too many before it.
    #[error("it is not among the first {MAX_FILES} files that this session saw mapped as code")]
    NotCode,
    /// Nothing on the board is that file any more.
    #[error("it was removed or replaced, and no process maps it any more")]
    Gone,
    /// The session did not describe such a process, or it was gone before its user was read.
    #[error("its process had no generated code, or ended before its user was known")]
    NotJit,
    /// The map is a link, or not a regular file.
    #[error("it is a link or not a regular file")]
    NotRegular,
    /// The map is another user's.
    #[error("it does not belong to the process's user")]
    NotOwned,
    /// Opening it failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A CPU, and an address space's generation on it.
type Space = (u16, u64);

/// What one session's packets have described.
#[derive(Default)]
pub struct Catalog {
    files: HashMap<u64, Code>,
    jit_maps: HashMap<(u32, u64), JitMap>,
    /// A space's thread and its mappings are described together, but in either order.
    owners: HashMap<Space, Owner>,
    with_generated_code: HashSet<Space>,
}

impl Catalog {
    /// Takes note of whole packets that were just read from the module.
    pub fn note(&mut self, mut packets: &[u8]) {
        while let Some(bytes) = packet::trim(packets).filter(|bytes| !bytes.is_empty()) {
            packets = &packets[bytes.len()..];
            // Looking first saves the checksum of every packet of samples.
            if packet::stream_of(bytes) != Some(stream::DESCRIPTIONS) {
                continue;
            }
            let Ok(mut records) = Packet::parse(bytes).map(|packet| packet.records()) else {
                continue;
            };
            while let Ok(Some(description)) = Description::read(&mut records) {
                self.add(&description);
            }
        }
    }

    fn add(&mut self, description: &Description<'_>) {
        let space = match description {
            Description::File(file) if self.files.len() < MAX_FILES => {
                // A file on a slow file system is also described without its build ID.
                if !file.build_id.is_empty() || !self.files.contains_key(&file.id) {
                    self.files.insert(file.id, file.into());
                }
                return;
            }
            Description::Thread(thread) if thread.space != 0 => {
                if self.owners.len() >= MAX_SPACES {
                    self.owners.clear();
                }
                self.owners
                    .insert((thread.cpu, thread.space), thread.into());
                (thread.cpu, thread.space)
            }
            Description::Mapping(mapping) if mapping.file == file::ANONYMOUS => {
                if self.with_generated_code.len() >= MAX_SPACES {
                    self.with_generated_code.clear();
                }
                self.with_generated_code
                    .insert((mapping.cpu, mapping.space));
                (mapping.cpu, mapping.space)
            }
            _ => return,
        };
        if let Some(&owner) = self.owners.get(&space) {
            if self.with_generated_code.remove(&space) {
                self.add_jit_map(owner);
            }
        }
    }

    fn add_jit_map(&mut self, owner: Owner) {
        if self.jit_maps.len() < MAX_JIT_MAPS {
            if let Some(map) = JitMap::locate(owner) {
                self.jit_maps.insert((owner.pid, owner.start), map);
            }
        }
    }

    /// Opens the file that was described with this id.
    pub fn open_file(&self, id: u64) -> Result<File, Refusal> {
        self.files.get(&id).ok_or(Refusal::NotCode)?.open()
    }

    /// Opens the JIT map of the process that was described with this id and start, if it has one.
    pub fn open_jit_map(&self, pid: u32, start: u64) -> Result<Option<File>, Refusal> {
        let map = self.jit_maps.get(&(pid, start));
        map.ok_or(Refusal::NotJit)?.open()
    }
}
