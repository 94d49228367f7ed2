# SPDX-License-Identifier: MIT OR Apache-2.0
# Fetches and unpacks Debian packages without privileges and without running any of their scripts.
# shellcheck shell=bash

suite=trixie
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# Prints the user's mirror, else the one that apt uses, else nothing, which leaves the choice to
# mmdebstrap. The SDK keeps the mirror that it came from.
debian_mirror() {
    if [[ -n ${RPROF_MIRROR:-} ]]; then
        echo "$RPROF_MIRROR"
    elif inside_sdk; then
        grep -m1 -oE '[a-z+]+:/[^ ]+' /etc/apt/sources.list
    else
        # shellcheck disable=SC2016 # The field is apt's to expand.
        apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | awk '/^https?:/ && !seen++'
    fi
}

# Prints apt's source line for each suite given.
debian_sources() {
    local mirror name
    mirror=$(debian_mirror)
    [[ -n $mirror ]] || return 0
    for name; do
        echo "deb [signed-by=$keyring] $mirror $name main"
    done
}

# unpack_packages DIR ARCHITECTURES SOURCES PACKAGE...: the packages and all that they depend on.
unpack_packages() {
    local dir=$1 architectures=$2 sources=$3
    shift 3
    # The check guards the host against maintainer scripts, which the extract variant never runs.
    mmdebstrap --verbose --mode=chrootless --skip=check/chrootless --variant=extract \
        --architectures="$architectures" --keyring="$keyring" --aptopt='Acquire::Retries "3"' \
        "${@/#/--include=}" "$suite" "$dir" ${sources:+"$sources"}
    rm -rf "$dir"/usr/share/{doc,info,lintian,locale,man} "$dir"/var/{cache,lib}/apt
}

# open_index SUITE [deb-src]: points apt at a private, up-to-date index, in the directory ./apt. It lists
# the binary packages for `debian_arch`, or the source packages.
open_index() {
    mkdir -p apt/lists/partial
    debian_sources "$1" | sed "s/^deb /${2:-deb} /" >apt/sources.list
    export APT_CONFIG=$PWD/apt/config
    cat >"$APT_CONFIG" <<END
Dir::State "$PWD/apt";
Dir::State::status "/dev/null";
Dir::Cache "$PWD/apt";
Dir::Etc::SourceList "$PWD/apt/sources.list";
APT::Architecture "${debian_arch:?}";
APT::Architectures "$debian_arch";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
END
    apt-get update --error-on=any
}

open_backports() {
    open_index "$suite-backports"
}

# unpack_backport PACKAGE=VERSION TAR_ARGUMENT...: one package, without what it depends on.
unpack_backport() {
    apt-get download "$1"
    dpkg-deb --fsys-tarfile "${1%=*}"_*.deb | tar -x --no-same-owner --wildcards "${@:2}"
    rm "${1%=*}"_*.deb
}
