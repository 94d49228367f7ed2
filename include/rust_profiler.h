/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The ioctls of /dev/profile. Documentation/module.md describes them in full.
 */
#ifndef RUST_PROFILER_H
#define RUST_PROFILER_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define RPROF_DEVICE		"/dev/profile"

/* A read returns whole packets, and needs a buffer of at least this size. */
#define RPROF_MAX_PACKET	1440

struct rprof_start {
	/* In: key=value words. A key that is left out has its built-in default. */
	char config[4096];
	/* Out: why the session did not start. */
	char error[256];
};

/* What became of every tick: due is the sum of the others. */
struct rprof_books {
	__u64 due;
	__u64 recorded;
	__u64 filtered;
	__u64 missed;
	__u64 throttled;
	__u64 lost;
};

#define RPROF_STATE_IDLE	0	/* nobody is sampling */
#define RPROF_STATE_SAMPLING	1	/* this descriptor's session is */
#define RPROF_STATE_BUSY	2	/* another descriptor's session is */

/* The running session, or else the last one. */
struct rprof_status {
	__u32 state;
	__u32 rate;			/* ticks a second on each CPU */
	__u32 session;			/* as in its packets */
	__u32 owner;			/* the process that started it */
	struct rprof_books books;	/* of all CPUs together */
};

/* Starts a session that belongs to this descriptor. */
#define RPROF_IOC_START		_IOWR('p', 0xe0, struct rprof_start)
/* Stops it. Reads return what is left, then end of file. */
#define RPROF_IOC_STOP		_IO('p', 0xe1)
#define RPROF_IOC_STATUS	_IOR('p', 0xe2, struct rprof_status)

#endif
