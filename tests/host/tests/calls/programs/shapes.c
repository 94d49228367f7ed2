// SPDX-License-Identifier: MIT OR Apache-2.0
// Calls whose caller the hooks' arguments do not give: inlined ones, callbacks and recursion.
#include "common.h"

LEAF(leaf, 1)

REAL void many(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
{
	__asm__ volatile("" : : "r"(a + b + c + d + e + f + g + h + i + j));
}

volatile long unknown = 3;
#define MANY() many(unknown, unknown, unknown, unknown, unknown, unknown, unknown, unknown, unknown, unknown)

INLINED void innermost(void) { leaf(); }
INLINED void inl(void) { innermost(); MANY(); leaf(); }
REAL void mid(void) { MANY(); inl(); inl(); leaf(); }

REAL void elastic(int size) { FRAME(size); inl(); }

REAL int compare(const void *key, const void *member) { return *(int *)key - *(int *)member; }
/* bsearch is inlined from its header unless it is called so. */
void *(*volatile search)(const void *, const void *, size_t, size_t, __compar_fn_t) = bsearch;

static long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

REAL int odd(int n);
REAL int even(int n) { return n ? odd(n - 1) : 1; }
REAL int odd(int n) { return n ? even(n - 1) : 0; }

__attribute__((constructor)) void before(void) { leaf(); }
__attribute__((destructor)) void after(void) { leaf(); }

int main(void)
{
	int key = 1;

	REPEAT(5)
		mid();
	REPEAT(3)
		elastic(1 + 1000 * turn);
	assert(search(&key, &key, 1, sizeof key, compare));
	assert(fibonacci(7 + unknown) == 55);
	assert(even(20000));
}
