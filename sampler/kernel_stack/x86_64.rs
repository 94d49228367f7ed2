// SPDX-License-Identifier: GPL-2.0

//! Walks the x86-64 kernel's stack by remembering what its unwinder has found before.
//!
//! The kernel keeps few frame pointers, and its unwinder searches a table for every frame. But at a
//! given address nearly every frame has a fixed size or ends at its frame pointer, so once that has
//! been seen a step is a few loads. What has not been seen, or is not so simple, goes to the unwinder,
//! for as many frames as the work limit allows.

use kernel::prelude::*;

use crate::capture::work::WorkMeter;
use crate::capture::{mix, place};
use crate::platform::{Array, array};
use crate::sys::kernel_stack::{KernelStack, KernelStep};
use crate::wire::stack::chain_flag;

const MAX_FRAMES: usize = 192;
/// The most frames that the unwinder is run for at once.
const MAX_UNWOUND_FRAMES: usize = 64;
/// The work of one step of the unwinder, and of learning its rule.
const STEP_COST: i32 = if cfg!(CONFIG_UNWINDER_ORC) { 750 } else { 300 };
/// Where the rules have lost the frame pointer within so many callers, the unwinder starts again
/// from the interrupted registers.
const MIN_RESUMED_FRAMES: usize = 12;
/// The kernel proper, whose code never gives way to other code as a module's can.
const KERNEL_IMAGE: core::ops::Range<u64> = match cfg!(CONFIG_RANDOMIZE_BASE) {
    true => 0xffff_ffff_8000_0000..0xffff_ffff_c000_0000,
    false => 0xffff_ffff_8000_0000..0xffff_ffff_a000_0000,
};

/// How many bytes below a frame's end its function may have pushed a register.
const SAVED_REGISTERS: [u8; 6] = [16, 24, 32, 40, 48, 56];

/// Several pushed registers held the same value, so it is not known which is the frame pointer.
/// Few callers need that, and then its value is unlike any other.
const UNKNOWN: u8 = u8::MAX;

/// Where saved registers have the frame pointer, and the PC, which three words later the stack
/// pointer follows. The shim asserts it.
const SAVED_FP: u64 = 32;
const SAVED_PC: u64 = 128;

/// The PC, stack pointer and frame pointer among the registers that are saved at `address`.
#[inline(always)]
fn saved_registers(stack: &KernelStack<'_>, address: u64) -> Option<[u64; 3]> {
    let [pc, _, _, sp] = stack.words(address.wrapping_add(SAVED_PC))?;
    let [fp] = stack.words(address.wrapping_add(SAVED_FP))?;
    Some([pc, sp, fp])
}

/// Where a frame ends, just above its return address.
#[derive(Clone, Copy, Default)]
enum End {
    /// It is the last.
    #[default]
    Nowhere,
    /// So many bytes above the stack pointer.
    AboveSp(u16),
    /// Two words above the frame pointer.
    AboveFp,
    /// So many bytes above where the stack pointer was, before it moved to the interrupt's stack.
    AboveOldSp(u16),
    /// It is the entry of an interrupt, and the stack pointer is at the registers that it saved.
    Interrupt,
}

/// How to get from the frame at a place in the code to its caller's.
#[derive(Clone, Copy, Default)]
struct Rule {
    place: u32,
    end: End,
    /// How many bytes below the end the caller's frame pointer is; zero if it is still in place,
    /// or [`UNKNOWN`].
    saved_fp: u8,
}

impl Rule {
    /// The rule that explains a step of the unwinder, if it is simple and the only one.
    fn explaining(
        stack: &KernelStack<'_>,
        frame: &KernelStep,
        caller: &KernelStep,
    ) -> Option<Self> {
        let below_end = |bytes: u8| stack.words(caller.sp.wrapping_sub(bytes.into()));
        if caller.interrupted != 0 {
            let saved = saved_registers(stack, frame.sp) == Some([caller.pc, caller.sp, caller.fp]);
            return (saved && frame.interrupted == 0).then_some(Self {
                end: End::Interrupt,
                ..Self::default()
            });
        }
        let is_switch = stack.is_switch(frame.sp);
        let [sp] = match is_switch {
            true => stack.words(frame.sp)?,
            false => [frame.sp],
        };
        let size = caller.sp.checked_sub(sp)?;
        if below_end(8) != Some([caller.pc]) {
            return None;
        }
        let end = match frame.fp.wrapping_add(16) == caller.sp {
            true if is_switch => return None,
            true => End::AboveFp,
            // A frame that realigns the stack keeps a copy of its return address, and varies in size.
            false if frame.beside_fp == caller.pc => return None,
            false if is_switch => End::AboveOldSp(size.try_into().ok()?),
            false => End::AboveSp(size.try_into().ok()?),
        };
        let pushes = SAVED_REGISTERS
            .into_iter()
            .filter(|&bytes| u64::from(bytes) <= size);
        let mut places = pushes.filter(|&bytes| below_end(bytes) == Some([caller.fp]));
        let saved_fp = match (places.next(), places.next(), end) {
            (Some(16), _, End::AboveFp) => 16,
            (_, _, End::AboveFp) => return None,
            (Some(bytes), None, _) => bytes,
            (None, _, _) if frame.fp == caller.fp => 0,
            _ => UNKNOWN,
        };
        Some(Self {
            place: 0,
            end,
            saved_fp,
        })
    }
}

struct Rules(Array<Rule, 8192>);

impl Rules {
    #[inline(always)]
    fn at(&mut self, address: u64) -> Option<Rule> {
        Some(*place(&mut self.0, mix(0, address)))
            .filter(|rule| address == (rule.place as i32) as u64)
    }

    /// Remembers the steps that the unwinder took, and the last frame if it `ended` by itself.
    fn learn(&mut self, stack: &KernelStack<'_>, steps: &[KernelStep], ended: bool) {
        for (frame, caller) in steps.iter().zip(steps.iter().skip(1)) {
            if let Some(rule) = Rule::explaining(stack, frame, caller) {
                self.remember(frame, rule);
            }
        }
        // Entry code is the last frame only where it came from user mode, and that shows anyway.
        if let Some(last) = steps
            .last()
            .filter(|last| ended && last.sp != stack.regs().user_regs)
        {
            if last.interrupted == 0 {
                self.remember(last, Rule::default());
            }
        }
    }

    fn remember(&mut self, frame: &KernelStep, rule: Rule) {
        let address = return_address(frame).wrapping_sub(1);
        let knows_less = rule.saved_fp == UNKNOWN && self.at(address).is_some();
        if KERNEL_IMAGE.contains(&address) && !knows_less {
            *place(&mut self.0, mix(0, address)) = Rule {
                place: address as u32,
                ..rule
            };
        }
    }
}

/// A frame's PC in the form of a return address, which is looked up one byte back.
fn return_address(frame: &KernelStep) -> u64 {
    frame.pc.wrapping_add(frame.interrupted)
}

/// The rules, and room for a walk.
pub(super) struct KernelWalker {
    rules: Rules,
    callers: Array<u64, MAX_FRAMES>,
    steps: Array<KernelStep, { MAX_UNWOUND_FRAMES + 1 }>,
}

impl KernelWalker {
    /// Context: may sleep.
    pub(super) fn new() -> Result<Self> {
        let rules = Rules(array(Rule::default())?);
        Ok(Self {
            rules,
            callers: array(0)?,
            steps: array(KernelStep::default())?,
        })
    }

    /// The chain of the kernel code that was stopped at `pc`, and its flags. Context: any.
    #[inline(always)]
    pub(super) fn walk(
        &mut self,
        stack: &KernelStack<'_>,
        pc: u64,
        work: &WorkMeter,
    ) -> (&[u64], u64) {
        let mut known = (0, KernelStep::default());
        let (count, flags) = match self.recall(stack, pc, work, &mut known) {
            Some(count) => (count, 0),
            None => self.unwind(stack, known, work),
        };
        (self.callers.get(..count).unwrap_or_default(), flags)
    }

    /// Walks the whole stack by the rules, and returns how many callers it has. If it meets a caller
    /// without a rule, it leaves in `known` how many it has found, and that last one.
    #[inline(always)]
    fn recall(
        &mut self,
        stack: &KernelStack<'_>,
        pc: u64,
        work: &WorkMeter,
        known: &mut (usize, KernelStep),
    ) -> Option<usize> {
        // There are far more places to be interrupted at than to return to, so this miss is common.
        let mut rule = (self.rules.at(pc)).or_else(|| self.learn_first_frame(stack, pc, work))?;
        let (mut sp, mut fp) = (stack.regs().sp, stack.regs().fp);
        for (count, caller) in self.callers.iter_mut().enumerate() {
            let mut find_rule = |address: u64, sp, fp| {
                let rule = self.rules.at(address);
                if rule.is_none() {
                    let frame = KernelStep {
                        pc: address,
                        sp,
                        fp,
                        ..KernelStep::default()
                    };
                    *known = (count.wrapping_add(1), frame);
                }
                rule
            };
            sp = match rule.end {
                End::Nowhere => return Some(count),
                End::AboveSp(size) => sp.wrapping_add(size.into()),
                End::AboveFp => Some(fp.wrapping_add(16)).filter(|&end| end > sp)?,
                End::AboveOldSp(size) => {
                    stack.words(sp).map(|[old]| old)?.wrapping_add(size.into())
                }
                End::Interrupt => {
                    let pc;
                    [pc, sp, fp] = saved_registers(stack, sp)?;
                    (*caller, rule) = (pc.wrapping_add(1), find_rule(pc, sp, fp)?);
                    continue;
                }
            };
            [*caller] = stack.words(sp.wrapping_sub(8))?;
            if sp == stack.regs().user_regs {
                return Some(count.wrapping_add(1));
            }
            [fp] = match rule.saved_fp {
                0 => [fp],
                UNKNOWN => [0],
                bytes => stack.words(sp.wrapping_sub(bytes.into()))?,
            };
            rule = find_rule(caller.wrapping_sub(1), sp, fp)?;
        }
        *known = (MAX_FRAMES, KernelStep::default());
        None
    }

    #[inline(never)]
    fn learn_first_frame(
        &mut self,
        stack: &KernelStack<'_>,
        pc: u64,
        work: &WorkMeter,
    ) -> Option<Rule> {
        work.try_charge(STEP_COST).then_some(())?;
        let steps = &mut [KernelStep::default(); 2];
        self.rules.learn(stack, stack.unwind(None, steps).0, false);
        self.rules.at(pc)
    }

    /// Runs the unwinder, from `frame` if that follows enough known callers. Returns how many callers
    /// there are then, and the chain's flags.
    #[inline(never)]
    fn unwind(
        &mut self,
        stack: &KernelStack<'_>,
        (known_count, frame): (usize, KernelStep),
        work: &WorkMeter,
    ) -> (usize, u64) {
        let affordable_count = work.count_affordable(STEP_COST).min(MAX_UNWOUND_FRAMES);
        if known_count == MAX_FRAMES {
            return (known_count, chain_flag::CUT);
        } else if affordable_count == 0 {
            return (known_count, chain_flag::CUT | chain_flag::PARTIAL);
        }
        let resumes = frame.fp != 0 || known_count >= MIN_RESUMED_FRAMES.min(affordable_count);
        let first = if resumes { known_count } else { 0 };
        let limit = affordable_count.min(MAX_FRAMES.wrapping_sub(first));
        let buffer = self.steps.get_mut(..=limit).unwrap_or_default();
        let (steps, ended) = stack.unwind(resumes.then_some(&frame), buffer);
        self.rules.learn(stack, steps, ended);
        let count = steps.len().saturating_sub(1);
        work.charge_each(count, STEP_COST);
        for (caller, step) in self
            .callers
            .iter_mut()
            .skip(first)
            .zip(steps.iter().skip(1))
        {
            *caller = return_address(step);
        }
        let flags = match ended {
            true => 0,
            false if count == affordable_count => chain_flag::CUT | chain_flag::PARTIAL,
            false => chain_flag::CUT,
        };
        (first.wrapping_add(count), flags)
    }
}
