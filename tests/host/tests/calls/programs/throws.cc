// SPDX-License-Identifier: MIT OR Apache-2.0
// Leaves functions by exceptions, for which clang calls no exit hook.
#include "common.h"

extern "C" {
LEAF(small, 1)
LEAF(large, 9000)
REAL void thrower(void) { throw 1; }
REAL void passer(void) { FRAME(200); thrower(); }
INLINED void melted(void) { thrower(); }
INLINED void survivor(void) { try { passer(); } catch (int) { small(); } }

REAL void catcher(void)
{
	try { passer(); } catch (int) { small(); }
	try { passer(); } catch (int) {}
	large();
	survivor();
	REPEAT(2)
		try { melted(); } catch (int) {}
	small();
}
}

int main()
{
	REPEAT(100)
		catcher();
	small();
}
