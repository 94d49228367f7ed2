// SPDX-License-Identifier: MIT OR Apache-2.0
// Starts, stops and dumps. It is run with counting stopped.
#include "common.h"

#include <rprof_calls.h>

LEAF(unseen, 1)
LEAF(seen, 1)
LEAF(late, 1)

REAL void *other(void *unused)
{
	seen();
	rprof_calls_stop(RPROF_CALLS_THREAD);
	unseen();
	assert(rprof_calls_dump(RPROF_CALLS_THREAD, "other.rprof") == 0);
	return NULL;
}

REAL void *idle(void *unused) { unseen(); return NULL; }

UNCOUNTED static void run(void *(*body)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, body, NULL);
	pthread_join(thread, NULL);
}

int main(void)
{
	unseen();
	rprof_calls_start(RPROF_CALLS_THREAD);
	seen();
	run(idle);
	rprof_calls_start(RPROF_CALLS_ALL);
	run(other);
	seen();
	assert(rprof_calls_dump(RPROF_CALLS_ALL, "early.rprof") == 0);
	assert(rprof_calls_dump(RPROF_CALLS_ALL, "no/such/folder") == -ENOENT);
	assert(rprof_calls_dump(RPROF_CALLS_THREAD, NULL) == -EINVAL);
	late();
	rprof_calls_stop(RPROF_CALLS_ALL);
	unseen();
	assert(rprof_calls_dump(RPROF_CALLS_ALL, NULL) == 0);
	raise(SIGKILL);
}
