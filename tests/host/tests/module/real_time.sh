# SPDX-License-Identifier: MIT OR Apache-2.0
# The guest's half of real_time.rs. Each scenario leaves NAME.log, NAME.passed if it succeeds, and its
# kernel stack in NAME.timeout if it takes too long.

# run_scenario NAME: runs the function NAME, and abandons it after 60 s.
run_scenario() {
    (
        "$1"
        : >"$1.passed"
    ) >"$1.log" 2>&1 &
    for _ in $(seq 1200); do
        [ -e /proc/$! ] || return 0
        sleep 0.05
    done
    cat /proc/$!/stack >"$1.timeout"
}

open_and_close() {
    exec 3</proc/profile/data
    exec 3<&-
}

change_rate() {
    exec 3</proc/profile/data
    echo 500 >/proc/profile/rate
    echo 1000 >/proc/profile/rate
    exec 3<&-
}

flight_recorder() {
    echo >/proc/profile/flight
    echo rate=500 >/proc/profile/flight
    cat /proc/profile/flight >/dev/null
    echo off >/proc/profile/flight
}

counters() {
    rprofd record -o /tmp/counters.rprof -a -e page-faults -- faults 10
}

# The second session follows the end of the first at once.
pid_filter() {
    rprofd record -o hog.rprof -p "$hog" -d 0.1
    rprofd record -o /tmp/command.rprof -- true
}

reload() {
    echo >/proc/profile/flight
    rmmod rust_profiler
    insmod /rust_profiler.ko
}

# Prints the number of the module's timers on each online CPU. The kernel lists them by index and unlocks
# after each, so one listing repeats or skips a timer if another starts or ends. The most common result counts.
count_timers() {
    for _ in 1 2 3 4 5 6 7 8 9; do
        awk '/^cpu: / { count[cpu = $2] = 0 } /rust_profiler/ { count[cpu]++ }
            END { for (cpu = 0; cpu < 3; cpu++) if (cpu in count) printf "cpu%d=%d ", cpu, count[cpu]; print "" }' /proc/timer_list
    done | awk '++seen[$0] > seen[result] { result = $0 } END { printf "%s", result }'
}

# Restarts the timers and replaces sessions while CPU 2 goes to the online state $1 again and again.
race_with_hotplug() {
    for _ in 1 2 3 4 5; do
        echo $((1 - $1)) >/sys/devices/system/cpu/cpu2/online
        echo "$1" >/sys/devices/system/cpu/cpu2/online
    done &
    while [ -e /proc/$! ]; do
        echo 2 >/proc/profile/rate
        echo 1 >/proc/profile/rate
        echo rate=1 stacks=none buffer_kb=8 >/proc/profile/flight
    done
    wait $!
}

hotplug() {
    exec 3</proc/profile/data
    race_with_hotplug 0
    count_timers >timers_offline
    race_with_hotplug 1
    count_timers >timers_online
    exec 3<&-
    echo off >/proc/profile/flight
    count_timers >timers_stopped
}

echo -1 >/proc/sys/kernel/sched_rt_runtime_us
for runtime in /sys/kernel/debug/sched/*_server/cpu1/runtime; do
    echo 0 >"$runtime"
done
hog=$(fifo_hog 1)
taskset 2 touch starved_task_ran &
starved_task=$!
for scenario in open_and_close change_rate flight_recorder counters pid_filter reload; do
    run_scenario $scenario
done
[ -e starved_task_ran ] || : >starvation.passed
kill "$hog"
wait $starved_task

run_scenario hotplug
