// SPDX-License-Identifier: MIT OR Apache-2.0
// Loads libraries in turn, mostly at one address, and leaves the last one loaded.
#include "common.h"

#include <dlfcn.h>

int main(int count, char **paths)
{
	for (int index = 1; index < count; index++) {
		void *library = dlopen(paths[index], RTLD_NOW);

		((void (*)(void))dlsym(library, "entry"))();
		assert(index == count - 1 || dlclose(library) == 0);
	}
}
