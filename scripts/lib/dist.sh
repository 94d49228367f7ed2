# SPDX-License-Identifier: MIT OR Apache-2.0
# What makes the files of build/dist depend on the commit alone: not on when, where or by whom they
# were built.
# shellcheck shell=bash disable=SC2034,SC2154

cd "$checkout" || exit
umask 022
export LC_ALL=C.UTF-8
unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS

dist=build/dist
# Apart from the everyday build, whose flags differ.
work=build/dist-work
CARGO_HOME=$(realpath -m "${CARGO_HOME:-$HOME/.cargo}")
export CARGO_HOME CARGO_TARGET_DIR=$checkout/$work/cargo

version=$(sed -n '/^\[workspace.package\]/,/^$/s/^version = "\(.*\)"$/\1/p' Cargo.toml)
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null)} ||
    die 'this is no Git checkout: set SOURCE_DATE_EPOCH to the time that the packages are to have'
# No binary holds a time, but Cargo would build the crates with C in them again whenever this moved.
export -n SOURCE_DATE_EPOCH

mkdir -p "$dist" "$work"
stage=$(mktemp -d "$work/stage.XXXXXX")
trap 'rm -rf "$stage"' EXIT

# Sets the array `cargo_options`, with which rustc leaves this machine's paths out.
prepare_cargo() {
    local flags='' folder
    # A registry's folder is named after its address, and exists only once it has been used.
    "$scripts/sdk" cargo fetch --locked --target "$gnu_arch-unknown-linux-gnu"
    for folder in "$checkout" "$CARGO_HOME"/registry/src/*; do
        flags+="'--remap-path-prefix=$folder=.',"
    done
    cargo_options=(--locked --config "target.'cfg(all())'.rustflags=[$flags]")
}

# copyright CRATE...: prints rprof's licences, and those of what is linked into each crate.
copyright() {
    local crate
    echo 'The kernel module is GPL-2.0. Everything else of rprof is MIT OR Apache-2.0.'
    for crate; do
        printf '\n%s contains:\n' "$crate"
        "$scripts/sdk" cargo tree --locked --package "$crate" --target "$gnu_arch-unknown-linux-gnu" \
            --edges normal,no-proc-macro --prefix none --format '{p}: {l}' |
            sed -e '/^rprof/d' -e 's/ (\*)$//' | sort -u
        echo 'the Rust standard library: MIT OR Apache-2.0'
        [[ $crate == rprof-calls ]] || echo "Debian's GNU C library: LGPL-2.1-or-later"
    done
    echo
    tail -v -n +1 LICENSES/*
}

# Gives a folder's files the commit's time, and modes that no umask has a say in.
settle() {
    chmod -R u=rwX,go=rX,a-s "$1"
    find "$1" -exec touch --no-dereference --date="@$SOURCE_DATE_EPOCH" {} +
}

# deliver NAME: moves a finished file out of the stage.
deliver() {
    mv "$stage/$1" "$dist/"
    say "made $dist/$1"
}
