// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Spins, and makes system calls, with a stack pointer and a frame pointer that could be anything.
 *
 * Usage: wild SEED
 */
#include <stdlib.h>
#include <sys/syscall.h>

static void spin(unsigned long sp, unsigned long fp)
{
	long turns = 20000;

#ifdef __aarch64__
	__asm__ volatile("mov x9, x29; mov x10, sp; mov x29, %2; mov sp, %1\n"
			 "1: subs %0, %0, 1; b.ne 1b\n"
			 "mov x8, %3; svc 0; mov x29, x9; mov sp, x10"
			 : "+&r"(turns) : "r"(sp), "r"(fp), "i"(SYS_sched_yield)
			 : "x0", "x8", "x9", "x10", "cc", "memory");
#else
	__asm__ volatile("mov %%rbp, %%r9; mov %%rsp, %%r10; mov %2, %%rbp; mov %1, %%rsp\n"
			 "1: dec %0; jnz 1b\n"
			 "mov %3, %%eax; syscall; mov %%r9, %%rbp; mov %%r10, %%rsp"
			 : "+&S"(turns) : "D"(sp), "d"(fp), "i"(SYS_sched_yield)
			 : "rax", "rcx", "r9", "r10", "r11", "cc", "memory");
#endif
}

static unsigned long pointer(void)
{
	static char data[4096];
	unsigned long near[] = {
		0, (unsigned long)__builtin_frame_address(0), (unsigned long)data, (unsigned long)spin,
		1UL << 47, 1UL << 48, 1UL << 63, 0xffff800080000000, 0xffffffff81000000,
		(unsigned long)mrand48() << 32,
	};

	return near[lrand48() % (sizeof(near) / sizeof(*near))] + (mrand48() >> (16 + lrand48() % 16));
}

int main(int count, char **words)
{
	srand48(atol(words[1]));
	for (int round = 0; round < 200; round++)
		spin(pointer(), pointer());
	return 0;
}
