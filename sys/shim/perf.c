// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's perf counters, whose header has no bindings.
 */
#include <linux/async.h>
#include <linux/cpu.h>
#include <linux/perf_event.h>

#include "perf.h"

#ifdef CONFIG_PERF_EVENTS

/* What kernel/events/core.c leaves in hw.interrupts once it has stopped a counter. */
#define THROTTLED (~0ULL)

static void overflow(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	struct rp_handler *handler = event->overflow_handler_context;
	bool is_stopped;

	/* Not every kernel has interrupts off for a software event. */
	guard(irqsave)();
	/* An IPI may have disabled the counter since perf found it, and freed the handler. */
	if (!rp_counter_is_active(event))
		return;
	event->hw.sample_period = handler->overflow(handler, regs, local64_read(&event->count),
						    in_nmi());
	/*
	 * The period keeps the rate down. While perf stops the counter too, events vanish uncounted,
	 * and under a perf_event_max_sample_rate of HZ or less it does so at every overflow.
	 */
	is_stopped = event->hw.interrupts == THROTTLED;
	event->hw.interrupts = 0;
	if (is_stopped)
		event->pmu->start(event, 0);
}

static struct perf_event *create(struct perf_event_attr *attr, int cpu, struct rp_handler *handler)
{
	struct perf_event *event;

	event = perf_event_create_kernel_counter(attr, cpu, NULL, handler ? overflow : NULL, handler);
	if (IS_ERR(event) || rp_counter_is_active(event))
		return event;
	rp_counter_release(event);
	return ERR_PTR(-EBUSY);
}

/* Without a handler the counter only counts. The errors are those of ../perf.rs's Failure. */
struct perf_event *rp_counter_create(const struct rp_counter *counter, struct rp_handler *handler)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = counter->kind,
		.config = counter->code,
		.sample_period = handler ? counter->period : 0,
		.exclude_user = !counter->user,
		.exclude_kernel = !counter->kernel,
		.exclude_hv = !(counter->user && counter->kernel),
		/* Taking turns with other counters would leave gaps. */
		.pinned = 1,
	};
	struct perf_event *event;

	/*
	 * The hotplug lock cannot be held here, and a CPU that is on its way out or in fails with the
	 * same errors as a PMU that is missing or full. Only those persist.
	 */
	for (int tries = 0; tries < 8; tries++) {
		scoped_guard(cpus_read_lock) {
			if (!cpu_online(counter->cpu))
				return ERR_PTR(-ENXIO);
		}
		event = create(&attr, counter->cpu, handler);
		if (event != ERR_PTR(-ENODEV) && event != ERR_PTR(-EBUSY))
			break;
	}
	return event;
}

static void release(void *event, async_cookie_t cookie)
{
	perf_event_release_kernel(event);
}

/* The handler is not called after this returns. */
void rp_counter_release(struct perf_event *event)
{
	perf_event_disable(event);
	/*
	 * On PREEMPT_RT releasing waits for an RCU grace period, which a real-time task can stall.
	 * delete_module() waits for asynchronous calls before it frees the module.
	 */
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		async_schedule(release, event);
	else
		perf_event_release_kernel(event);
}

bool rp_counter_is_active(struct perf_event *event)
{
	return READ_ONCE(event->state) == PERF_EVENT_STATE_ACTIVE;
}

bool rp_counter_interrupts(struct perf_event *event)
{
	return !(event->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT);
}

u32 rp_counter_pmu_type(struct perf_event *event)
{
	return event->pmu->type;
}

u64 rp_counter_count(struct perf_event *event)
{
	return local64_read(&event->count);
}

/* As perf_event_read_local(), which is not exported. */
void rp_counter_update(struct perf_event *event)
{
	guard(irqsave)();
	if (READ_ONCE(event->oncpu) == smp_processor_id())
		event->pmu->read(event);
}

#else

struct perf_event *rp_counter_create(const struct rp_counter *counter, struct rp_handler *handler)
{
	return ERR_PTR(-ENOSYS);
}

void rp_counter_release(struct perf_event *event) {}
bool rp_counter_is_active(struct perf_event *event) { return false; }
bool rp_counter_interrupts(struct perf_event *event) { return false; }
u32 rp_counter_pmu_type(struct perf_event *event) { return 0; }
u64 rp_counter_count(struct perf_event *event) { return 0; }
void rp_counter_update(struct perf_event *event) {}

#endif
