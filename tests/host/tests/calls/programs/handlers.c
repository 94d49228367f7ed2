// SPDX-License-Identifier: MIT OR Apache-2.0
// Signal handlers on a stack that lies above the interrupted code's, which return or jump.
#include "common.h"

static sigjmp_buf landing;

LEAF(leaf, 1)
REAL void returning(int number) { leaf(); }
REAL void jumping(int number) { siglongjmp(landing, 1); }
REAL void interrupted(int number) { raise(number); leaf(); }

REAL void outer(void)
{
	interrupted(SIGUSR1);
	if (!sigsetjmp(landing, 1))
		interrupted(SIGUSR2);
	leaf();
}

int main(void)
{
	char room[65536];

	sigaltstack(&(stack_t){ .ss_sp = room, .ss_size = sizeof room }, NULL);
	REPEAT(10) {
		int flags = turn % 2 ? SA_ONSTACK : 0;

		sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = returning, .sa_flags = flags }, NULL);
		sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = jumping, .sa_flags = flags }, NULL);
		outer();
	}
}
