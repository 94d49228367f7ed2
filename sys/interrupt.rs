// SPDX-License-Identifier: GPL-2.0

//! What a timer's callback or a counter's handler can learn of the code that it interrupted.

use core::mem::MaybeUninit;

use kernel::bindings::pt_regs;

use super::kernel_stack::KernelStack;
use super::shim;
pub(crate) use super::shim::{Identity, Process, UserRegs};
use super::user_memory::UserMemory;
use crate::wire::sample::Mode;

/// The interrupt that is being served. Its methods neither sleep nor lock.
///
/// # Invariants
///
/// It exists only within an interrupt or a page fault, on its CPU and with interrupts off, and
/// `regs` are the registers that were saved for it, or those at the top of the thread's stack.
#[repr(transparent)]
pub(crate) struct Interrupt(shim::Interrupted);

impl Interrupt {
    /// Looks at the interrupt, if the timer was run from one.
    ///
    /// # Safety
    ///
    /// Must be called from the callback of a hard timer, which `place` must not outlive.
    #[inline(always)]
    pub(super) unsafe fn observe(place: &mut MaybeUninit<Self>) -> Option<&Self> {
        // SAFETY: `Self` is a transparent `Interrupted`, which the shim fills if it returns true.
        // INVARIANT: By this function's contract; the raw pointer keeps `Self` on this CPU.
        unsafe { shim::rp_interrupted(place.as_mut_ptr().cast()).then(|| place.assume_init_ref()) }
    }

    /// Looks at the code that a counter's overflow stopped.
    ///
    /// # Safety
    ///
    /// Must be called from a counter's handler with its `regs`, which `place` must not outlive. In
    /// an NMI, the result may be used only through [`Stopped`].
    #[inline(always)]
    pub(super) unsafe fn at(regs: *mut pt_regs, place: &mut MaybeUninit<Self>) -> &Self {
        // SAFETY: `Self` is a transparent `Interrupted`, which the shim fills.
        // INVARIANT: By this function's contract.
        unsafe {
            shim::rp_stopped(regs, place.as_mut_ptr().cast());
            place.assume_init_ref()
        }
    }

    /// Looks at the thread as it will resume in user mode, from an interrupt that has no registers.
    ///
    /// # Safety
    ///
    /// Must be called from a hard interrupt, which `place` must not outlive.
    pub(super) unsafe fn resuming(place: &mut MaybeUninit<Self>) -> &Self {
        // SAFETY: Every thread has room for those registers, and cannot run meanwhile.
        unsafe { Self::at(shim::rp_resuming_regs(), place) }
    }

    /// The thread that was running.
    #[inline(always)]
    pub(crate) fn thread(&self) -> &Identity {
        &self.0.thread
    }

    /// The instruction that was next.
    #[inline(always)]
    pub(crate) fn pc(&self) -> u64 {
        self.0.pc
    }

    /// What the CPU was doing.
    #[inline(always)]
    pub(crate) fn mode(&self) -> Mode {
        Mode::from_bits(self.0.mode as u8)
    }

    /// Moves whenever the thread's mappings may have changed, and is odd while they are changing.
    #[inline(always)]
    pub(crate) fn mappings_version(&self) -> u32 {
        self.0.mm_sequence
    }

    /// The thread's process.
    pub(crate) fn process(&self) -> Process {
        // SAFETY: The shim fills it all. An interrupt is an RCU read-side section, as it requires.
        unsafe { shim::filled(|out| shim::rp_process(out)) }
    }

    /// The thread's user registers, if it has any that belong to its address space.
    #[inline(always)]
    pub(crate) fn user_regs<'a>(
        &self,
        place: &'a mut MaybeUninit<UserRegs>,
    ) -> Option<&'a UserRegs> {
        // SAFETY: `regs` is valid by the invariant, and the shim fills `place` if it returns true.
        unsafe {
            shim::rp_user_regs(self.0.regs, place.as_mut_ptr()).then(|| place.assume_init_ref())
        }
    }

    /// The thread's address space, if it runs user code.
    #[inline(always)]
    pub(crate) fn user_memory(&self) -> Option<UserMemory<'_>> {
        // SAFETY: The current thread has an address space, and cannot lose it while interrupted.
        (self.0.thread.mm != 0).then(|| unsafe { UserMemory::current() })
    }

    /// The stack of the kernel code that was interrupted.
    #[inline(always)]
    pub(crate) fn kernel_stack(&self) -> KernelStack<'_> {
        // SAFETY: By the invariant, for as long as `self` is borrowed.
        unsafe { KernelStack::new(self.0.regs) }
    }
}

/// As much of an [`Interrupt`] as an NMI may use.
pub(crate) struct Stopped<'a>(pub(super) &'a Interrupt);

impl Stopped<'_> {
    /// The thread that was running, its mode, and the instruction that was next.
    pub(crate) fn place(&self) -> (Identity, Mode, u64) {
        (*self.0.thread(), self.0.mode(), self.0.pc())
    }

    /// Differs if any of the general registers does, as a rule.
    pub(crate) fn digest(&self) -> u64 {
        // SAFETY: `regs` is valid by the invariant.
        unsafe { shim::rp_registers_digest(self.0.0.regs) }
    }

    /// The stack of the kernel code that was stopped.
    pub(crate) fn kernel_stack(&self) -> KernelStack<'_> {
        self.0.kernel_stack()
    }
}
