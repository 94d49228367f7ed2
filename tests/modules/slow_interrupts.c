// SPDX-License-Identifier: GPL-2.0
/*
 * Takes most of its CPU with long interrupts, so that any other interrupt seems long too.
 */
#include <linux/hrtimer.h>
#include <linux/module.h>

#define BUSY_NS	(300 * NSEC_PER_USEC)
#define IDLE_NS	(10 * NSEC_PER_USEC)

static struct hrtimer timer;

static enum hrtimer_restart fire(struct hrtimer *self)
{
	ktime_t end = ktime_add_ns(ktime_get(), BUSY_NS);

	while (ktime_before(ktime_get(), end))
		;
	hrtimer_set_expires(self, ktime_add_ns(end, IDLE_NS));
	return HRTIMER_RESTART;
}

static int __init slow_interrupts_init(void)
{
	hrtimer_setup(&timer, fire, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	hrtimer_start(&timer, IDLE_NS, HRTIMER_MODE_REL_PINNED_HARD);
	return 0;
}
module_init(slow_interrupts_init);

static void __exit slow_interrupts_exit(void)
{
	hrtimer_cancel(&timer);
}
module_exit(slow_interrupts_exit);

MODULE_DESCRIPTION("Long interrupts, one after another");
MODULE_LICENSE("GPL");
