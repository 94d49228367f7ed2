/* SPDX-License-Identifier: GPL-2.0 */
/* Where each architecture keeps the state of the code that is running. */
#ifndef RUST_PROFILER_CONTEXT_H
#define RUST_PROFILER_CONTEXT_H

#include <linux/mm.h>
#include <linux/ptrace.h>

#if defined(CONFIG_ARM64)
#include <asm/pointer_auth.h>

#define GENERAL_REGISTERS	31
#define link_register(regs)	((regs)->regs[30])
#define goroutine_register(regs) ((regs)->regs[28])
#define is_32_bit(regs)		(!!compat_user_mode(regs))
#define thread_pointer()	read_sysreg(tpidr_el0)
#define user_address_mask()	(system_supports_address_auth() ? ~ptrauth_user_pac_mask() : ~0UL)
#define kernel_address_bits()	(system_supports_address_auth() ? ptrauth_kernel_pac_mask() : 0)
#elif defined(CONFIG_X86_64)
#define GENERAL_REGISTERS	15
#define link_register(regs)	0
#define goroutine_register(regs) ((regs)->r14)
#define is_32_bit(regs)		(!user_64bit_mode(regs))
#define thread_pointer()	(current->thread.fsbase)
#define user_address_mask()	(~0UL)
#define kernel_address_bits()	0
#else
#error "rust_profiler supports arm64 and x86-64"
#endif

#ifndef CONFIG_PER_VMA_LOCK
#error "rust_profiler needs CONFIG_PER_VMA_LOCK, to read mappings from an interrupt"
#endif

static __always_inline u32 mm_sequence(struct mm_struct *mm)
{
	return READ_ONCE(mm->mm_lock_seq.sequence);
}

#endif
