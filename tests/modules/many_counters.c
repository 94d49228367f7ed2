// SPDX-License-Identifier: GPL-2.0
/*
 * Registers as many counters as there is room for, each with the negative of its number. Fails to
 * load unless the interface refuses what it says that it does.
 */
#include <linux/module.h>

#include "../../include/rust_profiler_counters.h"

static atomic64_t *counters[32];

static void many_counters_exit(void)
{
	for (int i = 0; i < ARRAY_SIZE(counters); i++)
		rprof_counter_unregister(counters[i]);
}
module_exit(many_counters_exit);

static bool refuses(const char *name, int error)
{
	return rprof_counter_register(name) == ERR_PTR(error);
}

static int __init many_counters_init(void)
{
	bool right = refuses(NULL, -EINVAL) && refuses("", -EINVAL) &&
		     refuses("a name that is a byte too long...", -EINVAL);

	for (int i = 0; right && i < ARRAY_SIZE(counters); i++) {
		char name[33];

		snprintf(name, sizeof(name), "%032d", i);
		counters[i] = rprof_counter_register(name);
		right = !IS_ERR(counters[i]);
		if (right)
			atomic64_sub(i, counters[i]);
	}
	if (right && refuses("one too many", -ENOSPC))
		return 0;
	many_counters_exit();
	return -EPROTO;
}
module_init(many_counters_init);

MODULE_DESCRIPTION("Fills the profiler's table of counters");
MODULE_LICENSE("GPL");
