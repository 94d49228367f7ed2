// SPDX-License-Identifier: MIT OR Apache-2.0
// Has children in four ways, each of which calls a function of its own.
#include "common.h"

LEAF(in_parent, 1)
LEAF(before_exit, 1)
LEAF(before_quick_exit, 1)
LEAF(after_exec, 1)

int main(int count, char **words)
{
	int status;

	if (count > 1) {
		after_exec();
		return 0;
	}
	in_parent();
	if (!fork()) {
		REPEAT(2)
			before_exit();
		exit(0);
	}
	if (!fork()) {
		REPEAT(3)
			before_quick_exit();
		_exit(0);
	}
	if (!fork())
		execl(words[0], words[0], "again", NULL);
	if (!vfork())
		_exit(0);
	REPEAT(4)
		assert(wait(&status) > 0 && status == 0);
	in_parent();
}
