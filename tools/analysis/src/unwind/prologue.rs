// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads from the machine code what a missing unwind table would have said.
//!
//! Following the frame pointer out of a function that keeps none skips callers without a sign,
//! and taking a stale return address invents one. The instructions tell both cases apart.

use rprof_symbols::{LinkAddress, Object};

use super::instructions::{self, Call};
use crate::places::{Place, Places};
use crate::table::Id;

/// How far back to look for the start of a function that has no symbol. Nearer is tried first.
const REACHES: [u64; 4] = [64, 256, 1024, 4096];
/// The most bytes read of a function that has a symbol.
const LONGEST: u64 = 64 * 1024;

/// What the code before an address has done to the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Prologue {
    pub(super) arm64: bool,
    /// It has set the frame pointer. Code that cannot be seen gets the benefit of the doubt.
    pub(super) framed: bool,
    seen: bool,
    /// The next instruction is one at which x86-64's stack is as the call left it.
    untouched: bool,
    /// For how many bytes back nothing sets the frame pointer.
    frameless: u32,
    /// For how many bytes back nothing makes room on the stack either.
    bare: u32,
}

/// What the link register, or x86-64's top word, is to a function without a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// Its return address, and the function has not touched the stack.
    Fresh,
    /// Its return address, which it may also have saved.
    Valid,
    /// Left over from a call that has returned.
    Stale,
    /// There is no telling, and so none whether the frame pointer is the function's own.
    Doubtful,
}

impl Prologue {
    pub(super) fn unseen(arm64: bool) -> Self {
        Self {
            arm64,
            framed: true,
            seen: false,
            untouched: false,
            frameless: 0,
            bare: 0,
        }
    }

    pub(super) fn read(object: &Object, address: LinkAddress, arm64: bool) -> Self {
        let end = if arm64 { address.0 & !3 } else { address.0 };
        let before =
            |length: u64| object.code(LinkAddress(end.checked_sub(length)?), length as usize);
        let untouched = !arm64 && instructions::is_x86_call_boundary(object, address);
        let scan = |code: &[u8]| {
            let (set_up, room) = instructions::last_stack_changes(code, arm64);
            let since = |end: Option<usize>| (code.len() - end.unwrap_or(0)) as u32;
            Self {
                arm64,
                framed: set_up.is_some(),
                seen: true,
                untouched,
                frameless: since(set_up),
                bare: since(set_up.max(room)),
            }
        };
        let mut found = Self {
            framed: false,
            untouched,
            ..Self::unseen(arm64)
        };
        if let Some(function) = object.function(address) {
            let length = end.saturating_sub(function.start.0).min(LONGEST);
            return before(length).map_or(found, scan);
        }
        for code in REACHES.into_iter().map_while(before) {
            found = scan(code);
            if found.framed {
                // What has a symbol or a table is another function.
                let set_up = end - u64::from(found.frameless) - 1;
                found.framed = object.function(LinkAddress(set_up)).is_none();
                break;
            }
        }
        found
    }

    /// Judges `call`, the place before the link of the interrupted function at `leaf`.
    pub(super) fn judge(&self, places: &Places<'_>, leaf: Id<Place>, call: Id<Place>) -> Link {
        let apart = places.apart(leaf, call);
        let pc = places[leaf]
            .code
            .as_ref()
            .map_or(0, |(_, address)| address.0);
        let within = |bytes: u32, address: Option<u64>| {
            let distance = address.and_then(|address| pc.checked_sub(address));
            self.seen && distance.is_some_and(|distance| distance <= bytes.into())
        };
        let start = places[leaf].start;
        let code = places[call].code.as_ref();
        let instruction =
            code.map(|(object, address)| Call::before(object, address.0 + 1, self.arm64));
        let target = match instruction {
            Some(Call::To(target)) if places.share_object(leaf, call) => Some(target),
            Some(Call::None) => return Link::Stale,
            _ => None,
        };
        if self.untouched || within(self.bare, target) || (apart && within(self.bare, start)) {
            Link::Fresh
        } else if self.arm64 && (apart || within(self.frameless, target)) {
            Link::Valid
        } else if !self.arm64 && apart && (!self.seen || (target.is_some() && target == start)) {
            Link::Doubtful
        } else {
            Link::Stale
        }
    }
}
