// SPDX-License-Identifier: MIT OR Apache-2.0

//! Makes a new place: names it from what is known, and says so where nothing is.

use std::sync::Arc;

use rprof_symbols::{Detail, FileOffset, LinkAddress, Missing, Process};
use rprof_wire::description::file;

use super::{Binary, Key, Label, Place, Places};
use crate::catalog::Catalog;
use crate::instruction::{Addresses, File, Instruction};
use crate::profile::{ANONYMOUS_CODE, Cause, Frame, Function, Object};
use crate::table::Id;
use crate::text;
use crate::unwind::{Rule, Rules};

/// All that is known of a new place.
pub(super) struct Draft {
    pub(super) place: Place,
    pub(super) rule: Rule,
    pub(super) label: Label,
}

impl<'a> Places<'a> {
    pub(super) fn describe(&mut self, catalog: &Catalog, key: Key) -> Draft {
        match key {
            Key::Kernel {
                generation,
                address,
                ..
            } => self.in_kernel(catalog, generation, address),
            Key::File { binary, offset } => self.in_file(catalog, binary, offset),
            Key::Anonymous { process, address } => self.in_anonymous(catalog, &process, address),
            Key::Undescribed => self.undescribed("[unknown]", "[undescribed code]"),
        }
    }

    fn in_anonymous(&mut self, catalog: &Catalog, process: &Process, address: u64) -> Draft {
        let object = self.pathless("[anonymous]");
        let function = self.library.jit_function(process, address);
        let (name, cause) = match &function {
            Some(function) => (text(function.name.as_bytes()), Cause::NoTable),
            None => (ANONYMOUS_CODE.into(), Cause::JitMapMissing),
        };
        let mut draft = self.plain(object, name, Rule::unseen(machine(catalog), cause));
        let start = function.map(|function| function.start);
        draft.place.start = start;
        self.add_instruction(&mut draft, address, start, None);
        draft
    }

    fn in_file(&mut self, catalog: &Catalog, binary: usize, offset: u64) -> Draft {
        let Binary {
            object,
            ref mut contents,
        } = self.binaries[binary];
        let code = contents.as_mut().and_then(|(contents, rules)| {
            let address = contents.link_address(FileOffset(offset))?;
            Some((contents.clone(), address, rules.at(contents, address)))
        });
        let Some((contents, address, rule)) = code else {
            let rule = Rule::unseen(machine(catalog), Cause::FileMissing);
            let mut draft = self.plain(object, self.unnamed(object, offset), rule);
            self.add_instruction(&mut draft, offset, None, None);
            return draft;
        };

        // A signal handler returns to the very start of its trampoline, which no call precedes.
        let named = LinkAddress(address.0.wrapping_add(rule.is_signal_return().into()));
        let function = contents.function(named);
        let start = function.as_ref().map(|function| function.start.0);
        let name = match function.and_then(|function| function.name) {
            Some(name) => text(name.as_bytes()),
            None => self.unnamed(object, start.unwrap_or(address.0)),
        };
        let mut draft = self.plain(object, name, rule);
        self.add_debug_information(&mut draft, &contents, named);
        self.add_instruction(&mut draft, named.0, start, Some(&contents));
        draft.place.start = start;
        draft.place.code = Some((contents, address));
        draft
    }

    /// Gives a place its inlined frames and its lines, as far as they are wanted.
    pub(super) fn add_debug_information(
        &mut self,
        draft: &mut Draft,
        contents: &rprof_symbols::Object,
        address: LinkAddress,
    ) {
        let frames = match (self.options.lines, self.options.no_inlined) {
            (true, _) => contents.frames(address, Detail::Lines),
            (false, false) => contents.frames(address, Detail::Names),
            (false, true) => return,
        };
        let object = self.profile.functions[draft.place.function].object;
        for (depth, found) in frames.into_iter().rev().enumerate() {
            let function = match found.name {
                _ if depth == 0 => {
                    draft.label.clear();
                    draft.place.function
                }
                Some(name) if !self.options.no_inlined => {
                    let name = text(name.as_bytes());
                    self.profile.functions.intern(Function { name, object })
                }
                _ => continue,
            };
            let sources = &mut self.profile.sources;
            let source = found.file.map(|path| sources.intern(text(path.as_bytes())));
            draft.label.push(self.profile.frames.intern(Frame {
                function,
                inlined: depth > 0,
                line: source.zip(found.line),
                instruction: None,
            }));
        }
    }

    /// Gives a place's frames their address, if it is wanted.
    pub(super) fn add_instruction(
        &mut self,
        draft: &mut Draft,
        address: u64,
        start: Option<u64>,
        file: Option<&Arc<rprof_symbols::Object>>,
    ) {
        let profile = &mut self.profile;
        let wanted = match &self.options.addresses {
            Addresses::None => false,
            Addresses::Matching(part) => draft.label.iter().any(|&frame| {
                let name = &profile.functions[profile.frames[frame].function].name;
                name.to_lowercase().contains(&part.to_lowercase())
            }),
            Addresses::All => true,
        };
        if !wanted {
            return;
        }
        let instruction = Some(profile.instructions.intern(Instruction {
            address,
            start,
            file: file.cloned().map(File),
        }));
        for frame in &mut draft.label {
            *frame = profile.frames.intern(Frame {
                instruction,
                ..profile.frames[*frame]
            });
        }
    }

    /// The number of a mapped file, unless it was never described.
    pub(super) fn binary(&mut self, catalog: &'a Catalog, id: u64) -> Option<usize> {
        if let Some(&binary) = self.binary_of_file.get(&(catalog.session, id)) {
            return Some(binary);
        }
        let binary = if matches!(id, file::VDSO | file::VDSO_32) {
            let object = self.pathless("[vdso]");
            self.add_binary(object, self.library.vdso(catalog.session, id))
        } else {
            let identity = catalog.files.get(&id)?;
            self.binary_of_identity
                .get(identity)
                .copied()
                .unwrap_or_else(|| {
                    let object = self.profile.objects.intern(Object {
                        name: text(identity.name()),
                        path: text(identity.path()),
                        build_id: identity.build_id.clone(),
                    });
                    let binary = self.add_binary(object, self.library.object(identity));
                    self.binary_of_identity.insert(identity, binary);
                    binary
                })
        };
        self.binary_of_file.insert((catalog.session, id), binary);
        Some(binary)
    }

    fn add_binary(
        &mut self,
        object: Id<Object>,
        found: Result<Arc<rprof_symbols::Object>, Missing>,
    ) -> usize {
        if let Err(missing) = &found {
            let reason = text(missing.to_string().as_bytes());
            self.profile.unavailable.entry(object).or_insert(reason);
        }
        let rules = Rules::new(&self.profile.objects[object].name);
        let contents = found.ok().map(|contents| (contents, rules));
        self.binaries.push(Binary { object, contents });
        self.binaries.len() - 1
    }

    fn unnamed(&self, object: Id<Object>, offset: u64) -> String {
        format!("{}+{offset:#x}", self.profile.objects[object].name)
    }

    pub(super) fn undescribed(&mut self, object: &str, name: &str) -> Draft {
        let object = self.pathless(object);
        self.plain(object, name.into(), Rule::Stop(Cause::Undescribed))
    }

    pub(super) fn pathless(&mut self, name: &str) -> Id<Object> {
        self.profile.objects.intern(Object::without_path(name))
    }

    /// A place with one frame.
    pub(super) fn plain(&mut self, object: Id<Object>, name: String, rule: Rule) -> Draft {
        let function = self.profile.functions.intern(Function { name, object });
        let frame = Frame {
            function,
            inlined: false,
            line: None,
            instruction: None,
        };
        Draft {
            place: Place {
                function,
                start: None,
                code: None,
            },
            rule,
            label: vec![self.profile.frames.intern(frame)],
        }
    }
}

fn machine(catalog: &Catalog) -> Option<u16> {
    catalog.board.as_ref().map(|board| board.machine)
}
