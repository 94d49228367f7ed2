// SPDX-License-Identifier: GPL-2.0

//! The reader's end of every ring: merges them into one stream, descriptions before their samples.

use kernel::prelude::*;

use super::describer::Describer;
use super::notes::Note;
use super::session::Session;
use super::tables::{self, Counting, Packing};
use crate::capture::catalog::Catalog;
use crate::capture::packer::{SLOT_SIZE, Slot};
use crate::platform::{self, gfp};
use crate::sys::ring::{self, Consumer, Producer};
use crate::wire::config::{Config, Stacks};
use crate::wire::description::{Cpu, Description};
use crate::wire::packet::{self, Header, flag};

/// The timer's end of what carries a CPU's samples.
pub(super) enum Carrier {
    /// With its other end too, if no reader is to have that.
    Ring(Producer<Slot>, Option<Consumer<Slot>>),
    Tables(KBox<Counting>),
}

/// The timer's end of a CPU's rings.
pub(super) struct Outlet {
    /// Of its first packet.
    pub(super) header: Header,
    pub(super) carrier: Carrier,
    pub(super) notes: Producer<Note>,
}

struct Inlet {
    packets: Option<Consumer<Slot>>,
    /// What fills that ring, if the ticks do not.
    tables: Option<KBox<Packing>>,
    notes: Consumer<Note>,
    /// How many of the packets belong to the batch, and so have had their notes described.
    batch: usize,
}

impl Inlet {
    fn unread(&self) -> usize {
        self.packets.as_ref().map_or(0, Consumer::unread)
    }
}

/// Context of its methods: may sleep.
pub(super) struct Stream {
    inlets: KVVec<Inlet>,
    describer: KBox<Describer>,
}

/// Bytes for each CPU.
struct Sizes {
    packets: usize,
    notes: usize,
    descriptions: usize,
    tables: usize,
}

impl Sizes {
    fn new(config: &Config, is_flight: bool) -> Self {
        let (packets, notes, descriptions) = match config.stacks {
            _ if is_flight => (768, 96, 32),
            Stacks::None => (64, 24, 32),
            Stacks::FramePointers => (192, 96, 96),
            Stacks::Full => (384, 96, 96),
        };
        let packets = match config.buffer_kb {
            // A table waits for the reader, so its ring need only hold the longest stack.
            asked if asked == 0 || config.table != 0 => packets,
            asked => (asked as usize).max(8).next_multiple_of(4),
        };
        let descriptions = match is_flight {
            // They must last as long as the samples do.
            true => (packets / 8).saturating_mul(4).max(descriptions),
            false => descriptions,
        };
        let bytes = |kb: usize| kb.saturating_mul(1024);
        Self {
            packets: bytes(packets),
            notes: bytes(notes),
            descriptions: bytes(descriptions),
            tables: tables::bytes(config),
        }
    }
}

/// The bytes in each of the flight recorder's rings.
pub(super) fn flight_ring_size(config: &Config) -> usize {
    Sizes::new(config, true).packets
}

/// Makes both ends of the rings of the CPU whose packets start with `header`.
#[inline(never)]
fn connect(
    config: &Config,
    sizes: &Sizes,
    header: Header,
    counters_since: Option<u64>,
) -> Result<(Outlet, Inlet)> {
    let (packets, unread) = ring::new(sizes.packets, || [0; SLOT_SIZE])?;
    let (notes, undescribed) = ring::new(sizes.notes, || Note::Nothing)?;
    let (carrier, packets, tables) = if header.has(flag::FLIGHT) {
        (Carrier::Ring(packets, Some(unread)), None, None)
    } else if config.table == 0 {
        (Carrier::Ring(packets, None), Some(unread), None)
    } else {
        let (counting, packing) = tables::new(config, packets, header, counters_since)?;
        (Carrier::Tables(counting), Some(unread), Some(packing))
    };
    let outlet = Outlet {
        header,
        carrier,
        notes,
    };
    let inlet = Inlet {
        packets,
        tables,
        notes: undescribed,
        batch: 0,
    };
    Ok((outlet, inlet))
}

impl Stream {
    /// Makes the rings of the `header`'s session, which starts at `start`.
    #[inline(never)]
    pub(super) fn new(
        config: &Config,
        cpus: impl Iterator<Item = u32>,
        header: Header,
        start: u64,
    ) -> Result<(KBox<Self>, KVVec<Outlet>)> {
        let is_flight = header.has(flag::FLIGHT);
        let sizes = Sizes::new(config, is_flight);
        let stacks = match config.stacks {
            Stacks::None => 0,
            Stacks::FramePointers | Stacks::Full => flag::STACKS,
        };
        let (mut inlets, mut outlets) = (KVVec::new(), KVVec::new());
        let mut spare = platform::available() / 2;
        for cpu in cpus {
            // Succeeding with the board's last page would be no better than failing.
            let size = sizes.packets.saturating_add(sizes.tables);
            spare = spare.checked_sub(size).ok_or(ENOMEM)?;
            let header = Header {
                flags: header.flags | stacks,
                stream: cpu.try_into()?,
                ..header
            };
            let (outlet, inlet) =
                connect(config, &sizes, header, inlets.is_empty().then_some(start))?;
            outlets.push(outlet, gfp())?;
            inlets.push(inlet, gfp())?;
        }
        let size = sizes
            .descriptions
            .saturating_mul(inlets.len().saturating_add(1));
        let size = size.min(if is_flight { 8 << 20 } else { 2 << 20 });
        let mut describer = Describer::new(config, size, header, start)?;
        for outlet in outlets.iter() {
            let cpu = outlet.header.stream;
            describer.keep(&Description::Cpu(Cpu { cpu }))?;
        }
        Ok((KBox::new(Self { inlets, describer }, gfp())?, outlets))
    }

    /// Whether there is a packet that has never been read.
    pub(super) fn has_news(&self) -> bool {
        let has_news = |inlet: &Inlet| {
            inlet.unread() > 0 || inlet.tables.as_ref().is_some_and(|it| it.has_news())
        };
        self.describer.catalog.has_news() || self.inlets.iter().any(has_news)
    }

    /// The descriptions.
    pub(super) fn catalog(&mut self) -> &mut Catalog {
        &mut self.describer.catalog
    }

    /// Says that `config` holds from `time` on.
    pub(super) fn announce(&mut self, config: &Config, time: u64) {
        self.describer.announce(config, time);
    }

    /// Turns every CPU's notes into descriptions. Returns whether the reader is needed soon.
    pub(super) fn describe(&mut self, session: &Session) -> bool {
        self.describer.recover(session);
        self.describer.name_counters();
        self.describer.begin_pass();
        for inlet in self.inlets.iter_mut() {
            // Only those that are here now, or a busy CPU could keep this going for ever.
            for _ in 0..inlet.notes.unread() {
                let note = inlet
                    .notes
                    .oldest()
                    .map(core::mem::take)
                    .unwrap_or_default();
                inlet.notes.release();
                self.describer.describe(note, session);
            }
        }
        self.describer.catalog.is_filling()
    }

    /// Offers `take` each packet that is ready, until it fails; that packet stays.
    pub(super) fn read(
        &mut self,
        session: &Session,
        ended: bool,
        take: &mut dyn FnMut(&[u8]) -> Result,
    ) -> Result {
        // What is left of the last batch goes first. It also makes room for new descriptions.
        self.read_batch(take)?;
        self.begin_batch(session, ended);
        self.read_batch(take)
    }

    fn begin_batch(&mut self, session: &Session, ended: bool) {
        for inlet in self.inlets.iter_mut() {
            inlet.tables.iter_mut().for_each(|tables| tables.pack());
            inlet.batch = inlet.unread();
        }
        self.describe(session);
        if ended {
            return self.describer.finish();
        }
        self.describer.catalog.publish();
        // Samples are the sign that time has passed, so that one burst does not take both copies.
        if self.inlets.iter().any(|inlet| inlet.batch > 0) {
            self.describer.catalog.allow_echo();
        }
    }

    fn read_batch(&mut self, take: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        let catalog = &mut self.describer.catalog;
        while let Some(taken) = catalog.read(&mut *take) {
            taken?;
        }
        for inlet in self.inlets.iter_mut() {
            while let Some(left) = inlet.batch.checked_sub(1) {
                let ring = inlet.packets.as_mut().ok_or(EIO)?;
                let packet = ring.oldest().and_then(|it| packet::trim(it)).ok_or(EIO)?;
                take(packet)?;
                catalog.earn(packet.len());
                ring.release();
                inlet.batch = left;
            }
        }
        Ok(())
    }
}
