// SPDX-License-Identifier: GPL-2.0
/* One of two modules that differ only in their names. */
#define SPIN visit_a
#include "visitor.h"
