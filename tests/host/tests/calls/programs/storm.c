// SPDX-License-Identifier: MIT OR Apache-2.0
// Signals interrupt the hooks themselves, and call what was being called. Prints how many turns it made.
#include "common.h"

#include <sys/time.h>

#define SIGNALS 2000

static volatile sig_atomic_t signals;

UNCOUNTED static void alarm_soon(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100 }, NULL);
}

LEAF(leaf, 1)
REAL void shared(void) { leaf(); leaf(); }
REAL void handler(int number) { shared(); signals++; }

int main(void)
{
	long turns = 0;

	signal(SIGALRM, handler);
	while (signals < SIGNALS) {
		int before = signals;

		for (alarm_soon(); signals == before; turns++)
			shared();
	}
	printf("%ld\n", turns);
}
