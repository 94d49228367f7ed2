// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Spends three quarters of its time in one function and a quarter in another.
 *
 * Usage: split [SECONDS]
 */
#include <stdlib.h>
#include <time.h>

#define TURNS 100000

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void spin(unsigned long turns)
{
	while (turns--)
		sink += turns;
}

__attribute__((noipa, aligned(64))) void three_quarters(unsigned long turns)
{
	spin(turns);
}

__attribute__((noipa, aligned(64))) void one_quarter(unsigned long turns)
{
	spin(turns);
}

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	double end = cpu_seconds() + (argc > 1 ? atof(argv[1]) : 2);

	while (cpu_seconds() < end) {
		three_quarters(3 * TURNS);
		one_quarter(TURNS);
	}
	return 0;
}
