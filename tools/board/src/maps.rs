// SPDX-License-Identifier: MIT OR Apache-2.0

//! Takes a snapshot of this machine's physical memory.

use std::fs::File;
use std::io::{self, ErrorKind, Read};

use crate::READ_SIZE;

/// The file that takes a snapshot when it is opened.
pub const PATH: &str = "/proc/profile/maps";

/// Why there is no snapshot.
#[derive(Debug, thiserror::Error)]
#[error("{}", explain(.0))]
pub struct Error(io::Error);

fn explain(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => {
            format!("the module is not loaded (there is no {PATH}): run `insmod rust_profiler.ko`")
        }
        ErrorKind::PermissionDenied => format!("no permission to use {PATH}: run as root"),
        _ => format!("{PATH}: {error}"),
    }
}

/// A new snapshot's packets. They are read at once, because the next opener waits until then.
pub fn snapshot() -> Result<Vec<u8>, Error> {
    let mut file = File::open(PATH).map_err(Error)?;
    // Not `read_to_end`, which offers buffers too small for a packet.
    let (mut packets, mut buffer) = (Vec::new(), vec![0; READ_SIZE]);
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return Ok(packets),
            Ok(count) => packets.extend_from_slice(&buffer[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(Error(error)),
        }
    }
}
