# SPDX-License-Identifier: MIT OR Apache-2.0
# The command line of scripts/vm.
# shellcheck shell=bash disable=SC2034

usage() {
    cat <<'END'
Usage: scripts/vm [OPTIONS] -- COMMAND...

Runs COMMAND as root on a virtual board, passes on its output, and exits with its status.

  --arch x86_64|arm64  the board's architecture (default: this machine's)
  --kernel KIND        Debian's stock (the default), rt or previous kernel, or a release of it such
                       as 7.3.8+deb13-arm64; debug, the checking kernel; or lean, a minimal one
  --cpus N             how many CPUs (default: 2, or 1 with --icount or the lean kernel)
  --cpu MODEL          QEMU's CPU model (default: cortex-a53, or max,la57=off)
  --mem MB             memory (default: 1024, or 2048 with --peers)
  --icount             one instruction per guest nanosecond
  --slowdown N         as --icount, but 2^N nanoseconds an instruction: long runs end sooner
  --host-clock         cancel an earlier --icount or --slowdown: CPUs run in parallel, in real time
  --share DIR          DIR is writable at /share, which is then the working directory
  --program FILE       copy FILE to a folder on the guest's PATH (repeatable)
  --udp PORT           127.0.0.1:PORT reaches the guest's 51080; the guest's 10.0.2.2 is 127.0.0.1
  --udp-port-file FILE as --udp, on a free port; FILE gets its number once it is bound
  --peers              add perf and profile-libbpf, and python3, apt-cacher-ng and ab to profile
  --append ARGS        more words for the kernel's command line
  --console FILE       keep the kernel's console in FILE
  --dump-memory FILE   keep the guest's raw RAM, as it was when COMMAND ended or the kernel died
  --timeout SECONDS    give up this long after the start of the boot (default: never)
  --no-build           use build/ as it is (also: RPROF_VM_NO_BUILD=1)

Exit status: COMMAND's; 124 after a time-out; 125 if the kernel warned or died, or for any other
failure of the board itself.
END
}

# check_number OPTION VALUE LEAST MOST
check_number() {
    if ! [[ $2 =~ ^[1-9][0-9]{0,8}$ ]] || (($2 < $3 || $2 > $4)); then
        die "$1 takes a whole number from $3 to $4, not '$2'"
    fi
}

# check_output OPTION FILE
check_output() {
    [[ -n $2 && (! -e $2 || -f $2) && -w $(dirname -- "$2") ]] || die "$1: cannot write a plain file at '$2'"
}

set_option() {
    case $1 in
    --arch) select_arch "$2" ;;
    --kernel) select_kernel "$2" ;;
    --cpus) check_number "$@" 1 255 && cpus=$2 ;;
    --slowdown) check_number "$@" 1 10 && icount=1 icount_shift=$2 ;;
    --cpu) cpu_model=$2 ;;
    --mem) check_number "$@" 128 262144 && memory=$2 ;;
    --share)
        [[ -d $2 ]] || die "--share: '$2' is not a folder"
        share=$(realpath -- "$2")
        ;;
    --program)
        [[ -f $2 && -x $2 ]] || die "--program: '$2' is not an executable file"
        programs+=("$2")
        ;;
    --udp) check_number "$@" 1 65535 && udp_port=$2 ;;
    --udp-port-file) check_output "$@" && udp_port_file=$(realpath -- "$2") udp_port=${udp_port:-0} ;;
    --append) append+=" $2" ;;
    --console) check_output "$@" && console=$(realpath -- "$2") ;;
    --dump-memory) check_output "$@" && dump=$(realpath -- "$2") ;;
    --timeout) check_number "$@" 1 999999999 && timeout=$2 ;;
    *) die "unknown option '$1'; see scripts/vm --help" ;;
    esac
}

# Sets a variable for each option, and the array `command`.
parse_options() {
    select_arch "$HOSTTYPE"
    kernel=stock cpus='' cpu_model='' memory='' icount='' share='' programs=() udp_port='' peers=''
    icount_shift=0 append='' console='' dump='' timeout='' udp_port_file='' no_build=${RPROF_VM_NO_BUILD:-}
    while [[ ${1:-} == -* ]]; do
        case $1 in
        --) shift && break ;;
        -h | --help) usage && exit ;;
        --icount) icount=1 ;;
        --host-clock) icount='' icount_shift=0 ;;
        --peers) peers=1 ;;
        --no-build) no_build=1 ;;
        --*=*) set_option "${1%%=*}" "${1#*=}" ;;
        *)
            set_option "$1" "${2:-}"
            shift
            ;;
        esac
        shift || break
    done
    (($#)) || die 'no command to run; see scripts/vm --help'
    command=("$@")
    [[ $kernel != lean ]] || cpus=${cpus:-1}
    cpus=${cpus:-$((icount ? 1 : 2))}
    memory=${memory:-$((peers ? 2048 : 1024))}
}
