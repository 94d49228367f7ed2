// SPDX-License-Identifier: MIT OR Apache-2.0
/* Stacks of known shapes, with return addresses that arm64 signs. */
#include "shapes.h"
