// SPDX-License-Identifier: GPL-2.0

//! Bounded access to the stack of the kernel code that a timer interrupted.

use core::marker::PhantomData;

use kernel::bindings::pt_regs;

#[cfg(CONFIG_X86_64)]
pub(crate) use super::shim::KernelStep;
use super::shim::{self, KernelRegs};

/// Context of its methods: the interrupt.
///
/// # Invariants
///
/// For `'a`, this CPU serves the interrupt that saved `saved`, and `regs` describes it.
pub(crate) struct KernelStack<'a> {
    #[cfg_attr(CONFIG_ARM64, expect(dead_code))]
    saved: *mut pt_regs,
    regs: KernelRegs,
    interrupt: PhantomData<&'a ()>,
}

impl KernelStack<'_> {
    /// # Safety
    ///
    /// For the result's lifetime, this CPU must be serving the interrupt that saved `saved`.
    #[inline(always)]
    pub(super) unsafe fn new(saved: *mut pt_regs) -> Self {
        // SAFETY: `saved` is valid by this function's contract, and the shim fills it all.
        let regs = unsafe { shim::filled(|out| shim::rp_kernel_regs(saved, out)) };
        // INVARIANT: By this function's contract.
        Self {
            saved,
            regs,
            interrupt: PhantomData,
        }
    }

    /// The interrupted code's registers.
    #[inline(always)]
    pub(crate) fn regs(&self) -> &KernelRegs {
        &self.regs
    }

    /// The `N` words at `address`, if they lie on the thread's stack or the interrupt's.
    #[inline(always)]
    pub(crate) fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let KernelRegs {
            task_stack,
            irq_stack,
            stack_size,
            ..
        } = self.regs;
        let last = stack_size.wrapping_sub(size_of::<[u64; N]>() as u64) / 8;
        // The rotation makes a misaligned offset huge.
        let holds = |stack: u64| address.wrapping_sub(stack).rotate_right(3) <= last;
        if !(holds(task_stack) || (irq_stack != 0 && holds(irq_stack))) {
            return None;
        }
        // SAFETY: The words are aligned, and within a stack of the code that is interrupted, which
        // by the invariant does not run meanwhile.
        Some(unsafe { (address as *const [u64; N]).read() })
    }

    /// Whether `address` is the top word of the interrupt's stack, which says where the stack
    /// pointer was before the switch to it.
    #[cfg(CONFIG_X86_64)]
    pub(crate) fn is_switch(&self, address: u64) -> bool {
        let end = self.regs.irq_stack.wrapping_add(self.regs.stack_size);
        address == end.wrapping_sub(8)
    }

    /// Runs the kernel's unwinder for as many frames as fit, the interrupted one first, or else
    /// `start`, whose `pc` lies within an instruction. Returns them, and whether they are all there are.
    #[cfg(CONFIG_X86_64)]
    pub(crate) fn unwind<'b>(
        &self,
        start: Option<&KernelStep>,
        into: &'b mut [KernelStep],
    ) -> (&'b [KernelStep], bool) {
        if into.len() < 2 {
            return (&[], false);
        }
        let (mut ended, buffer) = (false, into.as_mut_ptr());
        // SAFETY: `saved` is valid by the invariant. `into` has the room claimed, at least two. The
        // unwinder checks every address that it derives from `start`.
        let count =
            unsafe { shim::rp_kernel_steps(self.saved, start, buffer, into.len(), &mut ended) };
        (into.get(..count).unwrap_or_default(), ended)
    }
}
