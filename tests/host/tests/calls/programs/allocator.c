// SPDX-License-Identifier: MIT OR Apache-2.0
// Has its own allocator, under a lock, and its own memcpy: all of them instrumented.
#include "common.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(16) char heap[1 << 22];
static size_t used;

REAL void *memcpy(void *to, const void *from, size_t size)
{
	REPEAT(size)
		((char *)to)[turn] = ((const char *)from)[turn];
	return to;
}

REAL void *carve(size_t size) { used += (size + 15) & -16; return heap + sizeof heap - used; }

REAL void *malloc(size_t size)
{
	pthread_mutex_lock(&lock);
	void *block = carve(size);
	pthread_mutex_unlock(&lock);
	return block;
}

static void *(*volatile allocate)(size_t) = malloc;

REAL void free(void *block) {}
REAL void *calloc(size_t count, size_t size) { return allocate(count * size); }
REAL void *realloc(void *old, size_t size) { return old ? memmove(allocate(size), old, size) : allocate(size); }

LEAF(leaf, 1)
REAL void customer(void) { REPEAT(1000) allocate(8); }

/* The thread's first hook runs with the allocator locked. */
UNCOUNTED void *work(void *unused)
{
	pthread_mutex_lock(&lock);
	leaf();
	pthread_mutex_unlock(&lock);
	customer();
	return NULL;
}

int main(void)
{
	pthread_t threads[4];
	int status;

	REPEAT(4)
		pthread_create(&threads[turn], NULL, work, NULL);
	/* Whoever holds the lock now never lets go of it in the child. */
	pthread_mutex_lock(&lock);
	if (!fork())
		_exit(0);
	pthread_mutex_unlock(&lock);
	assert(wait(&status) > 0 && status == 0);
	REPEAT(4)
		pthread_join(threads[turn], NULL);
}
