# SPDX-License-Identifier: MIT OR Apache-2.0
# Turns the options of scripts/vm into an initramfs and a QEMU command line, in the folder `run`.
# shellcheck shell=bash disable=SC2154

# Prints a script that replaces itself with the command, each argument quoted for any POSIX shell.
command_script() {
    local argument quote="'\\''"
    printf exec
    for argument in "${command[@]}"; do
        printf " '%s'" "${argument//\'/"$quote"}"
    done
    echo
}

# add_to_guest DESTINATION FILE...: those of the files that exist.
add_to_guest() {
    local file
    for file in "${@:2}"; do
        [[ ! -e $file ]] || cp -- "$file" "$run/overlay/$1"
    done
}

make_initramfs() {
    local out=$checkout/build/$arch kernel_out=$checkout/build/$arch job=$run/overlay/etc/job
    local drivers=(virtio_console) index
    [[ $kernel == stock ]] || kernel_out+=/$kernel

    mkdir -p "$job/drivers" "$run"/overlay/{usr/bin,opt/rprof/{programs,modules}}
    add_to_guest . "$scripts/guest/init" "$kernel_out/rust_profiler.ko"
    add_to_guest usr/bin "$out/rprofd"
    add_to_guest opt/rprof/programs "$out"/programs/* "${programs[@]}"
    add_to_guest opt/rprof/modules "$kernel_out"/modules/*.ko
    command_script >"$job/command"

    if [[ -n $share ]]; then
        drivers+=(netfs 9pnet 9pnet_virtio 9p)
        : >"$job/share"
    fi
    if [[ -n $udp_port ]]; then
        drivers+=(failover net_failover virtio_net)
        : >"$job/network"
    fi
    for index in "${!drivers[@]}"; do
        add_to_guest "etc/job/drivers/$index.ko" "$kernel_dir/drivers/${drivers[index]}.ko"
    done

    # Whatever the user's umask, `nobody` must be able to run the programs.
    chmod -R a+rX "$run/overlay"
    (cd "$run/overlay" && pack_initramfs) | cat "$rootfs_dir/root.cpio" - >"$run/initramfs"
}

# Sets the array `qemu`. It is run in the folder `run`.
describe_board() {
    local machine serial port number=0
    case $arch in
    # Up to 8 CPUs get the GICv2 of most small boards.
    arm64) machine=virt,gic-version=$((cpus > 8 ? 3 : 2)) serial=ttyAMA0 cpu_model=${cpu_model:-cortex-a53} ;;
    x86_64) machine=q35,sata=off,smbus=off,i8042=off serial=ttyS0 cpu_model=${cpu_model:-max,la57=off} ;;
    esac

    # A warning panics, a panic reboots, and a reboot ends QEMU. The timer check fails on a busy host.
    local arguments="console=$serial loglevel=5 panic_on_warn=1 oops=panic panic=-1 no_timer_check"
    # The ciphers' self-tests would share the CPUs with the command for its first seconds.
    arguments+=' cryptomgr.notests'
    [[ $kernel != debug ]] || arguments+=' kmemleak.verbose=1'

    # Always emulated: the same on every host, including those whose /dev/kvm does not work.
    qemu=("qemu-system-$gnu_arch" -nodefaults -no-user-config -display none -no-reboot
        -machine "$machine" -accel tcg -cpu "$cpu_model" -smp "$cpus" -m "$memory"
        -kernel "$kernel_dir/vmlinuz" -initrd initramfs -append "$arguments$append"
        -chardev "file,id=console,path=${console//,/,,}" -serial chardev:console
        -device 'virtio-serial-pci,max_ports=4,ioeventfd=off')

    # Without ioeventfd, and into plain files, a guest's write is on the host when it returns.
    for port in stdout stderr status; do
        : >"$run/$port"
        qemu+=(-chardev "file,id=$port,path=$port,append=on"
            -device "virtserialport,chardev=$port,nr=$((++number))")
    done

    if [[ -n $icount ]]; then
        # An idle guest's clock leaps ahead, unless it has to keep time with a peer on the host.
        qemu+=(-icount "shift=$icount_shift,sleep=$([[ -n $udp_port ]] && echo on || echo off)")
    fi
    if [[ -n $share ]]; then
        qemu+=(-virtfs "local,path=${share//,/,,},mount_tag=share,security_model=none,multidevs=remap")
    fi
    if [[ -n $udp_port ]]; then
        qemu+=(-netdev "user,id=net,ipv6=off,hostfwd=udp:127.0.0.1:$udp_port-:51080"
            -device 'virtio-net-pci,netdev=net,romfile=')
    fi
    if [[ -n $udp_port_file ]]; then
        echo 'info usernet' >"$run/monitor.in"
        : >"$run/monitor.out"
        qemu+=(-chardev 'file,id=monitor,path=monitor.out,input-path=monitor.in' -mon monitor)
    fi
    if [[ -n $dump ]]; then
        qemu+=(-object "memory-backend-file,id=ram,size=${memory}M,share=on,mem-path=${ram//,/,,}"
            -machine memory-backend=ram)
    fi
}
