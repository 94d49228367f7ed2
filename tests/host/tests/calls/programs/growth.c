// SPDX-License-Identifier: MIT OR Apache-2.0
// Outgrows every table. With an argument, signal handlers do so meanwhile, and it prints their number.
#include "common.h"

#include <sys/time.h>

typedef void node(void *next);

#define TEN(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) \
	each(n##5) each(n##6) each(n##7) each(n##8) each(n##9)
#define HUNDRED(each) TEN(each, 0) TEN(each, 1) TEN(each, 2) TEN(each, 3) TEN(each, 4) \
	TEN(each, 5) TEN(each, 6) TEN(each, 7) TEN(each, 8) TEN(each, 9)
#define DEFINE(n) REAL void node##n(void *next) { if (next) ((node *)next)(NULL); }
#define LIST(n) node##n,

HUNDRED(DEFINE)
static node *const nodes[] = { HUNDRED(LIST) };

LEAF(leaf, 1)
REAL void *brief(void *unused) { leaf(); return NULL; }

#define MAX_SIGNAL_COUNT 20000

static _Atomic int signal_count;

UNCOUNTED static void arm_timer(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 30 }, NULL);
}

UNCOUNTED static void handle_alarm(int number)
{
	int index = signal_count++;

	nodes[index % 100](nodes[index / 100 % 100]);
	if (index < MAX_SIGNAL_COUNT)
		arm_timer();
}

int main(int argument_count, char **arguments)
{
	pthread_t thread;

	if (argument_count > 1) {
		signal(SIGALRM, handle_alarm);
		arm_timer();
	}
	REPEAT(2 * 100 * 100)
		nodes[turn % 100](nodes[turn / 100 % 100]);
	REPEAT(1000) {
		pthread_create(&thread, NULL, brief, NULL);
		pthread_join(thread, NULL);
	}
	signal(SIGALRM, SIG_IGN);
	printf("%d\n", signal_count);
}
