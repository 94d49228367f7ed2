// SPDX-License-Identifier: GPL-2.0
/*
 * Takes its CPU for good while it is being loaded, so that only interrupts run there. After a while
 * it panics, or resets the board as a watchdog would. Either leaves memory as it is.
 */
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/reboot.h>

static bool panics;
module_param(panics, bool, 0);

/* Interrupts and not seconds, since a busy host can hold a guest up for any time. */
static int ticks = 1500;
module_param(ticks, int, 0);

static struct hrtimer timer;

static enum hrtimer_restart count_down(struct hrtimer *timer)
{
	WRITE_ONCE(ticks, ticks - 1);
	hrtimer_forward_now(timer, NSEC_PER_MSEC);
	return HRTIMER_RESTART;
}

static noinline __noclone void doomed_loop(void)
{
	while (READ_ONCE(ticks) > 0)
		;
}

static noinline __noclone void doomed_caller(void)
{
	doomed_loop();
	if (panics)
		panic("doomed");
	emergency_restart();
	barrier();
}

static int __init doom_init(void)
{
	preempt_disable();
	hrtimer_setup(&timer, count_down, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	hrtimer_start(&timer, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
	doomed_caller();
	return 0;
}
module_init(doom_init);

MODULE_DESCRIPTION("Hangs the board, and then panics or resets it");
MODULE_LICENSE("GPL");
