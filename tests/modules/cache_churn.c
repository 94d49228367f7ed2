// SPDX-License-Identifier: GPL-2.0
/*
 * Creates, fills and destroys slab caches for as long as it is loaded.
 */
#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/slab.h>

static struct task_struct *thread;
static void *objects[512];

static int churn(void *unused)
{
	for (unsigned int round = 0; !kthread_should_stop(); round++) {
		struct kmem_cache *cache;
		char name[32];

		snprintf(name, sizeof(name), "churn-%u", round);
		cache = kmem_cache_create(name, 512 << round % 4, 0, SLAB_NO_MERGE, NULL);
		if (!cache)
			continue;
		for (int i = 0; i < ARRAY_SIZE(objects); i++)
			objects[i] = kmem_cache_alloc(cache, GFP_KERNEL);
		fsleep(2000);
		for (int i = 0; i < ARRAY_SIZE(objects); i++)
			kfree(objects[i]);
		kmem_cache_destroy(cache);
	}
	return 0;
}

static int __init cache_churn_init(void)
{
	thread = kthread_run(churn, NULL, "cache_churn");
	return PTR_ERR_OR_ZERO(thread);
}
module_init(cache_churn_init);

static void __exit cache_churn_exit(void)
{
	kthread_stop(thread);
}
module_exit(cache_churn_exit);

MODULE_DESCRIPTION("Creates and destroys slab caches");
MODULE_LICENSE("GPL");
