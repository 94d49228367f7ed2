// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Records through the ioctls of /dev/profile, with nothing but the C header.
 *
 * Usage: client SECONDS [WORDS] >FILE
 *    as: client 5 'rate=4000 stacks=fp' >run.rprof
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "rust_profiler.h"

/* Copies one read's packets to standard output. Returns 0 at the end of the session. */
static ssize_t copy_packets(int device)
{
	static char packets[64 * RPROF_MAX_PACKET];
	ssize_t length = read(device, packets, sizeof(packets));

	if (length < 0)
		err(1, "cannot read %s", RPROF_DEVICE);
	if (fwrite(packets, 1, length, stdout) != (size_t)length || fflush(stdout))
		err(1, "cannot write the recording");
	return length;
}

static void copy_packets_for(int device, int seconds)
{
	struct itimerspec duration = { .it_value.tv_sec = seconds };
	struct pollfd packets_or_end[] = {
		{ .fd = device, .events = POLLIN },
		{ .fd = timerfd_create(CLOCK_MONOTONIC, 0), .events = POLLIN },
	};

	if (timerfd_settime(packets_or_end[1].fd, 0, &duration, NULL))
		err(1, "cannot set a timer");
	do {
		if (poll(packets_or_end, 2, -1) < 0)
			err(1, "cannot wait for packets");
	} while (!packets_or_end[1].revents && copy_packets(device));
}

int main(int argc, char **argv)
{
	const char *words = argc > 2 ? argv[2] : "";
	int seconds = argc > 1 ? atoi(argv[1]) : 0;
	struct rprof_start start = { 0 };
	struct rprof_status status;
	int device;

	if (argc > 3 || seconds <= 0 || strlen(words) >= sizeof(start.config) || isatty(STDOUT_FILENO))
		errx(2, "usage: client SECONDS [WORDS] >FILE");
	strcpy(start.config, words);

	device = open(RPROF_DEVICE, O_RDONLY);
	if (device < 0)
		err(1, "cannot open %s", RPROF_DEVICE);
	if (ioctl(device, RPROF_IOC_START, &start))
		errx(1, "cannot start: %s", start.error[0] ? start.error : strerror(errno));

	copy_packets_for(device, seconds);

	/* Closing would stop it too, but would lose what has not been read. */
	if (ioctl(device, RPROF_IOC_STOP))
		err(1, "cannot stop");
	while (copy_packets(device))
		;

	if (ioctl(device, RPROF_IOC_STATUS, &status))
		err(1, "cannot get the status");
	fprintf(stderr, "%llu samples of %llu ticks\n", (unsigned long long)status.books.recorded,
		(unsigned long long)status.books.due);
	return 0;
}
