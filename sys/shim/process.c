// SPDX-License-Identifier: GPL-2.0
/*
 * Gives names to the macros and inline functions that the module needs outside its timer.
 */
#include <linux/crc32.h>
#include <linux/file.h>
#include <linux/highmem.h>
#include <linux/kthread.h>
#include <linux/pagemap.h>
#include <linux/profile.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>
#include <linux/utsname.h>

#include <trace/events/sched.h>

#include "shim.h"

bool rp_proc_profile_is_taken(void)
{
	return prof_on;
}

/* Serves a proc file from file operations. The caller frees *ops once the file is removed. */
struct proc_dir_entry *rp_proc_create(const char *name, umode_t mode, struct proc_dir_entry *parent,
				      const struct file_operations *fops, void *data,
				      struct proc_ops **ops)
{
	const struct proc_ops copy = {
		.proc_open	= fops->open,
		.proc_release	= fops->release,
		.proc_read	= fops->read,
		.proc_write	= fops->write,
		.proc_lseek	= fops->llseek,
		.proc_poll	= fops->poll,
		.proc_ioctl	= fops->unlocked_ioctl,
#ifdef CONFIG_COMPAT
		.proc_compat_ioctl = fops->compat_ioctl,
#endif
	};

	*ops = kmemdup(&copy, sizeof(copy), GFP_KERNEL);
	return *ops ? proc_create_data(name, mode, parent, *ops, data) : NULL;
}

void *rp_proc_data(struct inode *inode)
{
	return pde_data(inode);
}

void rp_queue_init(wait_queue_head_t *queue)
{
	init_waitqueue_head(queue);
}

int rp_queue_wait(wait_queue_head_t *queue, const u32 *counter, u32 seen)
{
	return wait_event_interruptible(*queue, READ_ONCE(*counter) != seen);
}

void rp_queue_wake(wait_queue_head_t *queue)
{
	wake_up_interruptible_all(queue);
}

/* As wake_up_pollfree(), which mainline does not export. */
void rp_queue_detach_pollers(wait_queue_head_t *queue)
{
	__wake_up(queue, TASK_NORMAL, 0, poll_to_key(EPOLLHUP | POLLFREE));
}

void rp_irq_work_init(struct irq_work *work, void (*run)(struct irq_work *))
{
	*work = IS_ENABLED(CONFIG_PREEMPT_RT) ? IRQ_WORK_INIT_HARD(run) : IRQ_WORK_INIT(run);
}

void rp_irq_work_sync(struct irq_work *work)
{
	irq_work_sync(work);
	/*
	 * On PREEMPT_RT irq_work_single() reads a hard item after it has cleared IRQ_WORK_BUSY.
	 * Interrupts are off until it returns, so an IPI waits for it. An RCU grace period would
	 * too, but needs the rcuc thread of every CPU.
	 */
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		kick_all_cpus_sync();
}

bool rp_has_panicked(void)
{
	return panic_in_progress();
}

/* If this is false, crc32c() is the generic table look-up. */
bool rp_has_crc32c_instruction(void)
{
	return crc32_optimizations() & CRC32C_OPTIMIZATION;
}

void rp_work_init(struct work_struct *work, work_func_t run)
{
	INIT_WORK(work, run);
}

void rp_work_queue(struct work_struct *work)
{
	queue_work(system_dfl_wq, work);
}

bool rp_cpu_present(unsigned int cpu)
{
	return cpu_present(cpu);
}

bool rp_cpu_active(unsigned int cpu)
{
	return cpu_active(cpu);
}

void rp_migrate_disable(void)
{
	migrate_disable();
}

void rp_migrate_enable(void)
{
	migrate_enable();
}

const char *rp_file_path(struct file *file, char *buffer, int size)
{
	/* A thread that is exiting has no root to start from. */
	return current->fs ? d_path(file_user_path(file), buffer, size) : ERR_PTR(-ENOENT);
}

/* Copies from the page cache, starting no I/O. Returns whether all of it was there. */
bool rp_file_read_cached(struct file *file, u64 offset, void *to, size_t size)
{
	struct folio *folio = filemap_get_folio(file->f_mapping, offset >> PAGE_SHIFT);
	bool cached;

	if (IS_ERR(folio))
		return false;
	offset -= folio_pos(folio);
	cached = folio_test_uptodate(folio) && offset + size <= folio_size(folio);
	if (cached)
		memcpy_from_folio(to, folio, offset, size);
	folio_put(folio);
	return cached;
}

/* As kernel_read(), but fails where that would warn. */
ssize_t rp_file_read(struct file *file, void *to, size_t size, loff_t *position)
{
	if (!file->f_op->read_iter || file->f_op->read)
		return -EINVAL;
	return kernel_read(file, to, size, position);
}

/*
 * As fput(), but the calling task never closes a remote file, which waits for its server. With
 * bottom halves disabled, the last fput() leaves that to a worker.
 */
void rp_file_put(struct file *file)
{
	/* Only network and FUSE file systems need a way to abort their requests. */
	bool defer = file_inode(file)->i_sb->s_op->umount_begin && in_task() && !irqs_disabled();

	if (defer)
		local_bh_disable();
	fput(file);
	if (defer)
		local_bh_enable();
}

int rp_thread_run(int (*run)(void *data), void *data, const char *name)
{
	return PTR_ERR_OR_ZERO(kthread_run(run, data, "%s", name));
}

/* The process, in the initial namespace, of the thread that the caller knows as pid; or zero. */
u32 rp_find_process(u32 pid)
{
	struct task_struct *task;

	guard(rcu)();
	task = pid_task(find_vpid(pid), PIDTYPE_PID);
	return task ? task->tgid : 0;
}

u32 rp_pid_limit(void)
{
	return PID_MAX_LIMIT;
}

/* Visits processes from the oldest on, in an RCU read-side section. */
void rp_for_each_process(void (*visit)(void *data, u32 parent, u32 child), void *data)
{
	struct task_struct *task;

	guard(rcu)();
	for_each_process(task)
		if (pid_alive(task))
			visit(data, rcu_dereference(task->real_parent)->tgid, task->tgid);
}

/* Raw, since a real-time task could keep a preempted holder from ever releasing it. */
static DEFINE_RAW_SPINLOCK(fork_observers_lock);

void rp_fork_observers_lock(void)
{
	raw_spin_lock(&fork_observers_lock);
}

void rp_fork_observers_unlock(void)
{
	raw_spin_unlock(&fork_observers_lock);
}

void rp_probes_synchronize(void)
{
#ifdef CONFIG_TRACEPOINTS
	/* A tracepoint found by name has no type, so check the one that sys/forks.rs assumes. */
	void (*probe)(void *, struct task_struct *, struct task_struct *) = NULL;

	check_trace_callback_type_sched_process_fork(probe);
#endif
	tracepoint_synchronize_unregister();
}

const char *rp_release(void)
{
	return init_utsname()->release;
}

const char *rp_host_name(void)
{
	return init_utsname()->nodename;
}
