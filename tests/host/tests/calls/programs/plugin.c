// SPDX-License-Identifier: MIT OR Apache-2.0
// A library whose work is done by the function NAME.
#include "common.h"

static LEAF(NAME, 1)
void entry(void) { NAME(); }
__attribute__((destructor)) static void farewell(void) { NAME(); }
