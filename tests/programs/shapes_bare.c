// SPDX-License-Identifier: MIT OR Apache-2.0
/* Stacks of known shapes, with frame pointers and no unwind tables. */
#include "shapes.h"
