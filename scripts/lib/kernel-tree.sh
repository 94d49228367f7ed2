# SPDX-License-Identifier: MIT OR Apache-2.0
# What the module asks of a kernel. Each check ends the build with one line that says what to do.
# shellcheck shell=bash disable=SC2034,SC2154

oldest_series=7.2

# The options that the module cannot do without, and how to get each.
required_options=(
    'MODULES:turn it on'
    'MODULE_UNLOAD:turn it on'
    'PROC_FS:turn it on'
    'HIGH_RES_TIMERS:turn it on'
    'PER_VMA_LOCK:turn on CONFIG_SMP, even for one CPU'
    'CRC32:turn on something that selects it, such as CONFIG_CRYPTO_CRC32C'
)

# check_series VERSION
check_series() {
    printf '%s\n' "$oldest_series" "$1" | sort --version-sort --check=quiet ||
        die "Linux $1 is too old: move the board to $oldest_series or later"
}

# Whether `tree` has the option, built in or as a module.
has_option() {
    grep -qx "CONFIG_$1=[ym]" "$tree/.config"
}

# Checks that `tree` can build the module for `arch`, given the right compiler.
check_tree() {
    local version option release=''
    [[ -f $tree/.config ]] || die "$tree has no .config: set KDIR to the folder that the kernel was built in"
    version=$(sed -nE 's|^# Linux/[^ ]+ ([0-9.]+).* Kernel Configuration$|\1|p' "$tree/.config")
    [[ -n $version ]] || die "the kernel in $tree is not configured yet: build it first"
    has_option "${arch^^}" || die "the kernel in $tree is not for $arch: set ARCH to arm64 or x86_64, as it is"
    check_series "$version"
    has_option RUST ||
        die "the kernel in $tree lacks CONFIG_RUST: run 'make rustavailable' there, turn it on, and rebuild the kernel"
    for option in "${required_options[@]}"; do
        has_option "${option%%:*}" ||
            die "the kernel in $tree lacks CONFIG_${option%%:*}: ${option#*:}, and rebuild the kernel"
    done

    if [[ ! -f $tree/rust/libkernel.rmeta ]]; then
        [[ ! $(realpath "$tree") =~ /linux-headers-([0-9.]+\+deb[^/]+)$ ]] || release=${BASH_REMATCH[1]}
        [[ -z $release ]] || die "Debian's headers lack the Rust metadata: run 'make KERNEL=$release', without KDIR"
        die "$tree lacks the Rust metadata, rust/*.rmeta: set KDIR to the folder that the kernel was built in"
    fi
    [[ -f $tree/Module.symvers ]] || die "$tree lacks Module.symvers: finish building the kernel there"
}

# A Rust module loads only if the kernel's own compiler made it. Sets `kbuild` to a make that has
# that compiler: the SDK's, or else the caller's.
choose_compiler() {
    local wanted found
    wanted=$(sed -n 's/^CONFIG_RUSTC_VERSION_TEXT="\(.*\)"$/\1/p' "$tree/.config")
    # The SDK hides the host's /usr.
    if [[ $(realpath "$tree") != /usr/@(src|lib)/* && $wanted == "$("$scripts/sdk" head -n 1 "$sdk_marker")" ]]; then
        kbuild=("$scripts/sdk" env PATH="$board_path" make)
        return
    fi
    found=$(rustc --version 2>/dev/null) || found=none
    [[ $found == "$wanted" ]] ||
        die "the kernel in $tree was built by '$wanted': put that first on the PATH, which has '$found'"
    kbuild=(make)
}
