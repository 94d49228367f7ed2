// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Runs spin() from FILE, a copy of this program, of which it maps and reads only that one page. The
 * headers of FILE therefore stay out of the page cache.
 *
 * Usage: mapped_spin FILE
 */
#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_SIZE 4096

extern const char __ehdr_start[];

__attribute__((aligned(PAGE_SIZE), noinline)) void spin(long iterations)
{
	while (iterations--)
		__asm__ volatile("");
}

int main(int argc, char **argv)
{
	off_t offset = (const char *)spin - __ehdr_start;
	void *code;
	int file;

	if (argc != 2)
		errx(2, "usage: mapped_spin FILE");
	file = open(argv[1], O_RDONLY);
	code = mmap(NULL, PAGE_SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, offset);
	if (code == MAP_FAILED || madvise(code, PAGE_SIZE, MADV_RANDOM) || close(file))
		err(1, "cannot map %s", argv[1]);
	((void (*)(long))code)(50 * 1000 * 1000);
	return 0;
}
