// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Loads each library in turn, runs the function that it is named after, and unloads it.
 * Fails unless all were at one address.
 *
 * Usage: plugins MILLISECONDS LIBRARY...
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

/* A stack shows by these which library was running. */
#define CALLER(name) \
	__attribute__((noipa)) static void name(void (*function)(long), long milliseconds) \
	{ \
		function(milliseconds); \
		__asm__ volatile(""); \
	}
CALLER(odd_turn)
CALLER(even_turn)

int main(int count, char **words)
{
	void (*previous)(long) = NULL;

	for (int index = 2; index < count; index++) {
		void *library = dlopen(words[index], RTLD_NOW);
		void (*function)(long) = library ? dlsym(library, basename(words[index])) : NULL;

		if (!function)
			errx(1, "%s", dlerror());
		if (previous && function != previous)
			errx(1, "%s is at another address", words[index]);
		(index % 2 ? even_turn : odd_turn)(function, atol(words[1]));
		dlclose(library);
		previous = function;
	}
	return 0;
}
