// SPDX-License-Identifier: MIT OR Apache-2.0
// Spends its CPU time at the bottom of direct and of mutual recursion, and sleeps in between.
#include "common.h"

REAL void nap(void) { usleep(100000); }
REAL void heavy(void) { burn(600000); }
REAL void direct(int depth) { depth ? direct(depth - 1) : heavy(); }
REAL void pong(int depth);
REAL void ping(int depth) { pong(depth - 1); }
REAL void pong(int depth) { depth ? ping(depth) : burn(250000); }

int main(void)
{
	direct(50);
	nap();
	ping(50);
}
