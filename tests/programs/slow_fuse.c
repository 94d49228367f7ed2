// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Mounts a FUSE file system over the regular file MOUNT_POINT, with the contents of FILE, and prints
 * the pid of its daemon. That sleeps for DELAY_MS before it answers each read at offset 0.
 *
 * Usage: slow_fuse FILE MOUNT_POINT DELAY_MS
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static int device, file;
static struct timespec delay;

static void send_reply(const struct fuse_in_header *request, int error, void *body, size_t size)
{
	struct fuse_out_header header = {
		.len = sizeof(header) + size,
		.error = -error,
		.unique = request->unique,
	};
	struct iovec parts[] = { { &header, sizeof(header) }, { body, size } };

	if (writev(device, parts, 2) < 0)
		err(1, "cannot reply to opcode %u", request->opcode);
}

static void handle_request(const struct fuse_in_header *request)
{
	static char data[1 << 20];
	const struct fuse_read_in *range = (const void *)(request + 1);
	struct fuse_init_out init = { .major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION };
	struct fuse_attr_out attributes = {
		.attr_valid = 3600,
		.attr = { .ino = 1, .size = lseek(file, 0, SEEK_END), .mode = S_IFREG | 0755, .nlink = 1 },
	};
	struct fuse_open_out opened = { 0 };
	ssize_t length;

	switch (request->opcode) {
	case FUSE_INIT:
		return send_reply(request, 0, &init, sizeof(init));
	case FUSE_GETATTR:
		return send_reply(request, 0, &attributes, sizeof(attributes));
	case FUSE_OPEN:
		return send_reply(request, 0, &opened, sizeof(opened));
	case FUSE_READ:
		/* A child sleeps, so that the other requests are answered meanwhile. */
		if (range->offset == 0) {
			if (fork())
				return;
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			nanosleep(&delay, NULL);
		}
		length = pread(file, data, range->size, range->offset);
		send_reply(request, length < 0 ? EIO : 0, data, length < 0 ? 0 : length);
		if (range->offset == 0)
			_exit(0);
		return;
	default:
		return send_reply(request, ENOSYS, NULL, 0);
	}
}

int main(int argc, char **argv)
{
	static union {
		struct fuse_in_header header;
		char bytes[FUSE_MIN_READ_BUFFER * 2];
	} request;
	struct stat status;
	char options[128];
	pid_t daemon_pid;

	if (argc != 4)
		errx(2, "usage: slow_fuse FILE MOUNT_POINT DELAY_MS");
	delay = (struct timespec){ atol(argv[3]) / 1000, atol(argv[3]) % 1000 * 1000000 };
	file = open(argv[1], O_RDONLY);
	device = open("/dev/fuse", O_RDWR);
	snprintf(options, sizeof(options), "fd=%d,rootmode=%o,user_id=0,group_id=0", device, S_IFREG);
	if (file < 0 || device < 0 || mount("slow", argv[2], "fuse", MS_RDONLY, options))
		err(1, "cannot mount %s on %s", argv[1], argv[2]);

	daemon_pid = fork();
	if (daemon_pid == 0) {
		close(STDOUT_FILENO);
		while (read(device, &request, sizeof(request)) > 0)
			handle_request(&request.header);
		return 0;
	}
	/* The root inode has no size until its attributes have been fetched. */
	if (daemon_pid < 0 || stat(argv[2], &status))
		err(1, "cannot start the daemon");
	printf("%d\n", daemon_pid);
	return 0;
}
