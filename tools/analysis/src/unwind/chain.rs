// SPDX-License-Identifier: MIT OR Apache-2.0

//! Checks the frames that the board found by frame pointers (`stacks=fp`).
//!
//! The board cannot know whether a function keeps a frame pointer. Past one that does not, its
//! chain leaves callers out or is no chain at all, so the stack ends there.

use rprof_wire::stacks::Chain;

use super::prologue::Link;
use super::{Context, Outcome, Rule};
use crate::places::{Place, Places};
use crate::profile::Cause;
use crate::table::Id;

/// Adds the callers of `leaf` to `found`.
pub(super) fn walk(
    places: &mut Places<'_>,
    context: &Context,
    leaf: Id<Place>,
    chain: &Chain<'_>,
    found: &mut Vec<Id<Place>>,
) -> Outcome {
    if chain.is_partial && chain.callers.is_empty() && chain.link.is_none() {
        return Err(Cause::WorkLimit);
    }
    let mut place = leaf;
    if let Some(caller) = linked_caller(places, context, leaf, chain)? {
        found.push(caller);
        place = caller;
    }
    let mut callers = chain.callers.iter();
    loop {
        let doubt = match places.rule(place) {
            Rule::Table(recipe) if recipe.signal => return Err(Cause::Signal),
            Rule::Table(recipe) if recipe.has_record() => Cause::Unreadable,
            Rule::Table(_) => return Err(Cause::NoFramePointer),
            Rule::Untabled(prologue, cause) if prologue.framed => *cause,
            Rule::Untabled(_, cause) | Rule::Stop(cause) => return Err(*cause),
            Rule::Entry => return Ok(()),
        };
        place = match callers.next() {
            Some(&address) => places.call(context.user, address).ok_or(doubt)?,
            None if !chain.cut => return Ok(()),
            None if chain.is_partial => return Err(Cause::WorkLimit),
            // The interrupted instruction and the link may count toward the depth.
            None if chain.callers.len() + 2 >= context.depth => return Err(Cause::TooDeep),
            None => return Err(doubt),
        };
        found.push(place);
    }
}

/// The caller of `leaf`, if that has no frame record and so the chain starts one further out.
fn linked_caller(
    places: &mut Places<'_>,
    context: &Context,
    leaf: Id<Place>,
    chain: &Chain<'_>,
) -> Result<Option<Id<Place>>, Cause> {
    let first = chain.callers.first().copied();
    let call = chain.link.and_then(|link| places.call(context.user, link));
    let unsaved = chain.link != first;
    match *places.rule(leaf) {
        Rule::Table(recipe) if recipe.is_frameless() => {
            // arm64's link is left out when the chain starts with the same address.
            let link = chain.link.or(first.filter(|_| recipe.arm64));
            let call = link.and_then(|link| places.call(context.user, link));
            call.map(Some).ok_or(match chain.is_partial {
                true => Cause::WorkLimit,
                false => Cause::Unreadable,
            })
        }
        // The link register is saved a little before the frame pointer is set.
        Rule::Table(recipe) if recipe.arm64 && !recipe.signal => {
            Ok(call.filter(|&call| unsaved && places.apart(leaf, call)))
        }
        Rule::Untabled(prologue, cause) => {
            match call.map(|call| prologue.judge(places, leaf, call)) {
                Some(Link::Fresh) => Ok(call),
                Some(Link::Valid) if unsaved => Ok(call),
                Some(Link::Doubtful) => Err(cause),
                _ => Ok(None),
            }
        }
        _ => Ok(None),
    }
}
