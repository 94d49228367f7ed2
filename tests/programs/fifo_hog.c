// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Leaves a child that spins at the highest SCHED_FIFO priority on one CPU, and prints its pid once
 * it runs there. With SECONDS, spins for that long itself instead.
 *
 * Usage: fifo_hog CPU [SECONDS]
 */
#define _GNU_SOURCE
#include <err.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double read_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((noipa)) static void spin_until(double end_time)
{
	while (read_clock() < end_time)
		for (int turn = 0; turn < 10000; turn++)
			__asm__ volatile(".rept 30; nop; .endr");
}

int main(int argc, char **argv)
{
	struct sched_param parameters = { .sched_priority = sched_get_priority_max(SCHED_FIFO) };
	cpu_set_t cpus;

	if (argc != 2 && argc != 3)
		errx(2, "usage: fifo_hog CPU [SECONDS]");
	switch (argc == 2 ? fork() : 0) {
	case -1:
		err(1, "fork");
	case 0:
		break;
	default:
		return 0;
	}
	CPU_ZERO(&cpus);
	CPU_SET(atoi(argv[1]), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) || sched_setscheduler(0, SCHED_FIFO, &parameters))
		err(1, "cannot run as SCHED_FIFO on CPU %s", argv[1]);
	printf("%d\n", getpid());
	fclose(stdout);
	spin_until(argc == 2 ? INFINITY : read_clock() + atof(argv[2]));
	return 0;
}
