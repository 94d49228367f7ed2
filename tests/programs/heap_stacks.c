// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Runs on stacks in the heap, beside numbers that look like addresses of its code.
 *
 * Usage: heap_stacks shares ROUNDS    two coroutines, of which one does three times the other's work
 *        heap_stacks numbers          prints the numbers that must not be in a recording
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define FUNCTION __attribute__((noipa)) static
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define SPIN(turns) for (long turn = 0; turn < (turns); turn++) KEEP(0)

#define STACK_SIZE	(64 * 1024)
#define NUMBER_COUNT	64

#ifdef __aarch64__
#define CALL "bl"
#else
#define CALL "call"
#endif

/* Code that never runs: instructions that follow no call, and then some that follow one. */
extern char no_calls[], only_calls[];
__asm__(".pushsection .text\n.balign 4\n.fill 16, 1, 0\nno_calls: .fill 512, 1, 0\n"
	"only_calls: .rept 80\n" CALL " only_calls\n.endr\n.popsection");

static ucontext_t scheduler, coroutines[2];

FUNCTION void short_work(void) { SPIN(100000); }
FUNCTION void long_work(void) { SPIN(300000); }
FUNCTION void run_short(void) { for (;;) { short_work(); swapcontext(&coroutines[0], &scheduler); } }
FUNCTION void run_long(void) { for (;;) { long_work(); swapcontext(&coroutines[1], &scheduler); } }

static void make_coroutine(ucontext_t *coroutine, void (*function)(void), void *stack)
{
	getcontext(coroutine);
	coroutine->uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_SIZE };
	coroutine->uc_link = &scheduler;
	makecontext(coroutine, function, 0);
}

static void run_shares(long round_count)
{
	make_coroutine(&coroutines[0], run_short, malloc(STACK_SIZE));
	make_coroutine(&coroutines[1], run_long, malloc(STACK_SIZE));
	while (round_count--) {
		swapcontext(&scheduler, &coroutines[0]);
		swapcontext(&scheduler, &coroutines[1]);
	}
}

/* Its frame record leads to `numbers`, as one does where a caller keeps no frame pointer. */
FUNCTION void spin_below(char **numbers)
{
	void *volatile *record = __builtin_frame_address(0), *caller = *record;

	*record = numbers;
	SPIN(5000000);
	*record = caller;
}

/* Its stack holds numbers that lie in code, but follow no call. */
FUNCTION void hold_numbers(void)
{
	char *numbers[NUMBER_COUNT];

	for (int index = 0; index < NUMBER_COUNT; index++)
		numbers[index] = no_calls + 4 * index + index % 4 / 3;
	spin_below(numbers);
	KEEP(numbers);
}

FUNCTION void in_coroutine(void) { hold_numbers(); KEEP(0); }
FUNCTION void in_handler(int number) { hold_numbers(); KEEP(0); }

static void run_numbers(void)
{
	/* Directly above the stack lie numbers that are return addresses in all but their use. */
	struct { char stack[STACK_SIZE]; char *numbers[4 * NUMBER_COUNT]; } *heap = malloc(sizeof(*heap));
	struct sigaction action = { .sa_handler = in_handler, .sa_flags = SA_ONSTACK };

	for (int index = 0; index < 4 * NUMBER_COUNT; index++)
		heap->numbers[index] = only_calls + index;
	hold_numbers();
	make_coroutine(&coroutines[0], in_coroutine, heap->stack);
	swapcontext(&scheduler, &coroutines[0]);
	sigaltstack(&(stack_t){ .ss_sp = heap->stack, .ss_size = STACK_SIZE }, NULL);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	printf("%lu %lu\n", (unsigned long)no_calls, (unsigned long)only_calls + 4 * NUMBER_COUNT);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "shares"))
		run_shares(atol(argv[2]));
	else if (argc == 2 && !strcmp(argv[1], "numbers"))
		run_numbers();
	else
		return 2;
	return 0;
}
