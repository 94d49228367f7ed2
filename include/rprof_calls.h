/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Controls librprof_calls, which counts the calls of code built with -finstrument-functions.
 *
 * A program needs none of this to be counted from start to exit. Any thread may call these
 * functions, also in a signal handler, and they leave errno alone.
 */
#ifndef RPROF_CALLS_H
#define RPROF_CALLS_H

#ifdef __cplusplus
extern "C" {
#endif

enum rprof_calls_scope {
	RPROF_CALLS_ALL,	/* Every thread, also those that start later. */
	RPROF_CALLS_THREAD,	/* The calling thread. */
};

/* Goes on counting calls and time. Earlier counts are kept. */
void rprof_calls_start(enum rprof_calls_scope scope);

/* Stops counting calls and time. */
void rprof_calls_stop(enum rprof_calls_scope scope);

/*
 * Writes the counts so far to @path, and goes on counting. With RPROF_CALLS_ALL, a @path of NULL
 * is the process's own recording, which works under any seccomp filter. Any other file is written
 * with the calling thread's own system calls and permissions.
 *
 * Returns 0, or a negative errno value.
 */
int rprof_calls_dump(enum rprof_calls_scope scope, const char *path);

#ifdef __cplusplus
}
#endif

#endif
