// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Runs for a second at the very edges of functions, or with an argument, in the vdso.
 */
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))

FUNCTION void before(void) { __asm__ volatile("nop"); }
/* One instruction, so a step back from it is in the function before. */
FUNCTION _Noreturn void first_instruction(void) { for (;;); }
/* Its return address is the start of the function after. */
FUNCTION void last_call(void) { first_instruction(); }
FUNCTION void after(void) { __asm__ volatile("nop"); }

FUNCTION void ask_time(void)
{
	for (struct timespec now;;)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

static void leave(int signal)
{
	_exit(0);
}

int main(int count, char **words)
{
	signal(SIGALRM, leave);
	alarm(1);
	count > 1 ? ask_time() : last_call();
	return 1;
}
