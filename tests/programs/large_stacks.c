// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Spins in stacks that a profiler cannot take with one look.
 *
 * Usage: large_stacks deep MILLISECONDS               300 frames below one of 100 KiB
 *        large_stacks deeper MILLISECONDS             the same, with another 300 frames above
 *        large_stacks forked MILLISECONDS             in a child, below frames that it never touches
 *        large_stacks libraries MILLISECONDS FILE     through any of 500 copies of the library FILE
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) static
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#define LIBRARY_COUNT 500

static long milliseconds;

static long read_milliseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

#define UNTIL_TIMEOUT for (long end = read_milliseconds() + milliseconds; read_milliseconds() < end;)

FUNCTION void leaf(void) { for (long turn = 0; turn < 20000; turn++) KEEP(0); }
FUNCTION void repeat_leaf(void) { UNTIL_TIMEOUT leaf(); }
FUNCTION void recurse(int depth, void (*then)(void)) { depth > 1 ? recurse(depth - 1, then) : then(); KEEP(0); }

FUNCTION void large_frame(void)
{
	char buffer[100 * 1024];

	KEEP(memset(buffer, 1, sizeof(buffer)));
	recurse(300, repeat_leaf);
	KEEP(buffer);
}

/* These lie far apart, so that the child maps none of its callers' code by running its own. */
#define DISTANT_FUNCTION __attribute__((aligned(128 * 1024))) FUNCTION

DISTANT_FUNCTION void start_worker(void)
{
	char path[4096];

	KEEP(memset(path, 1, sizeof(path)));
	if (!fork()) {
		repeat_leaf();
		_exit(0);
	}
	wait(NULL);
}

DISTANT_FUNCTION void serve(void)
{
	char line[8192];

	KEEP(memset(line, 1, sizeof(line)));
	start_worker();
	KEEP(line);
}

FUNCTION void call_libraries(const char *path)
{
	static void (*functions[LIBRARY_COUNT])(void (*)(void));
	int original = open(path, O_RDONLY);

	for (int index = 0; index < LIBRARY_COUNT; index++) {
		char name[32];
		void *library;
		int copy;

		snprintf(name, sizeof(name), "/tmp/callback%d", index);
		copy = creat(name, 0700);
		if (sendfile(copy, original, &(off_t){ 0 }, 1 << 20) < 0 || close(copy))
			err(1, "%s", name);
		if (!(library = dlopen(name, RTLD_NOW)))
			errx(1, "%s", dlerror());
		functions[index] = dlsym(library, "call_back");
	}
	UNTIL_TIMEOUT functions[rand() % LIBRARY_COUNT](leaf);
}

int main(int argc, char **argv)
{
	milliseconds = argc > 2 ? atol(argv[2]) : 0;
	if (argc == 3 && !strcmp(argv[1], "deep"))
		large_frame();
	else if (argc == 3 && !strcmp(argv[1], "deeper"))
		recurse(300, large_frame);
	else if (argc == 3 && !strcmp(argv[1], "forked"))
		serve();
	else if (argc == 4 && !strcmp(argv[1], "libraries"))
		call_libraries(argv[3]);
	else
		return 2;
	return 0;
}
