// SPDX-License-Identifier: MIT OR Apache-2.0

//! Looks for copies of a file and for its debug files, in the cheapest places first.

mod cache;
mod candidates;
mod debuginfod;
mod found;
mod paths;
mod walk;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use candidates::Search;
pub use debuginfod::Debuginfod;
pub(crate) use found::Found;
pub(crate) use paths::in_root;

use crate::elf::{Damage, Elf};
use crate::identity::as_path;
use crate::pack::Packed;
use crate::problem::Warnings;
use crate::{Error, Identity, Missing, Warning};
use cache::{Cache, Kind};
use candidates::{check_build_id, check_size, compare};
use walk::Walk;

/// Where to look for files. The default is nowhere.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Root file systems, build trees, folders of debug files, or single files.
    pub trees: Vec<PathBuf>,
    /// Whether to try a file's own path, and `/usr/lib/debug`, on this machine.
    pub this_machine: bool,
    /// The folder for what boards and servers send.
    pub cache: Option<PathBuf>,
    /// The debuginfod servers.
    pub debuginfod: Debuginfod,
}

impl Sources {
    /// These trees, this machine, the user's cache and the servers in `DEBUGINFOD_URLS`.
    pub fn from_env(trees: Vec<PathBuf>) -> Result<Self, Error> {
        for tree in &trees {
            tree.metadata()
                .map_err(|error| Error::Tree(tree.clone(), error))?;
        }
        let caches = user_folder("XDG_CACHE_HOME", ".cache");
        Ok(Self {
            trees,
            this_machine: true,
            cache: caches.map(|caches| caches.join("rprof/symbols")),
            debuginfod: Debuginfod::from_variables(|name| std::env::var(name).ok()),
        })
    }
}

/// The folder that an XDG `variable` names, or else its `default` in the user's home.
pub fn user_folder(variable: &str, default: &str) -> Option<PathBuf> {
    let folder = |name| {
        let path = PathBuf::from(std::env::var_os(name)?);
        path.is_absolute().then_some(path)
    };
    folder(variable).or_else(|| Some(folder("HOME")?.join(default)))
}

pub(crate) struct Finder {
    pub trees: Vec<PathBuf>,
    this_machine: bool,
    cache: Cache,
    pub walk: Walk,
    pub debuginfod: Debuginfod,
    warnings: Warnings,
}

impl Finder {
    pub(crate) fn new(sources: Sources, warnings: Warnings) -> Self {
        Self {
            walk: Walk::new(&sources.trees),
            trees: sources.trees,
            this_machine: sources.this_machine,
            debuginfod: sources.debuginfod,
            cache: Cache::new(sources.cache, warnings.clone()),
            warnings,
        }
    }

    /// Searches this machine. `fingerprint` is that of a file with no build ID, if it is known.
    pub(crate) fn search(&mut self, identity: &Identity, fingerprint: Option<u32>) -> Search {
        let mut search = Search::default();
        if let Some(file) = self.cache.in_memory(identity) {
            search.found.offer(file);
        }
        let mut fingerprint = fingerprint;
        if identity.build_id.is_empty() && search.found.image.is_none() && fingerprint.is_none() {
            self.by_size(identity, &mut search);
        }
        let mut build_id = identity.build_id.clone();
        if let (Some(image), []) = (&search.found.image, &build_id[..]) {
            fingerprint = Some(image.fingerprint());
            build_id.clone_from(&image.headers.build_id);
        }
        match fingerprint {
            _ if !build_id.is_empty() => self.by_build_id(identity, &build_id, &mut search),
            Some(fingerprint) => self.by_code(identity, fingerprint, &mut search),
            None => {}
        }
        search
    }

    /// The roots to try likely paths in, and whether the user named each.
    fn roots(&self) -> Vec<(PathBuf, bool)> {
        let named = self.trees.iter().map(|tree| (tree.clone(), true));
        named
            .chain(self.this_machine.then(|| ("/".into(), false)))
            .collect()
    }

    fn by_build_id(&mut self, identity: &Identity, build_id: &[u8], search: &mut Search) {
        let check = |file: &Elf| check_build_id(file, build_id);
        let path = as_path(identity.path());
        for (root, is_named) in self.roots() {
            let likely = paths::of_file(path, is_named)
                .into_iter()
                .chain(paths::of_build_id(build_id));
            search.try_paths(likely.filter_map(|it| in_root(&root, &it)), is_named, check);
        }
        let cached = [Kind::Executable, Kind::Debuginfo].map(|it| self.cache.path(build_id, it));
        search.try_paths(cached.into_iter().flatten(), false, check);
        for (root, is_named) in self.roots() {
            let linked = search.found.debug_link().map(|(name, _)| name);
            let likely = paths::of_debug_file(path, linked.as_deref());
            search.try_paths(
                likely.iter().filter_map(|it| in_root(&root, it)),
                is_named,
                check,
            );
        }
        let fits =
            |entry: &walk::Entry| entry.build_id == build_id || entry.is_called(identity.name());
        search.try_paths(self.walk.matching(fits), false, check);
    }

    /// With nothing to go on but a path and a size, takes a file only if no other fits as well.
    fn by_size(&mut self, identity: &Identity, search: &mut Search) {
        let check = |file: &Elf| check_size(file, identity.size);
        let path = as_path(identity.path());
        let in_place = self.trees.iter().filter_map(|tree| in_root(tree, path));
        let mut fitting: Vec<_> = in_place
            .filter_map(|it| search.open(&it, true, check))
            .collect();
        if fitting.is_empty() {
            let named = self.walk.matching(|entry| entry.is_called(identity.name()));
            fitting.extend(named.filter_map(|it| search.open(&it, false, check)));
        }
        let Some(one) = fitting.first() else { return };
        match fitting.iter().find(|other| other.bytes() != one.bytes()) {
            None => search.found.offer(one.clone()),
            Some(other) => {
                search.refused = Some(Missing::Ambiguous {
                    one: one.path.clone(),
                    other: other.path.clone(),
                });
            }
        }
    }

    /// With no build ID, an unstripped copy is known by its code and a debug file by its checksum.
    fn by_code(&mut self, identity: &Identity, fingerprint: u32, search: &mut Search) {
        let named = self.walk.matching(|entry| entry.is_called(identity.name()));
        search.try_paths(named, false, |file| {
            compare(file, "code checksum", file.fingerprint(), fingerprint)
        });
        let Some((name, checksum)) = search.found.debug_link() else {
            return;
        };
        let check = |file: &Elf| compare(file, "checksum", crc32fast::hash(file.bytes()), checksum);
        let likely = paths::of_debug_file(as_path(identity.path()), Some(&name));
        for (root, is_named) in self.roots() {
            search.try_paths(
                likely.iter().filter_map(|it| in_root(&root, it)),
                is_named,
                check,
            );
        }
        search.try_paths(
            self.walk.matching(|entry| entry.is_called(&name)),
            false,
            check,
        );
    }

    /// Asks servers for the kinds of file that are still lacking.
    pub(crate) fn download(
        &mut self,
        build_id: &[u8],
        search: &mut Search,
        packed: Option<&Packed>,
    ) {
        if search.found.dwarf.is_none() && !packed.is_some_and(Packed::has_lines) {
            let file = self.download_one(build_id, Kind::Debuginfo, search);
            file.into_iter().for_each(|file| search.found.offer(file));
        }
        if search.found.image.is_none() && packed.is_none() {
            let file = self.download_one(build_id, Kind::Executable, search);
            file.into_iter().for_each(|file| search.found.offer(file));
        }
    }

    fn download_one(
        &mut self,
        build_id: &[u8],
        kind: Kind,
        search: &mut Search,
    ) -> Option<Arc<Elf>> {
        let outcome = self
            .debuginfod
            .fetch(build_id, kind, self.cache.get_directory());
        if let Err(problem) = &outcome
            && *problem != Missing::NotFound
        {
            search.refused.get_or_insert_with(|| problem.clone());
        }
        outcome.ok()
    }

    /// Finds the file that `dwz` moved part of the DWARF into.
    pub(crate) fn add_supplement(&mut self, found: &mut Found) {
        let Some(main) = &found.dwarf else { return };
        let Some((path, build_id)) = main.supplement_link() else {
            return;
        };
        let path = as_path(path);
        let open =
            |path: PathBuf| Search::default().open(&path, false, |it| check_build_id(it, build_id));
        let likely: Vec<_> = paths::of_build_id(build_id)
            .into_iter()
            .chain([path.into()])
            .collect();
        let roots = self.roots();
        let rooted = roots
            .iter()
            .flat_map(|(root, _)| likely.iter().filter_map(|it| in_root(root, it)));
        found.supplement = std::iter::once(main.path.with_file_name("").join(path))
            .chain(rooted)
            .chain(self.cache.path(build_id, Kind::Debuginfo))
            .chain(self.walk.matching(|entry| entry.build_id == build_id))
            .find_map(open);
        if found.supplement.is_none() {
            found.supplement = self.download_one(build_id, Kind::Debuginfo, &mut Search::default());
        }
        if found.supplement.is_none() {
            let cause = format!(
                "its dwz file, with build ID {}, is missing",
                hex::encode(build_id)
            );
            self.warnings
                .add(Warning::File(Missing::damaged(&main.path, cause)));
        }
    }

    /// Keeps a file that a board sent, if it is the one that ran.
    pub(crate) fn store(&mut self, identity: &Identity, bytes: &[u8]) -> Result<(), Missing> {
        let path = as_path(identity.path());
        let damaged = |cause: Damage| Missing::damaged(path, cause);
        let file = if identity.build_id.is_empty() {
            let file = Elf::new(path, bytes.to_vec()).map_err(damaged)?;
            check_size(&file, identity.size)?;
            if self
                .cache
                .in_memory(identity)
                .is_some_and(|it| it.bytes() != bytes)
            {
                let other = "the file that replaced it".into();
                return Err(Missing::Ambiguous {
                    one: path.into(),
                    other,
                });
            }
            file
        } else {
            let received =
                self.cache
                    .receive(&identity.build_id, Kind::Executable, path, &mut &*bytes);
            received.map_err(|error| damaged(error.into()))??
        };
        self.hold(identity, file);
        Ok(())
    }

    /// Keeps a file for this run alone.
    pub(crate) fn hold(&mut self, identity: &Identity, file: Elf) {
        self.cache.hold(identity, file);
    }
}
