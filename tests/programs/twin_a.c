// SPDX-License-Identifier: MIT OR Apache-2.0
/* One of two programs that are not position-independent. */
#define SPIN spin_a
#include "twin.h"
