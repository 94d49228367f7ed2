// SPDX-License-Identifier: MIT OR Apache-2.0
// Two threads call one function at once.
#include "common.h"

#include <rprof_calls.h>

LEAF(leaf, 1)

REAL void *work(void *name)
{
	pthread_setname_np(pthread_self(), name);
	REPEAT(10000000)
		leaf();
	/* The collector reads the thread's name now, even if it has taken no sample. */
	assert(rprof_calls_dump(RPROF_CALLS_ALL, NULL) == 0);
	return NULL;
}

int main(void)
{
	pthread_t one, other;

	pthread_create(&one, NULL, work, "one");
	pthread_create(&other, NULL, work, "other");
	pthread_join(one, NULL);
	pthread_join(other, NULL);
}
