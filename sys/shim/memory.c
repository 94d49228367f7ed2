// SPDX-License-Identifier: GPL-2.0
/*
 * Copies out the state of zones and pages, taking no lock: any of it may change at any moment.
 */
#include <linux/memory.h>
#include <linux/memory_hotplug.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "../../include/rust_profiler_counters.h"
#include "shim.h"

/* Defined in ../counters.rs. */
EXPORT_SYMBOL_GPL(rprof_counter_register);
EXPORT_SYMBOL_GPL(rprof_counter_unregister);

static_assert(NR_PAGE_ORDERS <= RP_ORDERS);
#ifdef CONFIG_SPARSEMEM
static_assert(PAGES_PER_SUBSECTION % RP_CHUNK_PAGES == 0);
#else
#error "rust_profiler needs CONFIG_SPARSEMEM, to tell where there is memory"
#endif

u32 rp_zone_limit(void)
{
	return nr_node_ids * MAX_NR_ZONES;
}

/* Returns whether the zone, whose index is below rp_zone_limit(), has memory. */
bool rp_zone(u32 index, struct rp_zone *out)
{
	int node = index / MAX_NR_ZONES;
	struct zone *zone;

	if (!node_online(node))
		return false;
	zone = &NODE_DATA(node)->node_zones[index % MAX_NR_ZONES];
	if (!populated_zone(zone))
		return false;
	out->name = zone->name;
	out->start = READ_ONCE(zone->zone_start_pfn);
	out->pages = READ_ONCE(zone->spanned_pages);
	out->node = node;
	out->orders = NR_PAGE_ORDERS;
	out->largest_block = 0;
	memset(out->free_blocks, 0, sizeof(out->free_blocks));
	for (int order = 0; order < NR_PAGE_ORDERS; order++) {
		struct free_area *area = &zone->free_area[order];

		out->free_blocks[order] = READ_ONCE(area->nr_free);
		for (int type = 0; type < MIGRATE_PCPTYPES; type++)
			if (!list_empty(&area->free_list[type]))
				out->largest_block = BIT(order);
	}
	return true;
}

u64 rp_total_pages(void)
{
	return totalram_pages();
}

/* The page must be online. This is get_pfnblock_migratetype(), which is not exported. */
bool rp_page_is_cma(u64 pfn)
{
	unsigned long bit = (pfn % PAGES_PER_SECTION >> pageblock_order) * NR_PAGEBLOCK_BITS;
	unsigned long *word = section_to_usemap(__pfn_to_section(pfn)) + bit / BITS_PER_LONG;
	unsigned long type __maybe_unused = READ_ONCE(*word) >> bit % BITS_PER_LONG;

	return is_migrate_cma(type & PAGEBLOCK_MIGRATETYPE_MASK);
}

struct page *rp_online_page(u64 pfn)
{
	return pfn_to_online_page(pfn);
}

static u32 page_type(struct page *page)
{
	switch (READ_ONCE(page->page_type) >> 24) {
	case PGTY_buddy:		return RP_BUDDY;
	case PGTY_offline:		return RP_OFFLINE;
	case PGTY_table:		return RP_TABLE;
	case PGTY_hugetlb:		return RP_HUGETLB;
	case PGTY_slab:			return RP_SLAB;
	case PGTY_large_kmalloc:	return RP_LARGE_KMALLOC;
	default:			return RP_UNTYPED;
	}
}

/* Reads the fields by hand, since the folio helpers assert that a page does not change. */
void rp_page(struct page *first, u64 index, struct rp_page *out)
{
	struct page *page = first + index;
	unsigned long flags = READ_ONCE(page->flags.f);
	unsigned long mapping = (unsigned long)READ_ONCE(page->mapping);

	out->cache = READ_ONCE(page->compound_info);
	out->type = page_type(page);
	out->is_reserved = flags & BIT(PG_reserved);
	out->is_swap_backed = flags & BIT(PG_swapbacked);
	out->is_tail = out->cache & 1;
	out->is_used = page_ref_count(page);
	out->is_anonymous = mapping & FOLIO_MAPPING_ANON;
	out->has_mapping = mapping;
	if (out->type == RP_BUDDY)
		out->order = min(READ_ONCE(page->private), U8_MAX);
	else if (flags & BIT(PG_head) && index + 1 < RP_CHUNK_PAGES)
		out->order = folio_large_order((struct folio *)page);
	else
		out->order = 0;
}

/* A cache whose name starts with "kmalloc-", if its slabs say so where rp_page() looks. */
const void *rp_known_cache(void)
{
	struct kmem_cache *cache = kmalloc_caches[KMALLOC_NORMAL][8];
	void *object = kmem_cache_alloc(cache, GFP_KERNEL);
	bool agrees = object && virt_to_head_page(object)->compound_info == (unsigned long)cache;

	if (object)
		kmem_cache_free(cache, object);
	return agrees ? cache : NULL;
}

int rp_memory_notifier_register(struct notifier_block *block)
{
	return register_memory_notifier(block);
}

void rp_memory_notifier_unregister(struct notifier_block *block)
{
	unregister_memory_notifier(block);
}

void rp_cond_resched(void)
{
	cond_resched();
}
