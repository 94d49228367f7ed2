// SPDX-License-Identifier: MIT OR Apache-2.0
/* Stacks of known shapes, with neither frame pointers nor unwind tables, as much of musl is. */
#include "shapes.h"
