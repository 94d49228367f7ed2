// SPDX-License-Identifier: MIT OR Apache-2.0
// Checks that it is left alone while it is sampled and saved, and ends by pthread_exit.
#include "common.h"

#include <fcntl.h>
#include <poll.h>

LEAF(leaf, 1)

REAL void *work(void *first)
{
	sigset_t none, all, pending;
	long end;
	int lowest;

	/* pthread_exit itself opens a library. */
	pthread_join((pthread_t)first, NULL);
	end = microseconds(CLOCK_MONOTONIC) + 700000;
	lowest = open("/dev/null", O_RDONLY);
	sigemptyset(&none);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	while (microseconds(CLOCK_MONOTONIC) < end) {
		REPEAT(200)
			assert(close(lowest) == 0 && open("/dev/null", O_RDONLY) == lowest);
		assert(sigpending(&pending) == 0 && sigisemptyset(&pending));
		assert(ppoll(NULL, 0, &(struct timespec){ .tv_nsec = 300000 }, &none) == 0);
	}
	printf("done\n");
	return NULL;
}

int main(void)
{
	pthread_t thread;

	errno = EDOM;
	leaf();
	assert(errno == EDOM);
	pthread_create(&thread, NULL, work, (void *)pthread_self());
	pthread_exit(NULL);
}
