// SPDX-License-Identifier: GPL-2.0
/*
 * Has as many symbols as a large driver, and keeps its CPU from every thread for a while as it is
 * loaded. The parameter longest_gap then gives its longest interruption, in nanoseconds.
 */
#include <linux/ktime.h>
#include <linux/module.h>

static ulong longest_gap;
module_param(longest_gap, ulong, 0444);

asm(".pushsection .rodata\n"
    ".macro define_symbol\n padding_\\@: .byte 0\n .endm\n"
    ".rept 10000\n define_symbol\n .endr\n"
    ".popsection");

static noinline __noclone void watch_clock(void)
{
	u64 start = ktime_get_ns();

	for (u64 last = start, now; last - start < 200 * NSEC_PER_MSEC; last = now) {
		now = ktime_get_ns();
		longest_gap = max_t(ulong, longest_gap, now - last);
	}
}

static int __init many_symbols_init(void)
{
	preempt_disable();
	watch_clock();
	preempt_enable();
	return 0;
}
module_init(many_symbols_init);

static void __exit many_symbols_exit(void)
{
}
module_exit(many_symbols_exit);

MODULE_DESCRIPTION("A module with many symbols, which holds up every thread");
MODULE_LICENSE("GPL");
