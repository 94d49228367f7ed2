// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Fixed amounts of work for benchmarks. Prints the nanoseconds that the work took.
 *
 * Usage: load user ROUNDS         calls about 20 frames deep, on a stack that keeps changing
 *        load deep ROUNDS         the same, under 500 more frames
 *        load kernel ROUNDS       system calls
 *        load run COUNT COMMAND…  runs COMMAND so many times, with its output discarded
 *        load scatter PAGES       leaves so many pages of tmpfs, with a free page between each two
 *        load read SIZE FILE FROM reads FILE, SIZE bytes at a time, and also prints how many it got
 *        load since TIME          prints the nanoseconds since the monotonic clock showed TIME
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static void run(long count, char **command)
{
	while (count--) {
		int status;

		if (!fork()) {
			dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
			execvp(command[0], command);
			_exit(127);
		}
		if (wait(&status) < 0 || status)
			exit(1);
	}
}

static void scatter(long pages)
{
	static char page[4096];
	int files[] = { creat("/tmp/kept", 0600), creat("/tmp/freed", 0600) };

	for (long i = 0; i < 2 * pages; i++)
		if (write(files[i % 2], page, sizeof(page)) < 0)
			exit(1);
	unlink("/tmp/freed");
	close(files[1]);
}

static int time_reading(long size, const char *path, long from)
{
	char *buffer = memset(malloc(size), 1, size);
	long long start = now(), total = 0;
	int file = open(path, O_RDONLY);
	ssize_t got;

	if (from)
		lseek(file, from, SEEK_SET);
	while ((got = read(file, buffer, size)) > 0)
		total += got;
	close(file);
	return got < 0 || printf("%lld %lld\n", now() - start, total) < 0;
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? atol(argv[2]) : 0;
	long long start = now();

	if (argc < 3 || count < 0)
		return 2;
	if (!strcmp(argv[1], "user"))
		outer(1, 10, count);
	else if (!strcmp(argv[1], "deep"))
		outer(1, 510, count);
	else if (!strcmp(argv[1], "since"))
		start = count;
	else if (!strcmp(argv[1], "kernel"))
		while (count--)
			access("/usr/bin/busybox", R_OK);
	else if (!strcmp(argv[1], "run") && argc > 3)
		run(count, argv + 3);
	else if (!strcmp(argv[1], "scatter"))
		scatter(count);
	else if (!strcmp(argv[1], "read") && argc > 4)
		return time_reading(count, argv[3], atol(argv[4]));
	else
		return 2;
	return printf("%lld\n", now() - start) < 0;
}
