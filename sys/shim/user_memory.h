/* SPDX-License-Identifier: GPL-2.0 */
/* The interrupted process's memory and mappings. user_memory.rs declares the same. */
#ifndef RUST_PROFILER_USER_MEMORY_H
#define RUST_PROFILER_USER_MEMORY_H

#include "shim.h"

struct rp_layout {
	u64 first_stack;	/* the stack pointer that the program started with */
	u64 thread_pointer;
	u64 vdso;
	u64 signal_stack_start;
	u64 signal_stack_end;
	u64 is_first_thread;
};
static_assert(sizeof(struct rp_layout) == 48);

/* A mapping, or a gap between two. */
struct rp_vma {
	u64 start;
	u64 end;
	u64 offset;
	struct file *file;	/* a reference, taken only for code */
	bool is_code;
	bool is_anonymous;
	bool is_device;
	bool is_gap;
};
static_assert(sizeof(struct rp_vma) == 40);

/* How many steps a loop took, and a second result that depends on the loop. */
struct rp_progress {
	size_t count;
	size_t detail;
};
static_assert(sizeof(struct rp_progress) == 16);

#define RP_CHUNK_WORDS	64

bool rp_user_read(u32 sequence, void *to, u64 from, size_t size);
struct rp_progress rp_user_verify(u32 sequence, u64 address, const u64 *words, const u8 (*masks)[8],
				  size_t chunk_count, u64 first_mask, size_t word_limit);
size_t rp_user_count_unchanged(u32 sequence, u64 top, const u64 (*words)[2], size_t count);
struct rp_progress rp_user_frames(u32 sequence, u64 *chain, u64 start, u64 end, u64 mask, u64 *out,
				  size_t capacity);
u64 rp_user_end(void);
void rp_layout(struct rp_layout *out);
u32 rp_mapping_count(void);
bool rp_mm_is_private(void);
u32 rp_mm_sequence(void);
bool rp_vma_at(u64 address, struct rp_vma *out);
struct page *rp_user_page(u64 address);
struct page *rp_file_page(struct file *file, u64 offset, bool *is_valid);
const u8 *rp_page_contents(struct page *page);
void rp_copy(void *to, const u8 *from, size_t size);
bool rp_page_put_unless_last(struct page *page);
void rp_page_put(struct page *page);

#endif
