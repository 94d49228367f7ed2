// SPDX-License-Identifier: MIT OR Apache-2.0

//! Unwinds the words of a stack (`stacks=full`).
//!
//! Only words that point to code or up the stack are known. A register that is restored from any
//! other becomes unknown, which ends the walk only if a later rule needs it.

use rprof_wire::stacks::Words;

use super::prologue::{Link, Prologue};
use super::rule::{Base, Recipe, Value};
use super::{Outcome, Rule};
use crate::places::{Place, Places, Scope};
use crate::profile::Cause;
use crate::table::Id;

/// Stands for a value that is not known.
const UNKNOWN: u64 = 0;

/// A frame's registers.
#[derive(Clone, Copy)]
struct Registers {
    pc: u64,
    /// Unknown on arm64 after a frame without a table, whose size is not known.
    sp: u64,
    fp: u64,
    spare: u64,
    /// The stack pointer is at least this. It only rises.
    floor: u64,
    /// The frame was interrupted, rather than making a call.
    interrupted: bool,
}

/// Adds the callers of `leaf` to `found`.
pub(super) fn walk(
    places: &mut Places<'_>,
    scope: Id<Scope>,
    leaf: Id<Place>,
    words: &Words<'_>,
    found: &mut Vec<Id<Place>>,
) -> Outcome {
    let mut place = leaf;
    let mut registers = Registers {
        pc: words.pc,
        sp: words.sp,
        fp: words.fp.unwrap_or(UNKNOWN),
        spare: words.lr.unwrap_or(UNKNOWN),
        floor: words.sp,
        interrupted: true,
    };
    // Each caller comes from a word or a register. A bad table can lead to the same one for ever.
    for _ in 0..2 * (words.most_values() + 3) {
        registers = match places.rule(place) {
            Rule::Table(recipe) => match registers.by_table(recipe, words) {
                Some(caller) => caller,
                None if registers.sp == UNKNOWN && recipe.signal => return Err(Cause::Signal),
                // More words would not help.
                None if registers.sp == UNKNOWN && recipe.needs_sp() => {
                    return Err(Cause::Unreadable);
                }
                None if words.is_partial => return Err(Cause::WorkLimit),
                None if words.cut => return Err(Cause::TooDeep),
                None => return Err(Cause::Unreadable),
            },
            &Rule::Untabled(prologue, cause) => {
                let link = registers.link(&prologue, words);
                let call = link.and_then(|link| places.call(scope, link));
                let verdict = call.map_or(Link::Stale, |call| prologue.judge(places, place, call));
                match registers.without_table(&prologue, verdict, words) {
                    Some(caller) => caller,
                    None if words.is_partial && prologue.framed => return Err(Cause::WorkLimit),
                    None => return Err(cause),
                }
            }
            Rule::Entry => return Ok(()),
            Rule::Stop(cause) => return Err(*cause),
        };
        // The byte before a return address is in the call, which may end its function.
        place = places.find(scope, registers.pc - u64::from(!registers.interrupted));
        if !places.is_described(place) {
            return Err(Cause::Undescribed);
        }
        found.push(place);
    }
    Err(Cause::Unreadable)
}

impl Registers {
    #[inline(always)]
    fn by_table(&self, recipe: &Recipe, words: &Words<'_>) -> Option<Self> {
        let cfa = match recipe.cfa.base {
            Base::Sp if self.sp == UNKNOWN && recipe.has_record() && self.fp != UNKNOWN => {
                self.fp.wrapping_add_signed(-i64::from(recipe.fp.offset))
            }
            _ => self.value(recipe.cfa, UNKNOWN, UNKNOWN, words),
        };
        let may_stay = self.interrupted && !recipe.signal;
        if cfa < self.floor || (cfa == self.floor && !may_stay) {
            return None;
        }
        let caller = Self {
            pc: self.value(
                recipe.pc,
                cfa,
                if recipe.arm64 { self.spare } else { UNKNOWN },
                words,
            ),
            sp: cfa,
            fp: self.value(recipe.fp, cfa, self.fp, words),
            spare: self.value(recipe.spare, cfa, self.spare, words),
            floor: cfa,
            interrupted: recipe.signal,
        };
        (caller.pc != UNKNOWN).then_some(caller)
    }

    /// Computes a register of the caller's, whose value in this frame is `current`.
    #[inline(always)]
    fn value(&self, value: Value, cfa: u64, current: u64, words: &Words<'_>) -> u64 {
        let base = [self.sp, self.fp, self.spare, cfa, UNKNOWN][value.base as usize];
        let address = base.wrapping_add_signed(value.offset.into());
        if base == UNKNOWN {
            UNKNOWN
        } else if !value.load {
            address
        } else if address < self.floor {
            // x86-64's tables go on naming a register's slot after an epilogue has popped it.
            current
        } else {
            let word = words.read(address);
            word.map_or(UNKNOWN, |word| word.wrapping_add_signed(value.then.into()))
        }
    }

    /// Where the call of this frame would have left its return address.
    fn link(&self, prologue: &Prologue, words: &Words<'_>) -> Option<u64> {
        let link = match prologue.arm64 {
            true => Some(self.spare).filter(|&link| link != UNKNOWN),
            false => words.read(self.sp),
        };
        link.filter(|_| self.interrupted)
    }

    fn without_table(&self, prologue: &Prologue, verdict: Link, words: &Words<'_>) -> Option<Self> {
        let has_record = prologue.framed && self.fp >= self.floor;
        let saved = words.read(self.fp.wrapping_add(8)).filter(|_| has_record);
        let link = self.link(prologue, words);
        let unknown_on_arm64 = |sp: u64| if prologue.arm64 { UNKNOWN } else { sp };
        let (pc, sp, fp, floor) = match verdict {
            Link::Fresh if prologue.arm64 => (link?, self.sp, self.fp, self.floor),
            Link::Fresh => (link?, self.sp + 8, self.fp, self.sp + 8),
            Link::Valid if link != saved => (link?, UNKNOWN, self.fp, self.floor),
            Link::Valid | Link::Stale => {
                let (pc, above) = (saved?, self.fp.checked_add(16)?);
                (
                    pc,
                    unknown_on_arm64(above),
                    words.read(self.fp).unwrap_or(UNKNOWN),
                    above,
                )
            }
            Link::Doubtful => return None,
        };
        Some(Self {
            pc,
            sp,
            fp,
            spare: UNKNOWN,
            floor,
            interrupted: false,
        })
    }
}
