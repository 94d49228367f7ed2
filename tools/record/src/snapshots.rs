// SPDX-License-Identifier: MIT OR Apache-2.0

//! Takes the snapshots of physical memory that `--maps` adds to a recording.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::Error;

/// Takes a snapshot, from any thread, and returns its packets.
pub type Camera = Box<dyn Fn() -> Result<Vec<u8>, Error> + Send>;

/// A recording's series of snapshots. Once it has begun, one that fails costs only itself.
pub(crate) struct Snapshots {
    camera: Camera,
    interval: Duration,
    /// What has been taken, but not written.
    packets: Vec<u8>,
    taken: u64,
    failed: u64,
    last_failure: Option<Error>,
}

impl Snapshots {
    /// Takes the first.
    pub(crate) fn begin(camera: Camera, interval: Duration) -> Result<Self, Error> {
        Ok(Self {
            packets: camera()?,
            camera,
            interval,
            taken: 1,
            failed: 0,
            last_failure: None,
        })
    }

    /// Takes another.
    pub(crate) fn take(&mut self) {
        match (self.camera)() {
            Ok(packets) => {
                self.packets.extend(packets);
                self.taken += 1;
            }
            Err(error) => {
                self.last_failure = Some(error);
                self.failed += 1;
            }
        }
    }

    /// Hands over what has been taken since the last call.
    pub(crate) fn packets(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.packets)
    }

    /// Writes the first, then another after each interval, until the sender of `ended` is dropped.
    pub(crate) fn repeat(
        &mut self,
        ended: Receiver<()>,
        write: impl Fn(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut started = Instant::now();
        loop {
            write(&self.packets())?;
            let wait = self.interval.saturating_sub(started.elapsed());
            if ended.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
                return Ok(());
            }
            started = Instant::now();
            self.take();
        }
    }

    /// Says how many there are, and how many there should have been.
    pub(crate) fn summary(&self) -> String {
        let (taken, failed) = (self.taken, self.failed);
        match &self.last_failure {
            None => format!(", with {taken} snapshots of memory"),
            Some(cause) => {
                let due = taken + failed;
                format!(", with only {taken} of {due} snapshots of memory: {cause}")
            }
        }
    }
}
