// SPDX-License-Identifier: MIT OR Apache-2.0
/* One of two libraries for plugins.c. */
#define SPIN plugin_a
#include "twin.h"
