// SPDX-License-Identifier: MIT OR Apache-2.0
/* Stacks of known shapes, linked statically, so with no .eh_frame_hdr. */
#include "shapes.h"
