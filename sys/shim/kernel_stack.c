// SPDX-License-Identifier: GPL-2.0
/* Finds the kernel's stacks from an interrupt. Nothing here sleeps, locks or decides. */
#include <linux/sched/task_stack.h>

#include "context.h"
#include "shim.h"

static_assert(IRQ_STACK_SIZE == THREAD_SIZE);

#ifdef CONFIG_ARM64
#define irq_stack()	(current_stack_pointer & ~(THREAD_SIZE - 1))

/* sampler/kernel_stack/arm64.rs reads exception frames. */
static_assert(offsetof(struct pt_regs, stackframe) - offsetof(struct pt_regs, pc) == 40);
static_assert(offsetof(struct pt_regs, pc) - offsetof(struct pt_regs, regs[29]) == 24);
static_assert(FRAME_META_TYPE_FINAL == 1 && FRAME_META_TYPE_PT_REGS == 2);
#else
#include <asm/unwind.h>

#define irq_stack()	this_cpu_read(irq_stack_start)

/* No exported symbol leads to it, so it is zero until the unwinder has been there. */
static DEFINE_PER_CPU(unsigned long, irq_stack_start);

/* sampler/kernel_stack/x86_64.rs reads saved registers. */
static_assert(offsetof(struct pt_regs, bp) == 32 && offsetof(struct pt_regs, ip) == 128);
static_assert(offsetof(struct pt_regs, sp) == 152);
#endif

void rp_kernel_regs(struct pt_regs *regs, struct rp_kernel_regs *out)
{
	out->sp = kernel_stack_pointer(regs);
	out->fp = frame_pointer(regs);
	out->lr = link_register(regs);
	out->task_stack = (unsigned long)task_stack_page(current);
	out->irq_stack = irq_stack();
	out->stack_size = THREAD_SIZE;
	out->user_regs = (unsigned long)task_pt_regs(current);
}

#ifdef CONFIG_X86_64
static bool holds_record(unsigned long stack, u64 fp)
{
	return stack && fp - stack <= THREAD_SIZE - 2 * sizeof(u64) && IS_ALIGNED(fp, sizeof(u64));
}

static void copy_step(u64 pc, u64 sp, u64 fp, bool interrupted, struct rp_kernel_step *out)
{
	bool is_on_stack = holds_record((unsigned long)task_stack_page(current), fp) ||
			   holds_record(irq_stack(), fp);

	out->pc = pc;
	out->sp = sp;
	out->fp = fp;
	out->beside_fp = is_on_stack ? READ_ONCE_NOCHECK(((unsigned long *)fp)[1]) : 0;
	out->interrupted = interrupted;
}

/*
 * Runs the kernel's unwinder, storing first the interrupted frame, or start if that is not NULL.
 * room must be at least two.
 */
size_t rp_kernel_steps(struct pt_regs *regs, const struct rp_kernel_step *start,
		       struct rp_kernel_step *out, size_t room, bool *ended)
{
	struct unwind_state state;
	struct pt_regs resumed;
	size_t count = 1;

	if (start) {
		resumed = (struct pt_regs){
			.ip = start->pc, .sp = start->sp, .bp = start->fp, .cs = __KERNEL_CS
		};
		regs = &resumed;
	}
	copy_step(regs->ip, regs->sp, regs->bp, true, out);
	*ended = false;
	unwind_start(&state, current, regs, NULL);
	/* After an error the unwinder only guesses. */
	while (!unwind_done(&state) && !unwind_error(&state) &&
	       !(state.regs && user_mode(state.regs))) {
		u64 pc = unwind_get_return_address(&state);

		if (!pc)
			return count;
		if (state.stack_info.type == STACK_TYPE_IRQ)
			this_cpu_write(irq_stack_start, (unsigned long)state.stack_info.begin);
#ifdef CONFIG_UNWINDER_ORC
		copy_step(pc, state.sp, state.bp, state.signal, &out[count++]);
#else
		copy_step(pc, 0, 0, false, &out[count++]);
#endif
		if (count == room)
			return count;
		unwind_next_frame(&state);
	}
	*ended = !unwind_error(&state);
	return count;
}
#endif
