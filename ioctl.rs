// SPDX-License-Identifier: GPL-2.0

//! `/dev/profile`: a session that is started, stopped and asked about by ioctl.

use core::{fmt::Write, mem::offset_of};

use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::{UserSlice, UserSliceWriter};

use crate::sampler::{Descriptor, Profiler, Refusal};
use crate::sys::file::{Operations, Poller, read_packets};
use crate::sys::misc::Device;
use crate::sys::{board, compat::ENODATA};
use crate::wire::bytes::Writer;
use crate::wire::config::{Config, MAX_TEXT};
use crate::wire::ioctl::{self, MAX_ERROR, Start, Status};

/// Makes the device.
pub(crate) fn register(profiler: Arc<Profiler>) -> Result<Device<Arc<Profiler>>> {
    Device::new::<Descriptor>(c"profile", profiler)
}

impl Operations for Descriptor {
    type Context = Arc<Profiler>;
    const IS_STREAM: bool = true;

    fn open(profiler: &Arc<Profiler>) -> Result<Pin<KBox<Self>>> {
        KBox::pin_init(Self::new(profiler.clone()), GFP_KERNEL)
    }

    fn read(&self, out: &mut UserSliceWriter, _: &mut i64, may_block: bool) -> Result<usize> {
        let session = self.session().ok_or(ENODATA)?;
        read_packets(out, |take| session.read(may_block, take))
    }

    fn poll(&self, poller: &Poller<'_>) -> bool {
        self.profiler().news().register(poller);
        self.session().is_some_and(|session| session.is_readable())
    }

    fn ioctl(&self, command: u32, argument: UserPtr) -> Result {
        match command {
            // The descriptor may have been inherited by someone with fewer rights.
            ioctl::START | ioctl::STOP | ioctl::STATUS if !board::is_privileged() => Err(EPERM),
            ioctl::START => start(self, argument),
            ioctl::STOP => self.stop(),
            ioctl::STATUS => write_status(&self.status(), argument),
            _ => Err(ENOTTY),
        }
    }
}

fn start(descriptor: &Descriptor, argument: UserPtr) -> Result {
    let mut text = KVec::new();
    UserSlice::new(argument, MAX_TEXT).read_all(&mut text, GFP_KERNEL)?;
    let words = CStr::from_bytes_until_nul(&text).map_err(|_| Refusal::TOO_LONG);
    let started = words.and_then(|words| {
        descriptor.start(&Profiler::configure(Config::default(), words.to_bytes())?)
    });
    started.or_else(|refusal| {
        let mut reason = [0; MAX_ERROR];
        // A reason that is too long is cut, and still ends in a NUL.
        let _ = write!(Writer::at(&mut reason[..MAX_ERROR - 1], 0), "{refusal}");
        let place = argument.wrapping_byte_add(offset_of!(Start, error));
        UserSlice::new(place, MAX_ERROR)
            .writer()
            .write_slice(&reason)?;
        Err(refusal.error())
    })
}

fn write_status(status: &Status, argument: UserPtr) -> Result {
    let mut out = UserSlice::new(argument, size_of::<Status>()).writer();
    out.write(&[status.state, status.rate, status.session, status.owner])?;
    out.write(&status.books.totals())
}
