// SPDX-License-Identifier: GPL-2.0

//! The flight recorder: a session that nobody reads, whose rings overwrite, and copies of it.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::calibration::SharedCalibration;
use super::recorder::Sink;
use super::run::Run;
use super::session::Shared;
use super::tick::Sampler;
use super::{Refusal, rescue, stream};
use crate::capture::packer::SLOT_SIZE;
use crate::platform::{self, gfp};
use crate::sys::{event::Event, modules};
use crate::wire::bytes::Writer;
use crate::wire::config::Config;
use crate::wire::packet::{self, flag};

/// How many packets are copied with interrupts off.
const PACKETS_AT_ONCE: usize = 12;

/// Context of its methods: may sleep.
pub(super) struct Flight {
    run: Run,
    _modules: modules::Watch<Shared>,
    /// The most bytes that one CPU keeps.
    cpu_size: usize,
}

impl Flight {
    /// Starts recording.
    pub(super) fn new(
        config: &Config,
        calibration: &SharedCalibration,
    ) -> Result<Self, Refusal<'static>> {
        if config.table != 0 || !config.event.is_empty() {
            return Err(Refusal::NOT_IN_FLIGHT);
        }
        let unheard = Arc::pin_init(Event::new(), gfp())?;
        let mut run = Run::new(config, unheard, None, calibration)?;
        let _modules = modules::Watch::new(run.session().clone())?;
        run.start()?;
        let cpu_size = stream::flight_ring_size(config).saturating_add(rescue::SIZE);
        Ok(Self {
            run,
            _modules,
            cpu_size,
        })
    }

    /// All that it keeps, as sealed packets. It goes on recording meanwhile.
    pub(super) fn copy(&mut self) -> Result<KVVec<u8>> {
        let session = self.run.session().clone();
        let mut cpus = KVVec::new();
        cpus.resize(self.run.cpus().count(), Progress::NotBegun, gfp())?;
        // A ring that moves on while it is being copied yields a little more than it holds.
        let cpu_size = self.cpu_size.saturating_add(PACKETS_AT_ONCE * SLOT_SIZE);
        let size = cpu_size.saturating_mul(cpus.len());
        let size = size.saturating_add(session.descriptions_size());
        if size > platform::available() / 2 {
            return Err(ENOMEM);
        }
        let mut copy = KVVec::new();
        copy.resize(size, 0, gfp())?;

        let mut out = Writer::at(&mut copy, 0);
        while cpus.iter().any(|cpu| !matches!(cpu, Progress::Done)) {
            let mut cpus = cpus.iter_mut();
            self.run.for_each(|_, sampler| {
                if let Some(progress) = cpus.next() {
                    *progress = progress.copy_some(sampler, &mut out);
                }
            });
        }
        // Last, so that every note that those samples left has been described.
        session.each_description(|packet| append(&mut out, packet));
        let length = out.position();
        copy.truncate(length);

        // The mark tells them from the originals, in an image of memory that has both.
        let mut rest = &mut *copy;
        while let Some(length) = packet::trim(rest).map(<[u8]>::len) {
            packet::seal(rest, flag::REPEAT);
            rest = rest.get_mut(length.max(1)..).unwrap_or_default();
        }
        Ok(copy)
    }
}

/// How far the copy of one CPU has come.
#[derive(Clone, Copy)]
enum Progress {
    NotBegun,
    /// The sequence number of the next packet, and how many more may be copied.
    At(u32, usize),
    Rescue,
    Done,
}

impl Progress {
    /// Context: between the CPU's ticks.
    fn copy_some(self, sampler: &mut Sampler, out: &mut Writer<'_>) -> Self {
        let Sink::Packets(packer, _) = &mut sampler.recorder.sink else {
            return Self::Done;
        };
        let (head, kept) = (packer.sequence(), packer.slots().kept());
        let (behind, left) = match self {
            Self::NotBegun => (kept, kept.saturating_add(PACKETS_AT_ONCE)),
            Self::At(next, left) => (kept.min(head.wrapping_sub(next) as usize), left),
            Self::Rescue => {
                let rescue = sampler.recorder.notes.rescue.iter_mut();
                rescue.for_each(|it| it.catalog.each_kept(|packet| append(out, packet)));
                return Self::Done;
            }
            Self::Done => return Self::Done,
        };
        let still_behind = behind.saturating_sub(PACKETS_AT_ONCE.min(left));
        for newer in (still_behind..behind).rev() {
            append(out, packer.slots().newest_but(newer).unwrap_or_default());
        }
        match (still_behind, left.saturating_sub(PACKETS_AT_ONCE)) {
            (0, _) => packer.preview(|packet| append(out, packet)),
            (_, 0) => {}
            (_, left) => return Self::At(head.wrapping_sub(still_behind as u32), left),
        }
        Self::Rescue
    }
}

fn append(out: &mut Writer<'_>, packet: &[u8]) {
    if packet.len() <= out.room() {
        out.raw(packet);
    }
}
