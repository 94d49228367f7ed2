// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Spins for ever in code that it generates at 0x10000000, as a JIT would. It writes no map.
 */
#include <err.h>
#include <string.h>
#include <sys/mman.h>

#if defined(__aarch64__)
static const unsigned char jump_to_self[] = { 0x00, 0x00, 0x00, 0x14 };
#else
static const unsigned char jump_to_self[] = { 0xeb, 0xfe };
#endif

int main(void)
{
	char *code = mmap((void *)0x10000000, sizeof(jump_to_self), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	if (code == MAP_FAILED)
		err(1, "mmap");
	memcpy(code, jump_to_self, sizeof(jump_to_self));
	__builtin___clear_cache(code, code + sizeof(jump_to_self));
	((void (*)(void))code)();
}
