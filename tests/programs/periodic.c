// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A 1 kHz loop that keeps to the clock: a fifth of each period in one function, the rest in another.
 *
 * Usage: periodic PERIODS PHASE_US
 */
#include <stdlib.h>
#include <time.h>

#define PERIOD 1000000L

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static inline __attribute__((always_inline)) void spin_until(long end)
{
	while (now() < end)
		for (int turn = 0; turn < 100; turn++)
			__asm__ volatile(".rept 30; nop; .endr");
}

__attribute__((noipa)) static void short_part(long end) { spin_until(end); }
__attribute__((noipa)) static void long_part(long end) { spin_until(end); }

int main(int argc, char **argv)
{
	long start = now() / PERIOD * PERIOD + 1000 * atol(argv[2]);

	for (long periods = atol(argv[1]); periods; periods--, start += PERIOD) {
		short_part(start + PERIOD / 5);
		long_part(start + PERIOD);
	}
	return 0;
}
