// SPDX-License-Identifier: GPL-2.0

//! The one room for a snapshot, which readers take turns to have.

use kernel::prelude::*;
use kernel::sync::{Arc, CondVar, Mutex, new_condvar, new_mutex};

use super::packets::Packets;
use super::snapshot::Snapshot;
use crate::sys::{board, pages};

/// By default there is room for a region for every so many pages, and for at least so many.
const PAGES_A_REGION: u64 = 32;
const LEAST_REGIONS: usize = 8192;

struct Room {
    snapshot: Snapshot,
    packets: Packets,
    has_reader: bool,
}

/// Context of its methods: may sleep.
#[pin_data]
pub(crate) struct Maps {
    #[pin]
    room: Mutex<Room>,
    #[pin]
    vacated: CondVar,
}

impl Maps {
    /// Makes room for so many regions; for zero, as many as suit the board's memory.
    pub(crate) fn new(regions: u32) -> Result<Arc<Self>> {
        let regions = match regions {
            0 => ((pages::total() / PAGES_A_REGION) as usize).max(LEAST_REGIONS),
            _ => regions as usize,
        };
        let room = Room {
            snapshot: Snapshot::new(regions)?,
            packets: Packets::new()?,
            has_reader: false,
        };
        Arc::pin_init(
            pin_init!(Self { room <- new_mutex!(room), vacated <- new_condvar!() }),
            GFP_KERNEL,
        )
    }
}

/// A snapshot, which is the reader's until it is dropped.
pub(crate) struct Reader(Arc<Maps>);

impl Reader {
    /// Waits for its turn, and takes a snapshot. Context: a system call.
    pub(crate) fn new(maps: &Arc<Maps>) -> Result<Self> {
        if board::is_locked_down() {
            return Err(EPERM);
        }
        let mut room = maps.room.lock();
        while room.has_reader {
            if maps.vacated.wait_interruptible(&mut room) {
                return Err(ERESTARTSYS);
            }
        }
        room.snapshot.take()?;
        room.packets.restart();
        room.has_reader = true;
        Ok(Self(maps.clone()))
    }

    /// Offers `take` each packet that has not been taken, until it fails. Context: may sleep.
    pub(crate) fn read(&self, take: impl FnMut(&[u8]) -> Result) -> Result {
        let Room {
            snapshot, packets, ..
        } = &mut *self.0.room.lock();
        packets.read(snapshot, take)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.room.lock().has_reader = false;
        self.0.vacated.notify_all();
    }
}
