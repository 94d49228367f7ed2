/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the programs whose calls are counted share. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define REAL __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))
#define UNCOUNTED __attribute__((no_instrument_function))

/* Takes so many bytes of stack, and leaves them as they are. */
#define FRAME(bytes) char frame[bytes]; __asm__ volatile("" : : "r"(frame) : "memory")
#define LEAF(name, bytes) REAL void name(void) { FRAME(bytes); }
#define REPEAT(times) for (volatile long turn = 0; turn < (times); turn = turn + 1)

UNCOUNTED static inline long microseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Uses so many microseconds of CPU time in the calling function. */
UNCOUNTED static inline void burn(long length)
{
	long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + length;

	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < end)
		REPEAT(5000);
}
