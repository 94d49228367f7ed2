# SPDX-License-Identifier: MIT OR Apache-2.0
# The per-user cache: entries that are made once, under a lock, and count only when complete.
# shellcheck shell=bash

cache=${RPROF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rprof}
[[ $cache == /* ]] || cache=$PWD/$cache

# Prints a short key for the inputs that decide an entry's contents.
cache_key() {
    local sum
    sum=$(printf '%s\n' "$@" | sha256sum)
    echo "${sum:0:10}"
}

# cached NAME DESCRIPTION RECIPE: sets `entry` to the folder NAME, after running the function RECIPE
# in it if need be. Entries are made in place, since a kernel tree remembers its own path; the stamp
# is written last, so whatever an interrupted run left is thrown away by the next.
cached() {
    entry=$cache/$1
    [[ ! -e $entry/.complete ]] || return 0
    mkdir -p "$cache"
    (
        if ! flock --nonblock 9; then
            say "waiting for another process that is $2"
            flock 9
        fi
        [[ ! -e $entry/.complete ]] || exit 0
        say "$2, in $entry"
        rm -rf "$entry"
        mkdir "$entry"
        cd "$entry" || exit
        run_recipe "$2" "$3" "$entry.log"
        touch .complete
    ) 9>"$entry.lock"
}

# Runs a recipe with its output in a log, and shows the log's last line now and then as progress.
run_recipe() {
    local description=$1 recipe=$2 log=$3 started=$SECONDS status
    set +e
    (
        set -e
        umask 022
        "$recipe"
    ) </dev/null 2>&1 | tee "$log" | show_progress
    status=${PIPESTATUS[0]}
    set -e
    if ((status != 0)); then
        tail -n 20 "$log" | cut -c -200 >&2
        die "failed while $description; the whole log is $log"
    fi
    say "finished $description ($((SECONDS - started)) s)"
}

show_progress() {
    local line shown=$SECONDS
    while IFS= read -r line; do
        if ((SECONDS - shown >= 10)); then
            say "  ${line:0:100}"
            shown=$SECONDS
        fi
    done
}
