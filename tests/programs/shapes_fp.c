// SPDX-License-Identifier: MIT OR Apache-2.0
/* Stacks of known shapes, with unwind tables and frame pointers. */
#include "shapes.h"
