/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Spins in stacks of known shapes, one after another. Each shapes_*.c builds it another way.
 *
 * Every function has one caller, so a test can tell any frame that is invented or left out.
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) static

/* About ten million instructions. The count is in a register, so the function needs no stack. */
#define TURNS 4000000
#define SPIN() for (long turn = 0; turn < TURNS; turn++) __asm__ volatile("nop")
/* Follows a call that must not become a jump. */
#define STAY() __asm__ volatile("")
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

FUNCTION void leaf(void) { SPIN(); }
FUNCTION void mid(void) { leaf(); STAY(); }

FUNCTION void brief(void) { STAY(); }
FUNCTION void after_call(void) { brief(); SPIN(); }

/* Its first few samples are truncated while the stack is learned. */
FUNCTION void deep_leaf(void) { SPIN(); SPIN(); SPIN(); }
FUNCTION void deep(int levels) { levels > 1 ? deep(levels - 1) : deep_leaf(); STAY(); }

FUNCTION void big_leaf(void) { SPIN(); SPIN(); }
FUNCTION void big(void)
{
	char room[100 * 1024];

	memset(room, 1, sizeof(room));
	KEEP(room);
	big_leaf();
	KEEP(room);
}

FUNCTION void realigned_leaf(void) { SPIN(); }
FUNCTION void realigned(int size)
{
	char aligned[64] __attribute__((aligned(64))), *room = alloca(size);

	KEEP(aligned);
	KEEP(room);
	realigned_leaf();
	KEEP(room);
}

/* Short calls, so that many samples fall into prologues and epilogues. */
FUNCTION long churn_leaf(long n) { return n + 1; }
FUNCTION long churn_inner(long n) { return churn_leaf(n) * churn_leaf(n + 1) + n; }
FUNCTION long churn_outer(long n) { return churn_inner(n) + n; }
FUNCTION void churn(void)
{
	for (long turn = 0; turn < TURNS / 4; turn++)
		churn_outer(turn);
}

FUNCTION void in_kernel(void)
{
	for (long turn = 0; turn < TURNS / 1000; turn++)
		syscall(SYS_faccessat, -1, "/", F_OK);
}

FUNCTION void in_vdso(void)
{
	struct timespec now;

	for (long turn = 0; turn < TURNS / 10; turn++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

FUNCTION int compare(const void *one, const void *other) { SPIN(); return one < other; }
FUNCTION void sorts(void)
{
	long pair[2] = { 0 };

	qsort(pair, 2, sizeof(*pair), compare);
}

FUNCTION void handler_leaf(void) { SPIN(); }
FUNCTION void handler(int number) { handler_leaf(); STAY(); }
FUNCTION void raises(void) { signal(SIGUSR1, handler); raise(SIGUSR1); STAY(); }

FUNCTION void thread_leaf(void) { SPIN(); }
FUNCTION void *thread_main(void *unused) { thread_leaf(); return NULL; }
FUNCTION void joins(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, thread_main, NULL);
	pthread_join(thread, NULL);
}

FUNCTION void at_exit(void) { SPIN(); }
FUNCTION __attribute__((noreturn)) void last(void) { SPIN(); exit(0); }
/* Its return address is the first byte past its end. */
FUNCTION void ends_in_call(void) { last(); }

int main(void)
{
	atexit(at_exit);
	mid();
	after_call();
	deep(300);
	big();
	realigned(100);
	churn();
	in_kernel();
	in_vdso();
	sorts();
	raises();
	joins();
	ends_in_call();
}
