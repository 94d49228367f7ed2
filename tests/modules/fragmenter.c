// SPDX-License-Identifier: GPL-2.0
/*
 * Fragments memory while it is loaded: fills it from a slab cache of its own, then frees all but
 * one slab in every 512 KiB.
 */
#include <linux/list.h>
#include <linux/io.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/slab.h>

static struct kmem_cache *cache;
static LIST_HEAD(objects);
static LIST_HEAD(blocks);

static void free_objects(bool keep_pins)
{
	struct list_head *object, *next;

	list_for_each_safe(object, next, &objects) {
		if (keep_pins && IS_ALIGNED(virt_to_phys(object), SZ_512K))
			continue;
		list_del(object);
		kmem_cache_free(cache, object);
	}
}

static int __init fragmenter_init(void)
{
	struct list_head *object;
	struct page *block;

	cache = kmem_cache_create("fragmenter", PAGE_SIZE, PAGE_SIZE, SLAB_NO_MERGE, NULL);
	if (!cache)
		return -ENOMEM;
	/* It fails where it would otherwise wake the out-of-memory killer. */
	while ((object = kmem_cache_alloc(cache, GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN)))
		list_add(object, &objects);
	free_objects(true);
	kmem_cache_shrink(cache);
	/* The kernel's reserve, which was out of reach above, may hold a block of the largest order. */
	while ((block = alloc_pages(GFP_NOWAIT | __GFP_NOWARN, MAX_PAGE_ORDER)))
		list_add(&block->lru, &blocks);
	return 0;
}
module_init(fragmenter_init);

static void __exit fragmenter_exit(void)
{
	struct page *block, *next;

	list_for_each_entry_safe(block, next, &blocks, lru) {
		list_del(&block->lru);
		__free_pages(block, MAX_PAGE_ORDER);
	}
	free_objects(false);
	kmem_cache_destroy(cache);
}
module_exit(fragmenter_exit);

MODULE_DESCRIPTION("Pins a little of every large block of memory");
MODULE_LICENSE("GPL");
