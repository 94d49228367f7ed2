// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Keeps reshaping the tree of its mappings, some of them code, from two threads.
 *
 * Usage: remap SECONDS
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PLACES	300
#define RUN	24

static time_t end;

static void *remap(void *unused)
{
	size_t page = getpagesize(), step = 2 * page;
	char *area = mmap(NULL, PLACES * step, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned int seed = 1;

	while (time(NULL) < end) {
		char *run = area + rand_r(&seed) % (PLACES - RUN) * step;

		mmap(run, RUN * step, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		for (int i = 0; i < RUN; i++) {
			int file = open("/proc/self/exe", O_RDONLY);
			int protection = PROT_READ | (rand_r(&seed) % 16 ? 0 : PROT_EXEC);

			if (mmap(run + i * step, page, protection, MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED)
				exit(1);
			close(file);
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t other;

	end = time(NULL) + (argc > 1 ? atoi(argv[1]) : 1);
	if (pthread_create(&other, NULL, remap, NULL))
		return 1;
	remap(NULL);
	return pthread_join(other, NULL);
}
