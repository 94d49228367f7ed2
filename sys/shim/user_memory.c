// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the interrupted process's memory and mappings. Nothing here sleeps, locks or decides.
 *
 * The loops are here only because their bodies are macros that cannot be called one step at a time
 * without doubling what a sample costs.
 */
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>
#include <linux/unaligned.h>

#include "context.h"
#include "user_memory.h"

/* The functions that take a sequence read nothing unless the mappings are still at that version. */
static __always_inline bool is_current(u32 sequence)
{
	return likely(mm_sequence(current->mm) == sequence);
}

#ifdef CONFIG_X86_64
/* By words, since the work of the kernel's string instruction depends on the CPU. */
static __always_inline bool copy_words(u64 *to, const u64 __user *from, size_t count)
{
	if (!user_read_access_begin(from, count * sizeof(u64)))
		return false;
#pragma GCC unroll 8
	for (size_t index = 0; index < count; index++)
		unsafe_get_user(to[index], from + index, fault);
	user_read_access_end();
	return true;
fault:
	user_read_access_end();
	return false;
}
#else
/*
 * As copy_from_user_nofault(), less the hardening, since the destination is a Rust slice, and less
 * the test for an NMI in the middle of a switch of address spaces.
 */
static __always_inline bool copy_words(u64 *to, const u64 __user *from, size_t count)
{
	return __access_ok(from, count * sizeof(u64)) &&
	       !raw_copy_from_user(to, from, count * sizeof(u64));
}
#endif

bool rp_user_read(u32 sequence, void *to, u64 from, size_t size)
{
	bool is_read;

	pagefault_disable();
	is_read = is_current(sequence) && copy_words(to, (u64 __user *)from, size / sizeof(u64));
	pagefault_enable();
	return is_read;
}

/*
 * Compares the words whose bits are set in masks with the chunks from address on. Returns how many
 * chunks were equal, and how many words it read.
 */
struct rp_progress rp_user_verify(u32 sequence, u64 address, const u64 *words, const u8 (*masks)[8],
				  size_t chunk_count, u64 first_mask, size_t word_limit)
{
	u64 __user *chunk = (u64 __user *)address;
	size_t index = 0, word_count = 0;
	u64 mask, word;

	pagefault_disable();
	if (!is_current(sequence) ||
	    !user_read_access_begin(chunk, chunk_count * RP_CHUNK_WORDS * sizeof(u64)))
		goto denied;
	for (; index < chunk_count && word_count < word_limit; index++) {
		for (mask = get_unaligned_le64(masks[index]) & first_mask; mask; mask &= mask - 1) {
			unsigned long bit = __ffs(mask);

			word_count++;
			unsafe_get_user(word, chunk + bit, done);
			if (word != words[bit])
				goto done;
		}
		first_mask = U64_MAX;
		chunk += RP_CHUNK_WORDS;
		words += RP_CHUNK_WORDS;
	}
done:
	user_read_access_end();
denied:
	pagefault_enable();
	return (struct rp_progress){ index, word_count };
}

/* Each pair is how far below top a word lies, and what it should be. */
size_t rp_user_count_unchanged(u32 sequence, u64 top, const u64 (*words)[2], size_t count)
{
	const u64 (*next)[2] = words, (*end)[2] = words + count;
	u64 word;

	if (top < U32_MAX || !is_current(sequence))
		return 0;
	pagefault_disable();
	if (!user_read_access_begin((void __user *)(top - U32_MAX), (u64)U32_MAX + sizeof(u64)))
		goto denied;
#pragma GCC unroll 4
	for (; next != end; next++) {
		u64 distance = (*next)[0], expected = (*next)[1];

		unsafe_get_user(word, (u64 __user *)(top - (u32)distance), done);
		if (word != expected)
			break;
	}
done:
	user_read_access_end();
denied:
	pagefault_enable();
	return next - words;
}

/*
 * Stores the return address of each frame record from *chain on, for as long as they rise within
 * the stack from start to end, and leaves *chain at the first that it did not read. Returns how many,
 * and whether that one could not be read.
 */
struct rp_progress rp_user_frames(u32 sequence, u64 *chain, u64 start, u64 end, u64 mask, u64 *out,
				  size_t capacity)
{
	u64 fp = *chain, floor = start - 1, last = end - 2 * sizeof(u64), word;
	u64 *next = out, *full = out + capacity;
	bool has_failed = true;

	pagefault_disable();
	if (last >= end || !is_current(sequence) ||
	    !user_read_access_begin((void __user *)start, end - start))
		goto denied;
	while ((fp > floor) & (fp <= last) & (next < full)) {
		floor = fp;
		unsafe_get_user(word, (u64 __user *)fp + 1, fault);
		unsafe_get_user(fp, (u64 __user *)fp, fault);
		*next++ = word & mask;
	}
	floor = fp;
	has_failed = false;
fault:
	user_read_access_end();
	*chain = floor;
denied:
	pagefault_enable();
	return (struct rp_progress){ next - out, has_failed };
}

u64 rp_user_end(void)
{
	return TASK_SIZE_MAX;
}

void rp_layout(struct rp_layout *out)
{
	struct mm_struct *mm = current->mm;

	out->first_stack = READ_ONCE(mm->start_stack);
	out->thread_pointer = thread_pointer();
	out->vdso = (unsigned long)READ_ONCE(mm->context.vdso);
	out->signal_stack_start = current->sas_ss_sp;
	out->signal_stack_end = current->sas_ss_sp + current->sas_ss_size;
	out->is_first_thread = thread_group_leader(current);
}

u32 rp_mapping_count(void)
{
	return data_race(current->mm->map_count);
}

bool rp_mm_is_private(void)
{
	return atomic_read(&current->mm->mm_users) == 1;
}

u32 rp_mm_sequence(void)
{
	u32 sequence;

	/* Both pair with the barriers that the mmap write lock puts around its changes. */
	smp_rmb();
	sequence = mm_sequence(current->mm);
	smp_rmb();
	return sequence;
}

/*
 * A VMA found under RCU may be changing, or recycled for another use. It is taken for the one in
 * the tree only if the two agree.
 */
static bool copy_vma(struct ma_state *cursor, struct vm_area_struct *vma, struct rp_vma *out)
{
	out->start = READ_ONCE(vma->vm_start);
	out->end = READ_ONCE(vma->vm_end);
	out->offset = (u64)READ_ONCE(vma->vm_pgoff) << PAGE_SHIFT;
	out->is_code = !!(data_race(vma->vm_flags) & VM_EXEC);
	out->is_anonymous = data_race(vma_is_anonymous(vma));
	out->is_device = data_race(vma->vm_flags) & (VM_IO | VM_PFNMAP | VM_MIXEDMAP);
	out->is_gap = false;
	out->file = NULL;
	return READ_ONCE(vma->vm_mm) == current->mm &&
	       out->start == cursor->index && out->end - 1 == cursor->last;
}

bool rp_vma_at(u64 address, struct rp_vma *out)
{
	MA_STATE(cursor, &current->mm->mm_mt, address, address);
	struct vm_area_struct *vma;

	guard(rcu)();
	vma = mas_walk(&cursor);
	if (!vma) {
		*out = (struct rp_vma){
			.start = cursor.index,
			.end = min(cursor.last, ULONG_MAX - 1) + 1,
			.is_gap = true,
		};
		return true;
	}
	if (!copy_vma(&cursor, vma, out))
		return false;
	if (!out->is_code || !READ_ONCE(vma->vm_file))
		return true;
	/* Not get_file_rcu(), which would spin on the file of a VMA that is being freed. */
	out->file = get_file_active(&vma->vm_file);
	return out->file;
}

/* Refuses all that is not RAM, and minds no accessed bit. */
struct page *rp_user_page(u64 address)
{
	struct page *page;

	return get_user_pages_fast_only(address, 1, 0, &page) == 1 ? page : NULL;
}

/*
 * As filemap_get_folio(), but without its retries, which may wait for the interrupted code. A page
 * that is not `is_valid` is returned too, since dropping the reference may free it.
 */
struct page *rp_file_page(struct file *file, u64 offset, bool *is_valid)
{
	struct xarray *pages = &file->f_mapping->i_pages;
	pgoff_t index = offset >> PAGE_SHIFT;
	struct folio *folio;

	guard(rcu)();
	folio = xa_load(pages, index);
	if (!folio || xa_is_value(folio) || !folio_try_get(folio))
		return NULL;
	*is_valid = folio == xa_load(pages, index) && folio_test_uptodate(folio);
	return *is_valid ? folio_file_page(folio, index) : folio_page(folio, 0);
}

const u8 *rp_page_contents(struct page *page)
{
	return page_address(page);
}

void rp_copy(void *to, const u8 *from, size_t size)
{
	memcpy(to, from, size);
}

bool rp_page_put_unless_last(struct page *page)
{
	return atomic_add_unless(&page_folio(page)->_refcount, -1, 1);
}

void rp_page_put(struct page *page)
{
	put_page(page);
}

void rp_inode(struct file *file, struct rp_inode *out)
{
	struct inode *inode = file_inode(file);

	out->device = inode->i_sb->s_dev;
	out->number = inode->i_ino;
	out->generation = inode->i_generation;
	out->changed = inode_get_ctime_sec(inode) * NSEC_PER_SEC + inode_get_ctime_nsec(inode);
	out->modified = inode_get_mtime_sec(inode) * NSEC_PER_SEC + inode_get_mtime_nsec(inode);
	out->size = i_size_read(inode);
	out->is_regular = S_ISREG(inode->i_mode);
}
