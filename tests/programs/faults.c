// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Takes a known number of page faults: three times as many in one function as in another.
 *
 * Usage: faults PAGES
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void touch(long pages)
{
	long size = sysconf(_SC_PAGESIZE);
	volatile char *memory = mmap(NULL, pages * size, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
	for (long page = 0; page < pages; page++)
		memory[page * size] = 1;
	munmap((void *)memory, pages * size);
}

__attribute__((noipa)) void many_faults(long pages)
{
	touch(3 * pages);
	__asm__ volatile("");
}

__attribute__((noipa)) void few_faults(long pages)
{
	touch(pages);
	__asm__ volatile("");
}

int main(int count, char **words)
{
	many_faults(atol(words[1]));
	few_faults(atol(words[1]));
	return 0;
}
