// SPDX-License-Identifier: MIT OR Apache-2.0
/* A library that calls back into its program. */
void call_back(void (*function)(void))
{
	function();
	__asm__ volatile("");
}
