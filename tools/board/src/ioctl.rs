// SPDX-License-Identifier: MIT OR Apache-2.0

//! Safe calls for the ioctls of `/dev/profile`.

#![allow(unsafe_code)]

use std::{fs::File, io};

use rprof_wire::ioctl::{START, STATUS, STOP, Start, Status};
use rustix::ioctl::{NoArg, Opcode, Updater, ioctl};

pub(crate) fn start(device: &File, start: &mut Start) -> io::Result<()> {
    // SAFETY: `START` reads and writes one `Start`, for which any bytes are valid.
    Ok(unsafe { ioctl(device, Updater::<{ START as Opcode }, _>::new(start)) }?)
}

pub(crate) fn stop(device: &File) -> io::Result<()> {
    // SAFETY: `STOP` takes no argument.
    Ok(unsafe { ioctl(device, NoArg::<{ STOP as Opcode }>::new()) }?)
}

pub(crate) fn status(device: &File) -> io::Result<Status> {
    let mut status = Status::default();
    // SAFETY: `STATUS` writes one `Status`, for which any bytes are valid.
    unsafe { ioctl(device, Updater::<{ STATUS as Opcode }, _>::new(&mut status)) }?;
    Ok(status)
}
