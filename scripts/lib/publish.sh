# SPDX-License-Identifier: MIT OR Apache-2.0
# Puts a finished file in build/, where other processes may be reading the previous one.
# shellcheck shell=bash

build_started=$(date +%s.%N)

# publish FILE DESTINATION: dated from the start of the build, so that make notices a source that
# was edited during it.
publish() {
    mkdir -p "${2%/*}"
    cp "$1" "$2.$$"
    touch -d "@$build_started" "$2.$$"
    mv -f "$2.$$" "$2"
}
