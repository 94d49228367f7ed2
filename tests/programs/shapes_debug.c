// SPDX-License-Identifier: MIT OR Apache-2.0
/* Stacks of known shapes, with no frame pointers, and tables only in .debug_frame. */
#include "shapes.h"
