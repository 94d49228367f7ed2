// SPDX-License-Identifier: MIT OR Apache-2.0
// Leaves its folder, makes some calls and waits for ever.
#include "common.h"

LEAF(serve, 1)

int main(void)
{
	assert(chdir("/") == 0);
	closefrom(0);
	REPEAT(1234)
		serve();
	pause();
}
