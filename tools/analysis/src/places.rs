// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds out, once for each address, what the code there is called and how it is unwound.

mod kernel;
mod naming;

use std::ops::Index;
use std::sync::Arc;

use foldhash::HashMap;
use rprof_symbols::{Identity, Library, LinkAddress, Process};
use rprof_wire::description::file;

use self::kernel::{KernelImage, KernelSource};
use crate::catalog::{Catalog, Task};
use crate::profile::{Cause, Frame, Function, Object};
use crate::table::{Id, Table};
use crate::unwind::{Rule, Rules};
use crate::{Options, Profile};

/// The cache of recent addresses has two to this power entries.
const RECENT_BITS: u32 = 14;

/// What gives an address its meaning, within a session.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Kernel {
        generation: u32,
    },
    User {
        cpu: u16,
        space: u64,
        process: Process,
    },
    Undescribed,
}

impl Scope {
    pub(crate) fn user(catalog: &Catalog, cpu: u16, task: Option<&Task>) -> Self {
        task.map_or(Self::Undescribed, |task| Self::User {
            cpu,
            space: task.space,
            process: Process {
                session: catalog.session,
                pid: task.thread.process.pid,
                inner_pid: task.inner_pid,
                start: task.thread.process.start,
            },
        })
    }
}

/// An address in code.
pub(crate) struct Place {
    pub(crate) function: Id<Function>,
    /// Where its function starts, if that is known. Comparable only within one object.
    pub(crate) start: Option<u64>,
    /// Its file and its address there, if the file was found.
    pub(crate) code: Option<(Arc<rprof_symbols::Object>, LinkAddress)>,
}

/// The frames that a place adds to a stack: its function's, then those inlined into that.
pub(crate) type Label = Vec<Id<Frame>>;

/// The part of a place that every sample needs, kept apart so that it stays in the cache.
#[derive(Clone, Copy)]
struct Gist {
    rule: Id<Rule>,
    label: Id<Label>,
}

/// A file that is mapped as code.
struct Binary {
    object: Id<Object>,
    /// Its contents and their unwind rules, if it was found.
    contents: Option<(Arc<rprof_symbols::Object>, Rules)>,
}

/// An address, free of where a process happened to map it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Kernel {
        source: KernelSource,
        generation: u32,
        address: u64,
    },
    File {
        binary: usize,
        offset: u64,
    },
    Anonymous {
        process: Process,
        address: u64,
    },
    Undescribed,
}

#[derive(Clone, Copy)]
struct Recent {
    address: u64,
    scope: Id<Scope>,
    place: Id<Place>,
}

/// Every place that has been looked up.
pub(crate) struct Places<'a> {
    /// Where their names go.
    pub(crate) profile: Profile,
    pub(crate) labels: Table<Label>,
    rules: Table<Rule>,
    library: &'a Library,
    options: &'a Options,
    scopes: Vec<(&'a Catalog, Scope)>,
    scope_ids: Table<(u32, Scope)>,
    binaries: Vec<Binary>,
    /// Which binary each session's files are. Sessions share those that are the same.
    binary_of_file: HashMap<(u32, u64), usize>,
    binary_of_identity: HashMap<&'a Identity, usize>,
    kernel_images: Table<KernelImage<'a>>,
    places: Vec<Place>,
    gists: Vec<Gist>,
    known: HashMap<Key, Id<Place>>,
    recent: Box<[Recent; 1 << RECENT_BITS]>,
}

impl<'a> Places<'a> {
    pub(crate) fn new(library: &'a Library, options: &'a Options) -> Self {
        let vacant = Recent {
            address: 0,
            scope: Id::at(usize::MAX),
            place: Id::at(0),
        };
        Self {
            profile: Profile::default(),
            labels: Table::default(),
            rules: Table::default(),
            library,
            options,
            scopes: Vec::new(),
            scope_ids: Table::default(),
            binaries: Vec::new(),
            binary_of_file: HashMap::default(),
            binary_of_identity: HashMap::default(),
            kernel_images: Table::default(),
            gists: Vec::new(),
            places: Vec::new(),
            known: HashMap::default(),
            recent: Box::new([vacant; 1 << RECENT_BITS]),
        }
    }

    /// The number by which [`Places::find`] knows a scope.
    pub(crate) fn enter(&mut self, catalog: &'a Catalog, scope: Scope) -> Id<Scope> {
        let index = self.scope_ids.intern((catalog.session, scope)).index();
        if index == self.scopes.len() {
            self.scopes.push((catalog, scope));
        }
        Id::at(index)
    }

    /// The place of the instruction that holds `address`.
    #[inline(always)]
    pub(crate) fn find(&mut self, scope: Id<Scope>, address: u64) -> Id<Place> {
        let mixed = (address ^ ((scope.index() as u64) << 40)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = (mixed >> (64 - RECENT_BITS)) as usize;
        let recent = self.recent[slot];
        if recent.address == address && recent.scope == scope {
            return recent.place;
        }
        let place = self.search(scope, address);
        self.recent[slot] = Recent {
            address,
            scope,
            place,
        };
        place
    }

    /// The place of the call that returns to `address`, unless that is not known to be code.
    #[inline(always)]
    pub(crate) fn call(&mut self, scope: Id<Scope>, address: u64) -> Option<Id<Place>> {
        // A call may be the last instruction of its function.
        let place = self.find(scope, address.wrapping_sub(1));
        self.is_described(place).then_some(place)
    }

    /// How to find the caller of a place.
    #[inline(always)]
    pub(crate) fn rule(&self, place: Id<Place>) -> &Rule {
        &self.rules[self.gists[place.index()].rule]
    }

    /// The frames of a place.
    #[inline(always)]
    pub(crate) fn label(&self, place: Id<Place>) -> Id<Label> {
        self.gists[place.index()].label
    }

    /// Whether the board described the code at a place. If not, it may be no code at all.
    #[inline(always)]
    pub(crate) fn is_described(&self, place: Id<Place>) -> bool {
        !matches!(self.rule(place), Rule::Stop(Cause::Undescribed))
    }

    /// Whether the module may have left out return addresses in `scope`, for its limit on mappings.
    pub(crate) fn may_exceed_mapping_limit(&self, scope: Id<Scope>) -> bool {
        match self.scopes[scope.index()] {
            (catalog, Scope::User { cpu, space, .. }) => {
                catalog.may_exceed_mapping_limit(cpu, space)
            }
            _ => false,
        }
    }

    /// The name of a place's function.
    pub(crate) fn name(&self, place: Id<Place>) -> &str {
        &self.profile.functions[self[place].function].name
    }

    /// Whether two places are in one object.
    pub(crate) fn share_object(&self, one: Id<Place>, other: Id<Place>) -> bool {
        let object = |place| self.profile.functions[self[place].function].object;
        object(one) == object(other)
    }

    /// Whether two places are known to be in different functions.
    pub(crate) fn apart(&self, one: Id<Place>, other: Id<Place>) -> bool {
        self[one].function != self[other].function
            && (self[one].start != self[other].start || !self.share_object(one, other))
    }

    #[cold]
    fn search(&mut self, scope: Id<Scope>, address: u64) -> Id<Place> {
        let (catalog, scope) = self.scopes[scope.index()];
        let key = self.key(catalog, scope, address);
        if let Some(&place) = self.known.get(&key) {
            return place;
        }
        let (id, draft) = (Id::at(self.places.len()), self.describe(catalog, key));
        self.places.push(draft.place);
        self.gists.push(Gist {
            rule: self.rules.intern(draft.rule),
            label: self.labels.intern(draft.label),
        });
        self.known.insert(key, id);
        id
    }

    fn key(&mut self, catalog: &'a Catalog, scope: Scope, address: u64) -> Key {
        match scope {
            Scope::Kernel { generation } => Key::Kernel {
                source: self.get_kernel_source(catalog, generation, address),
                generation,
                address,
            },
            Scope::User {
                cpu,
                space,
                process,
            } => match catalog.mapping(cpu, space, address) {
                Some(mapping) if mapping.file == file::ANONYMOUS => {
                    Key::Anonymous { process, address }
                }
                Some(mapping) => {
                    let offset = (address - mapping.start).wrapping_add(mapping.offset);
                    let binary = self.binary(catalog, mapping.file);
                    binary.map_or(Key::Undescribed, |binary| Key::File { binary, offset })
                }
                None => Key::Undescribed,
            },
            Scope::Undescribed => Key::Undescribed,
        }
    }
}

impl Index<Id<Place>> for Places<'_> {
    type Output = Place;

    #[inline(always)]
    fn index(&self, id: Id<Place>) -> &Place {
        &self.places[id.index()]
    }
}
