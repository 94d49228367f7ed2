/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Spins in a function called SPIN for about so many milliseconds, then becomes COMMAND.
 *
 * Usage: twin_X MILLISECONDS [COMMAND...]
 *
 * Twins differ in that name alone, so they have the same code at the same addresses.
 */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

/* Work, not time, is fixed, so that a busy host does not cost samples. */
#define TURNS_IN_EMULATED_MILLISECOND 400000

__attribute__((noipa)) void SPIN(long milliseconds)
{
	for (long turn = milliseconds * TURNS_IN_EMULATED_MILLISECOND; turn > 0; turn--)
		__asm__ volatile("nop");
}

int main(int count, char **words)
{
	SPIN(count > 1 ? atol(words[1]) : 0);
	if (count > 2 && execvp(words[2], words + 2))
		err(1, "%s", words[2]);
	return 0;
}
