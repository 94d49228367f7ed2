// SPDX-License-Identifier: MIT OR Apache-2.0
/* A 32-bit program that spins and ends. It needs no C library, as the SDK has none for it. */

__attribute__((noinline)) void spins(void)
{
	for (long turn = 0; turn < 5000000; turn++)
		__asm__ volatile("nop");
}

void _start(void)
{
	spins();
#ifdef __arm__
	__asm__ volatile("mov r0, #0; mov r7, #1; svc #0");
#else
	__asm__ volatile("mov $0, %ebx; mov $1, %eax; int $0x80");
#endif
}
