#!/bin/sh
# SPDX-License-Identifier: MIT OR Apache-2.0
# The postinst, prerm and postrm of rprofd. The agent opens a port, so only its owner starts it.

set -e

agent() {
    if [ -n "${DPKG_ROOT:-}" ]; then
        return
    elif [ -d /run/systemd/system ]; then
        systemctl daemon-reload
        systemctl "$1" rprofd.service
    elif [ -x /etc/init.d/rprofd ]; then
        /etc/init.d/rprofd "$1"
    fi
}

case ${0##*.}:$1 in
postinst:configure) agent try-restart ;;
prerm:remove) agent stop ;;
postrm:purge)
    cd "${DPKG_ROOT:-}/etc"
    rm -f rprofd.key systemd/system/*.wants/rprofd.service rc?.d/[SK]??rprofd
    ;;
esac
