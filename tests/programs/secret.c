// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Keeps its argument on its stack, at every alignment and in registers, while it spins.
 *
 * Usage: secret TEXT
 */
#include <string.h>
#include <unistd.h>

__attribute__((noipa)) static void holds_secret(const char *text, int levels)
{
	char copies[256];
	unsigned long word;

	for (unsigned int at = 0; at < sizeof(copies); at++)
		copies[at] = text[(at + levels) % strlen(text)];
	memcpy(&word, text, sizeof(word));
	if (levels)
		holds_secret(text, levels - 1);
	for (long turn = 0; turn < 1000000; turn++)
		__asm__ volatile("" : : "r"(copies), "r"(word) : "memory");
}

int main(int argc, char **argv)
{
	holds_secret(argv[1], 8);
	return 0;
}
