// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Stacks and address spaces that cost a profiler the most, and the latency that they cause.
 *
 * Usage: worst_cases LOAD MILLISECONDS gaps      prints the longest interruption, in nanoseconds
 *        worst_cases LOAD MILLISECONDS wakeups   prints the longest wake-up latency of another,
 *                                                real-time process
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) static
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))

#define PAGE_SIZE		4096L
#define MAPPING_COUNT		30000
#define CODE_RANGE_COUNT	230
#define CODE_RANGE_SIZE		(2L << 20)
#define COROUTINE_COUNT		200
#define COROUTINE_STACK_SIZE	32768
#define BUFFER_WORDS		(250 * 1024 / 8)
#define WAKEUP_PERIOD_NS	197003	/* It divides no sampling period. */

static long long end_time, longest_gap;
static char *mappings, *code_ranges;
static ucontext_t scheduler, coroutines[COROUTINE_COUNT];

static long long read_clock(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static uint64_t get_random(void)
{
	static uint64_t state = 88172645463325252;

	state ^= state << 13;
	state ^= state >> 7;
	return state ^= state << 17;
}

FUNCTION void watch_clock(long long duration_ns)
{
	long long start = read_clock();

	for (long long last = start, now; last - start < duration_ns; last = now) {
		now = read_clock();
		if (now - last > longest_gap)
			longest_gap = now - last;
	}
}

/* Each frame has one of 16 return addresses, so nearly every stack is new. */
FUNCTION void descend_randomly(int depth, long long duration_ns)
{
#define CALL(number) case number: descend_randomly(depth - 1, duration_ns); __asm__ volatile("# " #number); break;
	if (!depth) {
		watch_clock(duration_ns);
		return;
	}
	switch (get_random() % 16) {
		CALL(0) CALL(1) CALL(2) CALL(3) CALL(4) CALL(5) CALL(6) CALL(7)
		CALL(8) CALL(9) CALL(10) CALL(11) CALL(12) CALL(13) CALL(14) CALL(15)
	}
}

FUNCTION void recurse(int depth, int frame_size, long long duration_ns)
{
	char *frame = alloca(frame_size);

	depth ? recurse(depth - 1, frame_size, duration_ns) : watch_clock(duration_ns);
	KEEP(frame);
}

FUNCTION void fill_buffer(uint64_t (*make_word)(void))
{
	uint64_t buffer[BUFFER_WORDS];

	for (size_t index = 0; index < BUFFER_WORDS; index++)
		buffer[index] = make_word();
	KEEP(buffer);
	watch_clock(3000000);
	KEEP(buffer);
}

FUNCTION void recurse_below_buffer(size_t size)
{
	KEEP(memset(alloca(size), 1, size));
	recurse(300, 0, 60000000);
	KEEP(0);
}

static void *map(size_t size, int protection)
{
	void *address = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (address == MAP_FAILED)
		err(1, "mmap");
	return address;
}

static void run_coroutine(int index)
{
	for (;;) {
		descend_randomly(5, 10000);
		swapcontext(&coroutines[index], &scheduler);
	}
}

static void make_coroutines(void)
{
	for (int index = 0; index < COROUTINE_COUNT; index++) {
		getcontext(&coroutines[index]);
		coroutines[index].uc_stack = (stack_t){
			.ss_sp = memset(malloc(COROUTINE_STACK_SIZE), 1, COROUTINE_STACK_SIZE),
			.ss_size = COROUTINE_STACK_SIZE,
		};
		makecontext(&coroutines[index], (void (*)(void))run_coroutine, 1, index);
	}
}

static void make_mappings(void)
{
	mappings = map(MAPPING_COUNT * PAGE_SIZE, PROT_READ);
	for (long index = 0; index < MAPPING_COUNT; index += 2)
		mprotect(mappings + index * PAGE_SIZE, PAGE_SIZE, PROT_NONE);
}

static void make_code_ranges(void)
{
	code_ranges = map(CODE_RANGE_COUNT * CODE_RANGE_SIZE, PROT_READ | PROT_EXEC);
	for (long index = 0; index < CODE_RANGE_COUNT; index++)
		mprotect(code_ranges + index * CODE_RANGE_SIZE, PAGE_SIZE, PROT_NONE);
}

static void make_nothing(void) {}

static uint64_t make_double(void) { return (union { double value; uint64_t bits; }){ get_random() }.bits; }
static uint64_t make_data_pointer(void) { return (uint64_t)mappings + get_random() % MAPPING_COUNT * PAGE_SIZE; }
static uint64_t make_code_pointer(void) { return (uint64_t)code_ranges + get_random() % (CODE_RANGE_COUNT * CODE_RANGE_SIZE / 4) * 4; }
static uint64_t make_return_address(void) { return get_random() % 4 ? (uint64_t)__builtin_return_address(0) : 0; }

static void change_mappings(void) { munmap(map(PAGE_SIZE, PROT_READ | PROT_WRITE), PAGE_SIZE); }

static void step_shallow(void) { descend_randomly(20, 10000); }
static void step_coroutines(void) { swapcontext(&scheduler, &coroutines[get_random() % COROUTINE_COUNT]); }
static void step_recursion(void) { recurse(get_random() % 2000, 80, 100000); }
static void step_mappings(void) { change_mappings(); descend_randomly(3, 100000); }
static void step_distinct_frames(void) { descend_randomly(1000, 2000000); }
static void step_small_frames(void) { recurse(7000, 0, 20000000); }
static void step_large_frame(void) { recurse_below_buffer(200 << 10); }
static void step_huge_frame(void) { recurse_below_buffer(1000 << 10); }
static void step_doubles(void) { fill_buffer(make_double); }
static void step_data_pointers(void) { change_mappings(); fill_buffer(make_data_pointer); }
static void step_code_pointers(void) { change_mappings(); fill_buffer(make_code_pointer); }
static void step_return_addresses(void) { fill_buffer(make_return_address); }

static const struct load {
	const char *name;
	void (*prepare)(void);
	void (*step)(void);
} loads[] = {
	{ "shallow", make_nothing, step_shallow },
	{ "coroutines", make_coroutines, step_coroutines },
	{ "recursion", make_nothing, step_recursion },
	{ "mappings", make_mappings, step_mappings },
	{ "distinct_frames", make_nothing, step_distinct_frames },
	{ "small_frames", make_nothing, step_small_frames },
	{ "large_frame", make_nothing, step_large_frame },
	{ "huge_frame", make_nothing, step_huge_frame },
	{ "doubles", make_nothing, step_doubles },
	{ "data_pointers", make_mappings, step_data_pointers },
	{ "code_pointers", make_code_ranges, step_code_pointers },
	{ "return_addresses", make_nothing, step_return_addresses },
};

static void become_real_time(void)
{
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 90 }))
		err(1, "sched_setscheduler");
}

static long long measure_wakeups(long long duration_ns)
{
	long long start, longest = 0;

	mlockall(MCL_CURRENT | MCL_FUTURE);
	become_real_time();
	/* The first wake-ups would include page faults of this process. */
	start = read_clock() + 10 * WAKEUP_PERIOD_NS;
	for (long long due = start; due < start + duration_ns; due += WAKEUP_PERIOD_NS) {
		struct timespec time = { due / 1000000000, due % 1000000000 };
		long long latency;

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
		latency = read_clock() - due;
		if (latency > longest)
			longest = latency;
	}
	return longest;
}

static void run_load(const struct load *load, long long duration_ns)
{
	for (end_time = read_clock() + duration_ns; read_clock() < end_time;)
		load->step();
}

int main(int argc, char **argv)
{
	const struct load *load = loads;
	long long duration_ns;
	int ready[2];
	pid_t child;

	while (argc == 4 && load < loads + ARRAY_SIZE(loads) && strcmp(load->name, argv[1]))
		load++;
	if (argc != 4 || load == loads + ARRAY_SIZE(loads))
		errx(2, "usage: worst_cases LOAD MILLISECONDS gaps|wakeups");
	duration_ns = atol(argv[2]) * 1000000;
	if (!strcmp(argv[3], "gaps")) {
		load->prepare();
		/* No other thread's time is then taken for an interruption. */
		become_real_time();
		run_load(load, duration_ns);
		return printf("%lld\n", longest_gap) < 0;
	}
	if (pipe(ready) || (child = fork()) < 0)
		err(1, "fork");
	if (!child) {
		load->prepare();
		close(ready[1]);
		run_load(load, 2 * duration_ns);
		return 0;
	}
	close(ready[1]);
	if (read(ready[0], &(char){ 0 }, 1))
		err(1, "read");
	printf("%lld\n", measure_wakeups(duration_ns));
	return kill(child, SIGKILL) != 0;
}
