// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Spins for ever in two named threads, a forked child and a process that has renamed itself.
 * Prints a line once they all do.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SPINNER(name) \
	__attribute__((noipa)) static void *name(void *unused) { for (;;); return unused; }

SPINNER(in_reader)
SPINNER(in_writer)
SPINNER(in_child)
SPINNER(in_renamed)

static void start(const char *name, void *(*function)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, function, NULL);
	pthread_setname_np(thread, name);
}

int main(void)
{
	if (!fork())
		in_child(NULL);
	prctl(PR_SET_NAME, "renamed");
	if (!fork())
		in_renamed(NULL);
	prctl(PR_SET_NAME, "family");
	start("reader", in_reader);
	start("writer", in_writer);
	puts("ready");
	fflush(stdout);
	return pause();
}
