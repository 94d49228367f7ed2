# SPDX-License-Identifier: MIT OR Apache-2.0
# The third-party programs that only tests and benchmarks run, in groups of one cache entry each.
# shellcheck shell=bash disable=SC2034

# GROUP | COMMANDS | PACKAGES. A package comes with what it depends on and the SDK lacks; one with a
# leading `=` comes alone.
peer_table='
chromium | chromium-headless-shell | chromium-headless-shell fonts-dejavu-core
duktape  |                         | =duktape-dev
kdump    | makedumpfile            | makedumpfile
mandoc   | mandoc                  | mandoc
pprof    | pprof go                | =golang-1.24-go =golang-1.24-src
protoc   | protoc                  | protobuf-compiler
tmux     | tmux                    | tmux
uftrace  | uftrace                 | uftrace
valgrind | callgrind_annotate      | =valgrind
'

declare -A peer_group peer_packages
while IFS='|' read -r group commands members; do
    group=${group// /}
    [[ -n $group ]] || continue
    peer_packages[$group]=$members
    for name in $commands; do
        peer_group[$name]=$group
    done
done <<<"$peer_table"
