// SPDX-License-Identifier: GPL-2.0
/*
 * A periodic hard timer that does nothing: the least that sampling one CPU can cost.
 */
#include <linux/hrtimer.h>
#include <linux/module.h>

static unsigned int rate = 1000;
module_param(rate, uint, 0);
MODULE_PARM_DESC(rate, "Interrupts a second");

static struct hrtimer timer;
static ktime_t period;

static enum hrtimer_restart fire(struct hrtimer *self)
{
	hrtimer_forward_now(self, period);
	return HRTIMER_RESTART;
}

static int __init empty_timer_init(void)
{
	if (!rate || rate > 100000)
		return -EINVAL;
	period = NSEC_PER_SEC / rate;
	hrtimer_setup(&timer, fire, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	hrtimer_start(&timer, period, HRTIMER_MODE_REL_PINNED_HARD);
	return 0;
}
module_init(empty_timer_init);

static void __exit empty_timer_exit(void)
{
	hrtimer_cancel(&timer);
}
module_exit(empty_timer_exit);

MODULE_DESCRIPTION("A timer that does nothing");
MODULE_LICENSE("GPL");
