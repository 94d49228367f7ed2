// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps interrupts off for 5 ms in every 20, for two seconds, while it is being loaded.
 */
#include <linux/ktime.h>
#include <linux/module.h>
#include <linux/sched.h>

static __always_inline void spin_until(ktime_t end)
{
	while (ktime_before(ktime_get(), end))
		;
}

static noinline __noclone void hold_interrupts_off(ktime_t end)
{
	local_irq_disable();
	spin_until(end);
	local_irq_enable();
	/* An emulator takes a pending interrupt only at a branch, which must not be the return. */
	for (volatile int turn = 0; turn < 4; turn++)
		;
}

static int __init irqs_off_init(void)
{
	ktime_t start = ktime_get();

	for (int cycle = 0; cycle < 100; cycle++) {
		hold_interrupts_off(ktime_add_ms(start, cycle * 20 + 5));
		spin_until(ktime_add_ms(start, cycle * 20 + 20));
		cond_resched();
	}
	return 0;
}
module_init(irqs_off_init);

MODULE_DESCRIPTION("Turns interrupts off for a quarter of the time");
MODULE_LICENSE("GPL");
