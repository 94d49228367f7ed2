// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns what the board took of a stack into the places of its frames.
//!
//! A walk goes on only while it has evidence for the next caller. Where that runs out, the stack
//! is truncated, with the cause.

mod chain;
mod diagnosis;
mod expression;
mod instructions;
mod prologue;
mod rule;
mod table;
mod words;

use rprof_wire::sample::{Head, Mode};
use rprof_wire::stacks::{Chain, Stack, User};

pub(crate) use self::rule::{Rule, Rules};
use crate::places::{Place, Places, Scope};
use crate::profile::{Cause, Ending, Object};
use crate::table::Id;

/// What unwinding must know of the thread that was interrupted.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub(crate) kernel: Id<Scope>,
    pub(crate) user: Id<Scope>,
    pub(crate) is_described: bool,
    pub(crate) is_32_bit: bool,
    /// The most frames in a chain.
    pub(crate) depth: usize,
}

impl Context {
    /// The scope of the interrupted instruction.
    pub(crate) fn scope(&self, mode: Mode) -> Id<Scope> {
        match mode {
            Mode::User => self.user,
            _ => self.kernel,
        }
    }
}

/// The end of a walk: at the thread's entry, or before it.
type Outcome = Result<(), Cause>;

/// Unwinds one sample after another.
#[derive(Default)]
pub(crate) struct Unwinder {
    found: Vec<Id<Place>>,
}

impl Unwinder {
    /// The last sample's frames, innermost first. There is at least one.
    pub(crate) fn places(&self) -> &[Id<Place>] {
        &self.found
    }

    /// Unwinds a sample. Returns how its stack ends, and the file that caused any truncation.
    pub(crate) fn unwind(
        &mut self,
        places: &mut Places<'_>,
        context: &Context,
        head: &Head,
        stack: &Stack<'_>,
    ) -> (Ending, Option<Id<Object>>) {
        self.found.clear();
        self.found
            .push(places.find(context.scope(head.mode), head.pc));
        let outcome = match stack {
            Stack::NotRequested => return (Ending::NotRequested, None),
            Stack::Dropped => Err(Cause::Dropped),
            Stack::Lost => Err(Cause::Lost),
            Stack::Taken { kernel, user } => self.walk(places, context, head.mode, kernel, user),
        };
        let Err(cause) = outcome else {
            return (Ending::Complete, None);
        };
        let (cause, object) = diagnosis::diagnose(places, context, &self.found, cause);
        (Ending::Truncated(cause), object)
    }

    fn walk(
        &mut self,
        places: &mut Places<'_>,
        context: &Context,
        mode: Mode,
        kernel: &Option<Chain<'_>>,
        user: &Option<User<'_>>,
    ) -> Outcome {
        if let Some(chain) = kernel {
            self.kernel_callers(places, context.kernel, chain);
            if mode == Mode::Softirq && self.end_at_softirq(places) {
                return Ok(());
            }
            if chain.is_partial {
                return Err(Cause::WorkLimit);
            }
            if chain.cut {
                return Err(Cause::Kernel);
            }
            if mode != Mode::Kernel {
                return Ok(());
            }
        }
        let pc = match user {
            _ if context.is_32_bit => return Err(Cause::Bits32),
            // Without a description, there is no telling a kernel thread from a program's.
            None if !context.is_described => return Err(Cause::Undescribed),
            None if kernel.is_some() => return Ok(()),
            None => return Err(Cause::Dropped),
            Some(User::Chain(chain)) if chain.is_partial && chain.pc == 0 => {
                return Err(Cause::WorkLimit);
            }
            Some(User::Chain(chain)) => chain.pc,
            Some(User::Words(words)) => words.pc,
        };
        let leaf = places.find(context.user, pc);
        if kernel.is_some() {
            if !places.is_described(leaf) {
                return Err(Cause::Undescribed);
            }
            self.found.push(leaf);
        }
        let outcome = match user {
            Some(User::Chain(chain)) => chain::walk(places, context, leaf, chain, &mut self.found),
            Some(User::Words(words)) => {
                words::walk(places, context.user, leaf, words, &mut self.found)
            }
            None => Ok(()),
        };
        match outcome {
            Err(
                Cause::NoFramePointer
                | Cause::NoTable
                | Cause::FileMissing
                | Cause::BinaryMissing
                | Cause::JitMapMissing,
            ) if self.ends_in_start_up_code(places) => Ok(()),
            _ => outcome,
        }
    }

    fn kernel_callers(&mut self, places: &mut Places<'_>, scope: Id<Scope>, chain: &Chain<'_>) {
        // A function that has called another holds a stale link, which points into itself. One
        // that has saved the register may keep anything there: often a function's address, or
        // the page of an `adrp`.
        if let Some(link) = chain.link.filter(|link| link % 4096 != 0) {
            let (leaf, target) = (self.found[0], places.find(scope, link));
            if places[target].start.is_some_and(|start| start != link) && places.apart(leaf, target)
            {
                self.found.push(target);
            }
        }
        let callers = chain.callers.iter();
        self.found
            .extend(callers.map(|caller| places.find(scope, caller.wrapping_sub(1))));
    }

    /// Drops the frames of whatever a softirq interrupted, which did not ask for its work.
    fn end_at_softirq(&mut self, places: &Places<'_>) -> bool {
        let is_entry = |&place: &Id<Place>| places.name(place).starts_with("handle_softirqs");
        let entry = self.found.iter().position(is_entry);
        entry.map(|entry| self.found.truncate(entry + 1)).is_some()
    }

    /// Whether all that lies beyond the frames found is the C library's way of starting a thread.
    fn ends_in_start_up_code(&self, places: &Places<'_>) -> bool {
        match self.found[..] {
            [.., callee, _] if places.name(callee) == "main" => true,
            [.., outermost] => places.rule(outermost).starts_threads(),
            [] => false,
        }
    }
}
