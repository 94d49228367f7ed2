// SPDX-License-Identifier: MIT OR Apache-2.0
// Executes its arguments as a subreaper, which adopts orphans as PID 1 does.
#include "common.h"

#include <sys/prctl.h>

int main(int argument_count, char **arguments)
{
	assert(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
	return execv(arguments[1], arguments + 1);
}
