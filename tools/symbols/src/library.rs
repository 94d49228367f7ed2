// SPDX-License-Identifier: MIT OR Apache-2.0

//! The one place that a run asks for objects and JIT names, and that remembers the answers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rprof_wire::description::Contents;
use rprof_wire::packet::Packet;

use crate::elf::Elf;
use crate::image::Image;
use crate::jit::{self, JitMap};
use crate::pack::{self, Packs};
use crate::problem::Warnings;
use crate::search::{Finder, Search};
use crate::{
    Error, Identity, JitFunction, LinkAddress, Missing, Object, Process, Sources, Warning, lock,
};

/// The kernel function whose run-time address tells how far KASLR has moved all the others.
pub const KERNEL_ANCHOR: &str = "schedule";

/// Finds files and JIT maps, each once. One library serves any number of recordings.
pub struct Library {
    state: Mutex<State>,
    warnings: Warnings,
    is_packing: bool,
}

struct State {
    finder: Finder,
    packs: Packs,
    objects: BTreeMap<Identity, Result<Arc<Object>, Missing>>,
    /// The images that sessions carry, by session and file.
    images: HashMap<(u32, u64), Image>,
    vdsos: HashMap<(u32, u64), Identity>,
    /// All the maps that may be a process's.
    jit_maps: HashMap<Process, Vec<JitMap>>,
    jit_answers: BTreeSet<(Process, JitFunction)>,
}

impl Library {
    /// A library that looks in `sources`, and in the recordings that it absorbs.
    pub fn new(sources: Sources) -> Self {
        let warnings = Warnings::default();
        let state = State {
            finder: Finder::new(sources, warnings.clone()),
            packs: Packs::default(),
            objects: BTreeMap::new(),
            images: HashMap::new(),
            vdsos: HashMap::new(),
            jit_maps: HashMap::new(),
            jit_answers: BTreeSet::new(),
        };
        Self {
            state: Mutex::new(state),
            warnings,
            is_packing: false,
        }
    }

    /// A library that also remembers what it is asked, for [`Library::pack`].
    pub fn for_packing(sources: Sources) -> Self {
        Self {
            is_packing: true,
            ..Self::new(sources)
        }
    }

    /// Makes it use the `other`'s walk through the trees, which must be the same.
    pub fn beside(self, other: &Self) -> Self {
        lock(&self.state).finder.walk = lock(&other.state).finder.walk.clone();
        self
    }

    /// Takes a packet of the host's stream. All of a recording's come before questions about it.
    pub fn absorb(&self, packet: &Packet<'_>) {
        lock(&self.state).packs.absorb(packet);
    }

    /// Takes a piece of a vdso.
    pub fn absorb_contents(&self, session: u32, piece: &Contents<'_>) {
        let mut state = lock(&self.state);
        let image = state.images.entry((session, piece.file)).or_default();
        image.add(piece.offset, piece.bytes);
    }

    /// All that is known of a file, or why nothing is.
    pub fn object(&self, identity: &Identity) -> Result<Arc<Object>, Missing> {
        self.find(identity, true)
    }

    /// The `vmlinux` of a kernel that had its [`KERNEL_ANCHOR`] at `anchor`, and where that file
    /// has a run-time `address`. Kernel functions have names without it, so no server is asked.
    pub fn kernel(
        &self,
        identity: &Identity,
        anchor: u64,
        address: u64,
    ) -> Option<(Arc<Object>, LinkAddress)> {
        let object = self.find(identity, false).ok()?;
        let linked = object
            .kernel_anchor()?
            .0
            .wrapping_add(address.wrapping_sub(anchor));
        Some((object, LinkAddress(linked)))
    }

    fn find(&self, identity: &Identity, may_download: bool) -> Result<Arc<Object>, Missing> {
        let mut state = lock(&self.state);
        let key = identity.key();
        match state.objects.get(&key) {
            Some(known) => known.clone(),
            None => {
                let object = self.load(&mut state, identity, may_download).map(Arc::new);
                state.objects.entry(key).or_insert(object).clone()
            }
        }
    }

    fn load(
        &self,
        state: &mut State,
        identity: &Identity,
        may_download: bool,
    ) -> Result<Object, Missing> {
        let warn = |problem: &Missing| self.warnings.add(Warning::File(problem.clone()));
        let packed = state.packs.object(identity).inspect_err(warn)?;
        let fingerprint = packed.as_ref().map(|packed| packed.fingerprint);
        let mut search = state.finder.search(identity, fingerprint);
        if may_download {
            state
                .finder
                .download(&identity.build_id, &mut search, packed.as_ref());
        }
        let Search {
            mut found,
            refused,
            namesake,
        } = search;
        state.finder.add_supplement(&mut found);

        let damage = found
            .damaged
            .as_ref()
            .and_then(|file| Some(Missing::damaged(&file.path, file.headers.damage.as_ref()?)));
        let problem = damage.or(refused);
        if found.best().is_none() && packed.is_none() {
            return Err(problem
                .or(namesake)
                .inspect(warn)
                .unwrap_or(Missing::NotFound));
        }
        problem.filter(|_| !found.is_complete()).inspect(warn);
        let (packed, warnings) = (packed.unwrap_or_default(), self.warnings.clone());
        Ok(Object::new(
            identity.clone(),
            found,
            packed,
            self.is_packing,
            warnings,
        ))
    }

    /// The vdso whose image a session carries as `file`.
    pub fn vdso(&self, session: u32, file: u64) -> Result<Arc<Object>, Missing> {
        let mut state = lock(&self.state);
        let identity = match state.vdsos.get(&(session, file)) {
            Some(identity) => identity.clone(),
            None => {
                let pieces = state
                    .images
                    .get(&(session, file))
                    .ok_or(Missing::NotFound)?;
                let path = Path::new("[vdso]");
                let image =
                    Elf::new(path, pieces.bytes()).map_err(|it| Missing::damaged(path, it))?;
                let identity = Identity {
                    build_id: image.headers.build_id.clone(),
                    size: image.size(),
                    path: format!("[vdso {:08x}]", image.fingerprint()).into(),
                };
                state.finder.hold(&identity, image);
                state
                    .vdsos
                    .entry((session, file))
                    .or_insert(identity)
                    .clone()
            }
        };
        drop(state);
        self.object(&identity)
    }

    /// The function that a process compiled to `address`.
    pub fn jit_function(&self, process: &Process, address: u64) -> Option<JitFunction> {
        let state = &mut *lock(&self.state);
        let maps =
            state
                .jit_maps
                .entry(*process)
                .or_insert_with(|| match state.packs.jit_map(process) {
                    Some(packed) => vec![packed],
                    None => jit::maps_in(&state.finder.trees, process),
                });
        let mut answers = maps.iter().filter_map(|map| map.find(address));
        let function = answers.next()?;
        if answers.any(|other| other != function) {
            self.warnings.add(Warning::AmbiguousJit(process.pid));
            return None;
        }
        if self.is_packing {
            state.jit_answers.insert((*process, function.clone()));
        }
        Some(function.clone())
    }

    /// What has made names worse than they could be, so far.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut state = lock(&self.state);
        let is_incomplete = state.packs.is_incomplete();
        for warning in state.finder.debuginfod.get_warnings() {
            self.warnings.add(warning);
        }
        let mut warnings = self.warnings.all();
        warnings.extend(is_incomplete.then_some(Warning::IncompletePack));
        warnings
    }

    /// Whether the board's copy of a file would tell more than this machine knows.
    pub fn lacks(&self, identity: &Identity) -> bool {
        let found = lock(&self.state).finder.search(identity, None).found;
        let is_smaller = found
            .image
            .as_ref()
            .is_some_and(|it| it.size() < identity.size);
        // A path and a size are weak proof, so the board's own copy is preferred.
        identity.build_id.is_empty()
            || !found.has_whole_image()
            || is_smaller && !found.is_complete()
    }

    /// Keeps the board's copy of a file, if it is the one that ran. This comes before questions
    /// about the file.
    pub fn store(&self, identity: &Identity, bytes: &[u8]) -> Result<(), Error> {
        let mut state = lock(&self.state);
        let outcome = state.finder.store(identity, bytes);
        let key = identity.key();
        match (&outcome, state.objects.get(&key)) {
            (Err(problem @ Missing::Ambiguous { .. }), _) => {
                state.objects.insert(key, Err(problem.clone()));
            }
            // Another board could not send it.
            (Ok(()), Some(Err(Missing::NotFound))) => drop(state.objects.remove(&key)),
            _ => {}
        }
        Ok(outcome?)
    }

    /// Takes the contents of a process's `/tmp/perf-PID.map`.
    pub fn add_jit_map(&self, process: &Process, text: &[u8]) {
        lock(&self.state)
            .jit_maps
            .insert(*process, vec![JitMap::parse(text)]);
    }

    /// Packets of the host's stream that answer all that [`Library::for_packing`] has been asked.
    pub fn pack(&self) -> Vec<u8> {
        let state = lock(&self.state);
        pack::write(state.objects.values().flatten(), &state.jit_answers)
    }
}
