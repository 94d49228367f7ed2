// SPDX-License-Identifier: MIT OR Apache-2.0

//! Finds the root cause of a truncated stack, and the file that is responsible for it.
//!
//! A frame without an unwind table is crossed by its frame pointer, which may leave the registers
//! wrong or unknown. The walk then fails some frames later, in code that is not at fault.

use super::{Context, Rule};
use crate::places::{Place, Places};
use crate::profile::{Cause, Object};
use crate::table::Id;

/// Returns the root cause of a walk that failed with `cause` after `frames`, innermost first.
#[cold]
pub(super) fn diagnose(
    places: &Places<'_>,
    context: &Context,
    frames: &[Id<Place>],
    cause: Cause,
) -> (Cause, Option<Id<Object>>) {
    let get_object = |place: Id<Place>| places.profile.functions[places[place].function].object;
    if cause == Cause::Unreadable {
        let mut outermost_first = frames.iter().rev();
        let untabled = outermost_first.find_map(|&place| match places.rule(place) {
            Rule::Untabled(_, cause) => Some((*cause, Some(get_object(place)))),
            _ => None,
        });
        if let Some(diagnosis) = untabled {
            return diagnosis;
        }
        if places.may_exceed_mapping_limit(context.user) {
            return (Cause::MappingLimit, None);
        }
    }
    let is_caused_by_file = matches!(
        cause,
        Cause::FileMissing
            | Cause::BinaryMissing
            | Cause::JitMapMissing
            | Cause::NoTable
            | Cause::NoFramePointer
            | Cause::Unreadable
    );
    let outermost = frames.last().filter(|_| is_caused_by_file);
    (cause, outermost.copied().map(get_object))
}
