#!/bin/sh
# SPDX-License-Identifier: MIT OR Apache-2.0
# The postinst and postrm of the module's package. A kernel that comes later runs depmod itself.

set -e
if [ -e "${DPKG_ROOT:-}/lib/modules/@RELEASE@/modules.dep" ]; then
    depmod -b "${DPKG_ROOT:-}/" @RELEASE@
fi
