// SPDX-License-Identifier: GPL-2.0
/*
 * A PMU for the x86-64 guest, which has none. It has two counters on each CPU, for cycles and
 * instructions. The first CPU sends the others real NMIs, in each of which their counters overflow.
 * With interrupts=0 they count nanoseconds instead, and cannot overflow.
 * With hybrid=1 the CPUs but the first have a PMU of another type, which lacks instructions.
 */
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/perf_event.h>

#include <asm/apic.h>
#include <asm/nmi.h>

#define COUNTERS 2
/* The raw code of cycles. */
#define RAW_CYCLES 0x3c

static bool interrupts = true;
module_param(interrupts, bool, 0);

static bool hybrid;
module_param(hybrid, bool, 0);

static uint interval_us = 700;
module_param(interval_us, uint, 0);

static DEFINE_PER_CPU(struct perf_event *[COUNTERS], counters);
static struct hrtimer timer;
static struct pmu pmu, second_pmu;

static int fake_init(struct perf_event *event)
{
	bool is_second = event->pmu == &second_pmu;
	u64 config = event->attr.config;

	if (is_second != (hybrid && event->cpu != 0))
		return -ENOENT;
	if (event->attr.type == event->pmu->type)
		return config == RAW_CYCLES ? 0 : -ENOENT;
	if (event->attr.type != PERF_TYPE_HARDWARE)
		return -ENOENT;
	if (config == PERF_COUNT_HW_CPU_CYCLES)
		return 0;
	return config == PERF_COUNT_HW_INSTRUCTIONS && !is_second ? 0 : -ENOENT;
}

static void fake_read(struct perf_event *event)
{
	u64 now = ktime_get_mono_fast_ns();

	if (!interrupts)
		local64_add(now - local64_xchg(&event->hw.prev_count, now), &event->count);
}

static int fake_add(struct perf_event *event, int flags)
{
	for (int index = 0; index < COUNTERS; index++) {
		if (this_cpu_read(counters[index]))
			continue;
		event->hw.idx = index;
		local64_set(&event->hw.prev_count, ktime_get_mono_fast_ns());
		this_cpu_write(counters[index], event);
		return 0;
	}
	return -EAGAIN;
}

static void fake_del(struct perf_event *event, int flags)
{
	this_cpu_write(counters[event->hw.idx], NULL);
}

static void fake_start_or_stop(struct perf_event *event, int flags)
{
}

static int handle_nmi(unsigned int kind, struct pt_regs *regs)
{
	struct perf_sample_data data;

	for (int index = 0; index < COUNTERS; index++) {
		struct perf_event *event = this_cpu_read(counters[index]);

		if (!event || !is_sampling_event(event))
			continue;
		local64_add(event->attr.sample_period, &event->count);
		perf_sample_data_init(&data, 0, event->hw.sample_period);
		/* What perf_event_overflow() would do, which is not exported. */
		event->overflow_handler(event, &data, regs);
	}
	return NMI_HANDLED;
}

static enum hrtimer_restart send_nmis(struct hrtimer *timer)
{
	unsigned int cpu;

	for_each_online_cpu(cpu)
		if (cpu != smp_processor_id() && cpu_active(cpu))
			apic->send_IPI(cpu, NMI_VECTOR);
	hrtimer_forward_now(timer, interval_us * NSEC_PER_USEC);
	return HRTIMER_RESTART;
}

static void start_timer(void *unused)
{
	hrtimer_start(&timer, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
}

static int __init fake_pmu_init(void)
{
	int error;

	pmu = (struct pmu){
		.module = THIS_MODULE,
		.task_ctx_nr = perf_invalid_context,
		.capabilities = interrupts ? 0 : PERF_PMU_CAP_NO_INTERRUPT,
		.event_init = fake_init,
		.add = fake_add,
		.del = fake_del,
		.start = fake_start_or_stop,
		.stop = fake_start_or_stop,
		.read = fake_read,
	};
	second_pmu = pmu;
	hrtimer_setup(&timer, send_nmis, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	error = perf_pmu_register(&pmu, "fake", PERF_TYPE_RAW);
	if (error)
		return error;
	error = hybrid ? perf_pmu_register(&second_pmu, "fake_second", -1) : 0;
	if (error) {
		perf_pmu_unregister(&pmu);
		return error;
	}
	register_nmi_handler(NMI_LOCAL, handle_nmi, 0, "fake_pmu");
	if (interrupts)
		smp_call_function_single(0, start_timer, NULL, true);
	return 0;
}
module_init(fake_pmu_init);

static void nothing(void *unused)
{
}

static void __exit fake_pmu_exit(void)
{
	hrtimer_cancel(&timer);
	/* A CPU takes an NMI that is on its way before it answers this. */
	on_each_cpu(nothing, NULL, true);
	unregister_nmi_handler(NMI_LOCAL, "fake_pmu");
	if (hybrid)
		perf_pmu_unregister(&second_pmu);
	perf_pmu_unregister(&pmu);
}
module_exit(fake_pmu_exit);

MODULE_DESCRIPTION("A PMU that interrupts by NMI, or not at all");
MODULE_LICENSE("GPL");
