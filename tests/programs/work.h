/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The benchmarks' clock, and their calls on a stack that keeps changing. */
#include <time.h>

#define NO_INLINE __attribute__((noipa))

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static unsigned long next(unsigned long state)
{
	return state * 6364136223846793005 + 1442695040888963407;
}

NO_INLINE static unsigned long leaf(unsigned long state)
{
	for (int turn = 0; turn < 200; turn++)
		state = next(state) ^ (state >> 9);
	return state;
}

/* Each frame has locals, and the last few choose between two calls. */
NO_INLINE static unsigned long descend(unsigned long state, int depth)
{
	volatile unsigned long locals[9];

	locals[depth % 9] = state;
	if (!depth)
		return leaf(state) + locals[0];
	if (depth < 4 && next(state) >> 63)
		return descend(next(state), depth - 1) ^ locals[depth % 9];
	return descend(next(state), depth - 1) + locals[depth % 9];
}

NO_INLINE static unsigned long outer(unsigned long state, int depth, long rounds)
{
	volatile unsigned long locals[9];

	locals[0] = state;
	if (depth)
		return outer(state, depth - 1, rounds) + locals[0];
	while (rounds--)
		state = descend(next(state), 4 + (state >> 61));
	return state;
}
