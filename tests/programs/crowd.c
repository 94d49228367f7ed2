// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Crowds of threads and processes, for benchmarks.
 *
 * Usage: crowd threads COUNT TURNS    take so many short turns each; prints the nanoseconds of all
 *        crowd processes COUNT TURNS  the same
 *        crowd asleep COUNT           leaves so many processes asleep
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static pthread_barrier_t *gate;
static long turns;

/* Nobody starts or ends while the clock runs. */
static void *take_turns(void *seed)
{
	unsigned long state = (unsigned long)seed;

	pthread_barrier_wait(gate);
	pthread_barrier_wait(gate);
	for (long turn = 0; turn < turns; turn++) {
		state = outer(state, 10, 50);
		sched_yield();
	}
	pthread_barrier_wait(gate);
	pthread_barrier_wait(gate);
	return NULL;
}

static int start_process(void *(*work)(void *), void *seed)
{
	pid_t child = fork();

	if (!child)
		_exit(work(seed) != NULL);
	return child < 0;
}

static int start_thread(void *(*work)(void *), void *seed)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 * 1024);
	return pthread_create(&thread, &small, work, seed);
}

static void *sleep_for_good(void *unused)
{
	pause();
	return NULL;
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? atol(argv[2]) : 0;
	int is_asleep = argc == 3 && !strcmp(argv[1], "asleep");
	pthread_barrierattr_t shared;
	long long start, elapsed;

	if (count <= 0 || (argc != 4 && !is_asleep))
		return 2;
	turns = is_asleep ? 0 : atol(argv[3]);
	gate = mmap(NULL, sizeof(*gate), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(gate, &shared, count + 1);
	for (long i = 0; i < count; i++)
		if ((strcmp(argv[1], "threads") ? start_process : start_thread)(
			    is_asleep ? sleep_for_good : take_turns, (void *)i))
			return 1;
	if (is_asleep)
		return 0;
	pthread_barrier_wait(gate);
	start = now();
	pthread_barrier_wait(gate);
	pthread_barrier_wait(gate);
	elapsed = now() - start;
	pthread_barrier_wait(gate);
	while (wait(NULL) > 0)
		;
	return printf("%lld\n", elapsed) < 0;
}
