// SPDX-License-Identifier: MIT OR Apache-2.0

//! Pairs the functions of two profiles, which are mostly of different builds.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use rprof_analysis::Profile;
use rprof_analysis::profile::{Function, Object};
use rprof_analysis::table::{Id, Table};

/// What compilers add, with a dot and perhaps a number, to the name of a function that they copy or split.
const CLONES: [&str; 6] = ["constprop", "isra", "part", "lto_priv", "llvm", "cold"];
/// All code without a symbol in a file that was rebuilt, where offsets no longer mean the same.
const UNNAMED: &str = "[unnamed code]";

/// A number for each function, which is the same for those that are compared.
pub(super) struct Matching<'a> {
    keys: [Vec<usize>; 2],
    names: Vec<(&'a str, &'a str)>,
}

impl<'a> Matching<'a> {
    pub(super) fn of(profiles: [&'a Profile; 2]) -> Self {
        let [before, after] = profiles.map(builds);
        let named = profiles.map(|profile| -> Vec<_> {
            let functions = profile.functions.iter().map(|(_, function)| {
                let object = &profile.objects[function.object];
                let is_same_build = before.get(stem(object)) == after.get(stem(object));
                (name(function, object, is_same_build), object)
            });
            functions.collect()
        });

        // A file may have been renamed, so it matters only where a name alone is ambiguous.
        let mut ambiguous = HashSet::default();
        for functions in &named {
            let mut homes = HashMap::default();
            for &(name, object) in functions {
                if *homes.entry(name).or_insert(stem(object)) != stem(object) {
                    ambiguous.insert(name);
                }
            }
        }
        let (mut table, mut names) = (Table::default(), Vec::new());
        let keys = named.map(|functions| {
            let keys = functions.into_iter().map(|(name, object)| {
                let file = ambiguous.contains(name).then(|| stem(object));
                let key = table.intern((name, file)).index();
                names.resize(names.len().max(key + 1), Default::default());
                names[key] = (name, object.name.as_str());
                key
            });
            keys.collect()
        });
        Self { keys, names }
    }

    /// How many numbers there are.
    pub(super) fn len(&self) -> usize {
        self.names.len()
    }

    pub(super) fn key(&self, side: usize, function: Id<Function>) -> usize {
        self.keys[side][function.index()]
    }

    /// The function and the file that a number stands for.
    pub(super) fn names(&self, key: usize) -> (&'a str, &'a str) {
        self.names[key]
    }
}

fn name<'a>(function: &'a Function, object: &Object, is_same_build: bool) -> &'a str {
    match function.is_an_offset(object) {
        true if is_same_build => &function.name,
        true => UNNAMED,
        false => original(&function.name),
    }
}

/// The function that `name` is a copy or a part of. Go's and Java's names have dots of their own.
fn original(name: &str) -> &str {
    let name = name.split_once(" [clone ").map_or(name, |it| it.0);
    let (mut rest, mut found) = (name, name);
    while let Some((start, last)) = rest.rsplit_once('.').filter(|it| !it.0.is_empty()) {
        let is_numbered = rest.len() < found.len();
        if CLONES.contains(&last) && (is_numbered || last == "cold") {
            found = start;
        } else if !last.bytes().all(|byte| byte.is_ascii_digit()) {
            break;
        }
        rest = start;
    }
    found
}

/// A file's name without a library's version.
fn stem(object: &Object) -> &str {
    let version = object.name.find(".so.");
    version.map_or(&object.name, |at| &object.name[..at + ".so".len()])
}

/// The builds of each file.
fn builds(profile: &Profile) -> HashMap<&str, BTreeSet<(&str, &[u8])>> {
    let mut builds = HashMap::<_, BTreeSet<_>>::default();
    for (_, object) in profile.objects.iter() {
        let build = (object.name.as_str(), &object.build_id[..]);
        builds.entry(stem(object)).or_default().insert(build);
    }
    builds
}

#[test]
fn only_a_compilers_marks_are_cut_from_a_name() {
    for name in [
        "f",
        "f.cold",
        "f.part.0.cold.1",
        "f.isra.0.llvm.77",
        "f [clone .cold]",
    ] {
        assert_eq!(original(name), "f");
    }
    for name in [
        "main.coldStart",
        "main.part",
        "org.llvm.run",
        "f.1",
        ".cold",
    ] {
        assert_eq!(original(name), name);
    }
}
