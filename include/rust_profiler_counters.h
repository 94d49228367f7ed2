/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Named counters, for other kernel modules. A session reads each about four times a second.
 *
 * Build with KBUILD_EXTRA_SYMBOLS naming rust_profiler's Module.symvers.
 */
#ifndef RUST_PROFILER_COUNTERS_H
#define RUST_PROFILER_COUNTERS_H

#include <linux/atomic.h>

/**
 * rprof_counter_register() - Add a counter that starts at zero.
 * @name: 1 to 32 bytes, which are copied.
 *
 * Context: Any.
 * Return: The counter, to change with atomic64_set() or atomic64_add(); or an ERR_PTR(): -EINVAL
 * for a bad name, -ENOSPC if there are 32 counters already.
 */
atomic64_t *rprof_counter_register(const char *name);

/**
 * rprof_counter_unregister() - Remove a counter, which must not be used afterwards.
 * @counter: What rprof_counter_register() returned. An error or NULL is ignored.
 *
 * Context: Any.
 */
void rprof_counter_unregister(atomic64_t *counter);

#endif
