// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A function so long that, once the linker has moved it to address zero, it lies over all others.
 */
#define TIMES_8(code) code code code code code code code code

static volatile int unused;

static inline __attribute__((always_inline)) void phantom(void)
{
	unused++;
}

void discarded(void)
{
	TIMES_8(TIMES_8(TIMES_8(phantom(); phantom();)))
}

#include "plain.c"
