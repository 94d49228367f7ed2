// SPDX-License-Identifier: MIT OR Apache-2.0
/* Spins with a frame pointer that leads in a circle, and with one that leads to no memory. */

#define FUNCTION __attribute__((noipa)) static

static inline __attribute__((always_inline)) void spin_with_frame_pointer(void *pointer)
{
	long turns = 5000000;

#ifdef __aarch64__
	__asm__ volatile("mov x9, x29; mov x29, %1; 1: subs %0, %0, 1; b.ne 1b; mov x29, x9"
			 : "+&r"(turns) : "r"(pointer) : "x9", "cc", "memory");
#else
	__asm__ volatile("mov %%rbp, %%r9; mov %1, %%rbp; 1: dec %0; jnz 1b; mov %%r9, %%rbp"
			 : "+&r"(turns) : "r"(pointer) : "r9", "cc", "memory");
#endif
}

FUNCTION void nothing(void) { __asm__ volatile(""); }

FUNCTION void cyclic(void)
{
	void *record[2] __attribute__((aligned(16))) = { record, __builtin_return_address(0) };

	nothing();
	spin_with_frame_pointer(record);
}

FUNCTION void unmapped(void)
{
	nothing();
	spin_with_frame_pointer((void *)0x10000);
}

int main(void)
{
	cyclic();
	unmapped();
	return 0;
}
