// SPDX-License-Identifier: GPL-2.0
/* Copies out what an interrupt has stopped. Nothing here sleeps, locks or decides. */
#include <linux/pid.h>
#include <linux/sched/task_stack.h>

#include <asm/irq_regs.h>

#include "context.h"
#include "shim.h"

static_assert(TASK_COMM_LEN == sizeof_field(struct rp_identity, name));

static __always_inline void copy_stopped(struct pt_regs *regs, struct rp_interrupted *out)
{
	struct task_struct *task = current;
	struct mm_struct *mm = is_user_task(task) ? task->mm : NULL;

	out->thread.start_time = task->start_time;
	out->thread.exec_id = task->self_exec_id;
	out->thread.mm = (unsigned long)mm;
	__builtin_memcpy(out->thread.name, task->comm, TASK_COMM_LEN);
	out->thread.tid = task->pid;
	out->thread.pid = task->tgid;
	out->regs = regs;
	out->pc = instruction_pointer(regs);
	out->mm_sequence = mm ? mm_sequence(mm) : 0;
	out->mode = user_mode(regs) ? RP_USER :
		    in_serving_softirq() ? RP_SOFTIRQ :
		    is_idle_task(task) ? RP_IDLE : RP_KERNEL;
}

void rp_stopped(struct pt_regs *regs, struct rp_interrupted *out)
{
	copy_stopped(regs, out);
	/* An NMI counts as a hard interrupt itself. If it stopped another, the CPU was not idle. */
	if (in_nmi() && hardirq_count() > HARDIRQ_OFFSET && out->mode == RP_IDLE)
		out->mode = RP_KERNEL;
}

u64 rp_registers_digest(struct pt_regs *regs)
{
	u64 digest = 0;

	for (int index = 0; index < GENERAL_REGISTERS; index++)
		digest = rol64(digest, 7) + ((unsigned long *)regs)[index];
	return digest;
}

struct pt_regs *rp_resuming_regs(void)
{
	return task_pt_regs(current);
}

bool rp_interrupted(struct rp_interrupted *out)
{
	struct pt_regs *regs = get_irq_regs();

	if (unlikely(!regs))
		return false;
	copy_stopped(regs, out);
	return true;
}

void rp_pointer_masks(struct rp_pointer_masks *out)
{
	out->user = user_address_mask();
	out->kernel = kernel_address_bits();
}

void rp_process(struct rp_process *out)
{
	/* A thread that has been reaped may have outlived its leader. */
	struct task_struct *leader = pid_alive(current) ? current->group_leader : current;

	out->start_time = leader->start_time;
	__builtin_memcpy(out->name, leader->comm, TASK_COMM_LEN);
	out->inner_pid = pid_alive(current) ? task_tgid_vnr(current) : 0;
	out->is_32_bit = is_user_task(current) && is_32_bit(task_pt_regs(current));
}

bool rp_user_regs(struct pt_regs *regs, struct rp_user_regs *out)
{
	/* During exec, the saved registers are those of the program that is going. */
	if (current->in_execve)
		return false;
	if (!user_mode(regs)) {
		if (!is_user_task(current))
			return false;
		regs = task_pt_regs(current);
	}
	out->pc = instruction_pointer(regs);
	out->sp = regs->sp;
	out->fp = frame_pointer(regs);
	out->lr = link_register(regs);
	out->goroutine = goroutine_register(regs);
	out->is_32_bit = is_32_bit(regs);
	return true;
}
