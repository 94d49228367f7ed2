# SPDX-License-Identifier: MIT OR Apache-2.0
# The packages that the SDK is made of. Any change here makes a new SDK.
# shellcheck shell=bash disable=SC2034,SC2154

select_arch "$HOSTTYPE"
case $debian_arch in
amd64) foreign_arch=arm64 ;;
arm64) foreign_arch=amd64 ;;
esac

packages=(
    base-files bash coreutils dash debianutils diffutils findutils grep gzip hostname libc-bin
    ncurses-base sed tar util-linux mawk procps iproute2 file git socat python3
    apt mmdebstrap debian-archive-keyring cpio xz-utils zstd
    rustc rust-src rust-clippy rustfmt cargo bindgen "libstd-rust-dev:$foreign_arch"
    make gcc g++ g++-x86-64-linux-gnu g++-aarch64-linux-gnu clang lld shellcheck
    flex bison bc kmod pahole libelf-dev libdw-dev libssl-dev
    qemu-system-arm qemu-system-x86
)
