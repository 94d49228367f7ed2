// SPDX-License-Identifier: MIT OR Apache-2.0
// Leaves functions by longjmp, then calls others with smaller, equal and larger frames.
#include "common.h"

static jmp_buf landing;

LEAF(small, 1)
LEAF(equal, 200)
LEAF(large, 90000)
REAL void jump(void) { longjmp(landing, 1); }
REAL void doomed(void) { FRAME(200); jump(); }
REAL void roomy(void) { FRAME(9000); jump(); }
REAL void dive(int depth) { depth ? dive(depth - 1) : jump(); }

REAL void by_name(void)
{
	if (!setjmp(landing))
		doomed();
	small();
	if (!setjmp(landing))
		doomed();
	equal();
	if (!setjmp(landing))
		doomed();
	large();
	if (!setjmp(landing))
		dive(3);
}

/* As a test harness does: all calls are made by one instruction. */
REAL void by_table(void)
{
	static void (*volatile const table[])(void) = { doomed, doomed, equal, doomed, roomy, large, roomy, small };

	REPEAT(8)
		if (!setjmp(landing))
			table[turn]();
}

/* Lands in an outer call of the function that jumps. */
REAL void nested(int depth)
{
	if (depth == 2 && setjmp(landing))
		return;
	depth ? nested(depth - 1) : longjmp(landing, 1);
}

int main(void)
{
	REPEAT(100) {
		by_name();
		by_table();
		nested(3);
		small();
	}
}
