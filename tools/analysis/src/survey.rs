// SPDX-License-Identifier: MIT OR Apache-2.0

//! The first pass over the inputs: gathers all that must be known before a sample can be named.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rprof_symbols::Library;
use rprof_wire::outcome::{self, Outcome};
use rprof_wire::packet::{Packet, flag, stream};

use crate::books::Damage;
use crate::calls::dumps::Dumps;
use crate::catalog::{Catalog, SymbolPool};
use crate::order::{Order, Position};
use crate::window::Window;
use crate::{Error, Input};

/// What the first pass found.
#[derive(Default)]
pub(crate) struct Survey {
    /// Each session's descriptions.
    pub(crate) catalogs: IndexMap<u32, Catalog, RandomState>,
    /// The order of each session's streams, the descriptions' included.
    pub(crate) orders: IndexMap<(u32, u16), Order, RandomState>,
    /// Those of the sessions that are a flight recorder's.
    pub(crate) windows: IndexMap<u32, Window, RandomState>,
    pub(crate) has_snapshots: bool,
    /// The inputs that are damaged.
    pub(crate) damage: Vec<Damage>,
    pub(crate) dumps: Dumps,
    /// By session. An outcome may come before any other packet of its session.
    outcomes: HashMap<u32, Option<Outcome>>,
    symbol_pool: SymbolPool,
}

impl Survey {
    pub(crate) fn of(inputs: &[Input<'_>], library: &Library) -> Result<Self, Error> {
        let mut survey = Self::default();
        survey.extend(inputs, library)?;
        Ok(survey)
    }

    /// Takes in the packets that follow those so far.
    pub(crate) fn extend(&mut self, inputs: &[Input<'_>], library: &Library) -> Result<(), Error> {
        for (index, input) in inputs.iter().enumerate() {
            let damage = input.scan(|offset, packet| {
                let position = Position {
                    input: index,
                    offset,
                };
                self.add(packet, position, library);
                Ok(())
            })?;
            self.damage.extend((damage.bytes > 0).then_some(damage));
        }
        for catalog in self.catalogs.values_mut() {
            catalog.outcome = self.outcomes.get(&catalog.session).copied().flatten();
            // A CPU that sent nothing still has an account, with an unknown tail.
            for &cpu in &catalog.cpus {
                self.orders.entry((catalog.session, cpu)).or_default();
            }
        }
        Ok(())
    }

    fn add(&mut self, packet: &Packet<'_>, position: Position, library: &Library) {
        let header = &packet.header;
        self.has_snapshots |= header.stream == stream::MAPS;
        match header.stream {
            stream::CALLS => return self.dumps.add(packet, position),
            stream::HOST => return library.absorb(packet),
            outcome::STREAM => {
                self.outcomes
                    .insert(header.session, Outcome::decode(packet));
                return;
            }
            stream::DESCRIPTIONS | stream::RESCUE | ..stream::FIRST_SPECIAL => {}
            _ => return,
        }
        let catalog = self.catalogs.entry(header.session);
        let catalog = catalog.or_insert_with(|| Catalog::new(header.session));
        if header.stream == stream::RESCUE {
            // They are in no order, and mostly say again what the descriptions do.
            return catalog
                .add(packet, library, &mut self.symbol_pool)
                .unwrap_or_default();
        }
        if header.has(flag::FLIGHT) {
            self.windows.entry(header.session).or_default().note(packet);
        }
        let order = self.orders.entry((header.session, header.stream));
        let order = order.or_default();
        if order.note(header, position)
            && header.stream == stream::DESCRIPTIONS
            && catalog.add(packet, library, &mut self.symbol_pool).is_err()
        {
            order.note_malformed();
        }
    }
}
