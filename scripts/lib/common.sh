# SPDX-License-Identifier: MIT OR Apache-2.0
# What every script starts from: strict mode, messages, paths and the names of each architecture.
# shellcheck shell=bash disable=SC2034

set -euo pipefail
shopt -s inherit_errexit nullglob
unset CDPATH

scripts=$(realpath "${BASH_SOURCE[0]%/*}/..")
checkout=${scripts%/*}

# Holds the SDK's compiler versions, and exists only inside it.
sdk_marker=/etc/rprof-sdk
# A PATH on which the SDK's own Rust is found: the kernel's, and so that of all that runs on a board.
board_path=/usr/bin:/usr/sbin

say() {
    printf 'rprof: %s\n' "$*" >&2
}

die() {
    say "$@"
    exit "${failure_status:-1}"
}

inside_sdk() {
    [[ -e $sdk_marker ]]
}

# Starts the calling script again inside the SDK, unless it is there already.
enter_sdk() {
    inside_sdk || exec "$scripts/sdk" "$(realpath "$0")" "$@"
}

# Sets `arch` and what Debian, GNU and Rust, and Kbuild call it. `host` is this machine's.
select_arch() {
    case ${1,,} in
    host) select_arch "$HOSTTYPE" ;;
    x86_64 | amd64) arch=x86_64 debian_arch=amd64 gnu_arch=x86_64 kernel_arch=x86 ;;
    arm64 | aarch64) arch=arm64 debian_arch=arm64 gnu_arch=aarch64 kernel_arch=arm64 ;;
    *) die "unknown architecture '$1': choose x86_64 or arm64" ;;
    esac
}

# Sets `kernel` to a kind of kernel, or to a release of Debian's.
select_kernel() {
    kernel=${1,,}
    [[ $kernel == @(stock|rt|previous|debug|lean) || $kernel =~ ^[0-9.]+\+deb[0-9]+-[a-z0-9-]+$ ]] ||
        die "there is no '$1' kernel: choose stock, rt, previous, debug, lean, or a release of Debian's" \
            'such as 7.3.8+deb13-arm64; for any other, give make its tree as KDIR'
}

# Prints the current directory as an initramfs, all of it owned by root.
pack_initramfs() {
    find . -print0 | cpio --null --create --format=newc --owner=0:0 --quiet
}
