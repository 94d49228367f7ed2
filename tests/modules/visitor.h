/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Spins for a moment in a function called SPIN, while it is being loaded.
 */
#include <linux/module.h>

static noinline __noclone void SPIN(void)
{
	for (long turn = 0; turn < 100000000; turn++)
		barrier();
}

static int __init visitor_init(void)
{
	SPIN();
	return 0;
}
module_init(visitor_init);

static void __exit visitor_exit(void)
{
}
module_exit(visitor_exit);

MODULE_DESCRIPTION("Spins for a moment in a function of its own");
MODULE_LICENSE("GPL");
