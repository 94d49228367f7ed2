/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's perf counters. perf.rs declares the same. */
#ifndef RUST_PROFILER_PERF_H
#define RUST_PROFILER_PERF_H

#include "shim.h"

struct perf_event;

struct rp_counter {
	u64 code;
	u64 period;
	u32 kind;
	u32 cpu;
	u32 user;
	u32 kernel;
};
static_assert(sizeof(struct rp_counter) == 32);

struct rp_handler {
	/* Returns the next period. */
	u64 (*overflow)(void *handler, struct pt_regs *regs, u64 count, bool is_nmi);
};

struct perf_event *rp_counter_create(const struct rp_counter *counter, struct rp_handler *handler);
void rp_counter_release(struct perf_event *event);
bool rp_counter_is_active(struct perf_event *event);
bool rp_counter_interrupts(struct perf_event *event);
u32 rp_counter_pmu_type(struct perf_event *event);
u64 rp_counter_count(struct perf_event *event);
void rp_counter_update(struct perf_event *event);

#endif
