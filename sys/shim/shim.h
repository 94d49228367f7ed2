/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What Rust cannot reach by itself: macros, inline functions and headers without bindings.
 *
 * ../shim.rs declares the same. Both sides assert the size of each structure.
 */
#ifndef RUST_PROFILER_SHIM_H
#define RUST_PROFILER_SHIM_H

#include <linux/build_bug.h>
#include <linux/fs.h>
#include <linux/irq_work.h>
#include <linux/notifier.h>
#include <linux/poll.h>
#include <linux/proc_fs.h>
#include <linux/sched.h>
#include <linux/sizes.h>
#include <linux/types.h>
#include <linux/workqueue.h>

/* The values of wire::sample::Mode. */
enum rp_mode { RP_USER, RP_KERNEL, RP_SOFTIRQ, RP_IDLE };

struct rp_identity {
	u64 start_time;
	u64 exec_id;
	u64 mm;			/* zero for a thread that runs no user code */
	u64 name[2];
	u32 tid;
	u32 pid;
};
static_assert(sizeof(struct rp_identity) == 48);

struct rp_interrupted {
	struct rp_identity thread;
	struct pt_regs *regs;
	u64 pc;
	u32 mm_sequence;
	u32 mode;
};
static_assert(sizeof(struct rp_interrupted) == 72);

struct rp_process {
	u64 start_time;
	u64 name[2];
	u32 inner_pid;
	u32 is_32_bit;
};
static_assert(sizeof(struct rp_process) == 32);

struct rp_user_regs {
	u64 pc;
	u64 sp;
	u64 fp;
	u64 lr;
	u64 goroutine;
	u64 is_32_bit;
};
static_assert(sizeof(struct rp_user_regs) == 48);

/* What takes the authentication code out of a pointer. */
struct rp_pointer_masks {
	u64 user;		/* to keep */
	u64 kernel;		/* to set */
};
static_assert(sizeof(struct rp_pointer_masks) == 16);

struct rp_inode {
	u64 device;
	u64 number;
	u64 generation;
	u64 changed;
	u64 modified;
	u64 size;
	u64 is_regular;
};
static_assert(sizeof(struct rp_inode) == 56);

struct rp_kernel_regs {
	u64 sp;
	u64 fp;
	u64 lr;
	u64 task_stack;
	u64 irq_stack;		/* zero if its bounds are not known */
	u64 stack_size;
	u64 user_regs;
};
static_assert(sizeof(struct rp_kernel_regs) == 56);

struct rp_kernel_step {
	u64 pc;
	u64 sp;
	u64 fp;
	u64 beside_fp;		/* the word above the one that the frame pointer points to */
	u64 interrupted;	/* pc is not a return address */
};
static_assert(sizeof(struct rp_kernel_step) == 40);

#define RP_ORDERS	16
#define RP_CHUNK_PAGES	(SZ_2M >> PAGE_SHIFT)

struct rp_zone {
	const char *name;
	u64 start;
	u64 pages;
	u32 node;
	u32 orders;
	u64 largest_block;	/* in pages, of the free blocks that any allocation may have */
	u64 free_blocks[RP_ORDERS];
};
static_assert(sizeof(struct rp_zone) == 168);

enum rp_page_type {
	RP_UNTYPED, RP_BUDDY, RP_OFFLINE, RP_TABLE, RP_HUGETLB, RP_SLAB, RP_LARGE_KMALLOC
};

struct rp_page {
	u64 cache;		/* if it is a slab */
	u8 type;
	u8 order;		/* may be nonsense */
	bool is_reserved;
	bool is_swap_backed;
	bool is_tail;
	bool is_used;
	bool is_anonymous;
	bool has_mapping;
};
static_assert(sizeof(struct rp_page) == 16);

/* memory.c */
u32 rp_zone_limit(void);
bool rp_zone(u32 index, struct rp_zone *out);
u64 rp_total_pages(void);
bool rp_page_is_cma(u64 pfn);
struct page *rp_online_page(u64 pfn);
void rp_page(struct page *first, u64 index, struct rp_page *out);
const void *rp_known_cache(void);
int rp_memory_notifier_register(struct notifier_block *block);
void rp_memory_notifier_unregister(struct notifier_block *block);
void rp_cond_resched(void);

/* interrupt.c, user_memory.c and kernel_stack.c: for the timer's callback. */
bool rp_interrupted(struct rp_interrupted *out);
void rp_stopped(struct pt_regs *regs, struct rp_interrupted *out);
u64 rp_registers_digest(struct pt_regs *regs);
struct pt_regs *rp_resuming_regs(void);
void rp_pointer_masks(struct rp_pointer_masks *out);
void rp_process(struct rp_process *out);
bool rp_user_regs(struct pt_regs *regs, struct rp_user_regs *out);
void rp_inode(struct file *file, struct rp_inode *out);
void rp_kernel_regs(struct pt_regs *regs, struct rp_kernel_regs *out);
size_t rp_kernel_steps(struct pt_regs *regs, const struct rp_kernel_step *start,
		       struct rp_kernel_step *out, size_t room, bool *ended);

/* process.c: for everything else. */
bool rp_proc_profile_is_taken(void);
struct proc_dir_entry *rp_proc_create(const char *name, umode_t mode, struct proc_dir_entry *parent,
				      const struct file_operations *fops, void *data,
				      struct proc_ops **ops);
void *rp_proc_data(struct inode *inode);
void rp_queue_init(wait_queue_head_t *queue);
int rp_queue_wait(wait_queue_head_t *queue, const u32 *counter, u32 seen);
void rp_queue_wake(wait_queue_head_t *queue);
void rp_queue_detach_pollers(wait_queue_head_t *queue);
void rp_irq_work_init(struct irq_work *work, void (*run)(struct irq_work *));
void rp_irq_work_sync(struct irq_work *work);
bool rp_has_panicked(void);
bool rp_has_crc32c_instruction(void);
void rp_work_init(struct work_struct *work, work_func_t run);
void rp_work_queue(struct work_struct *work);
bool rp_cpu_present(unsigned int cpu);
bool rp_cpu_active(unsigned int cpu);
void rp_migrate_disable(void);
void rp_migrate_enable(void);
const char *rp_file_path(struct file *file, char *buffer, int size);
bool rp_file_read_cached(struct file *file, u64 offset, void *to, size_t size);
ssize_t rp_file_read(struct file *file, void *to, size_t size, loff_t *position);
void rp_file_put(struct file *file);
int rp_thread_run(int (*run)(void *data), void *data, const char *name);
u32 rp_find_process(u32 pid);
u32 rp_pid_limit(void);
void rp_for_each_process(void (*visit)(void *data, u32 parent, u32 child), void *data);
void rp_fork_observers_lock(void);
void rp_fork_observers_unlock(void);
void rp_probes_synchronize(void);
const char *rp_release(void);
const char *rp_host_name(void);

#endif
