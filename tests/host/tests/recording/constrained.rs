// SPDX-License-Identifier: MIT OR Apache-2.0

//! Recording on a board with one CPU that a real-time task hogs, or with little memory left.

use std::fs;

use rprof_tests::background::Background;
use rprof_tests::fixture::SharedRecordings;
use rprof_tests::live::LiveBoard;
use rprof_tests::output::text;
use rprof_tests::recording::{assert_drained, samples_in};
use rprof_tests::wait::wait_for_data;
use rprof_tests::{Board, run};

/// Lets a real-time task keep every other thread off the CPU.
const DISABLE_THROTTLING: &str = "echo -1 >/proc/sys/kernel/sched_rt_runtime_us
    for runtime in /sys/kernel/debug/sched/*_server/cpu0/runtime; do echo 0 >$runtime; done";

const PRELUDE: &str = r#"
    trap 'kill $! 2>/dev/null && wait || :' EXIT
    # Waits until the background job has written to the file $1.
    wait_for_data() { until [ -s $1 ]; do kill -0 $!; sleep 0.05; done; }
    # Prints the /proc directory of each SCHED_DEADLINE thread of the process $1.
    list_deadline_threads() {
        for task in /proc/$1/task/*; do [ "$(cut -d' ' -f41 $task/stat)" != 6 ] || echo $task; done
    }
    # Records into the directory $1 until memory is low. COMMAND ends only after that.
    record_until_memory_is_low() {
        rprofd record -a -o $1/run -- sh -c "
            for _ in \$(seq 200); do grep -q stopped /tmp/log && exit 7; sleep 0.1; done" 2>/tmp/log ||
            echo $? >status
        rm $1/ballast; mv /tmp/log log; mv $1/run run.rprof
    }
    # Leaves under 7 MB available, with a file in the directory $1.
    fill_memory() {
        # MemAvailable omits the per-CPU free lists, so keep them short.
        echo 10000 >/proc/sys/vm/percpu_pagelist_high_fraction
        while count=$(awk '/MemAvailable/ { print int(($2 - 6500) / 64) }' /proc/meminfo); [ $count -gt 4 ]; do
            dd if=/dev/zero bs=64k count=$count >>$1/ballast
        done
    }"#;

const STEPS: [(&str, &str); 5] = [
    (
        "no_hog",
        "rprofd record -o run.rprof & wait_for_data run.rprof
        monitor=$(list_deadline_threads $!); echo $monitor >deadline_threads
        grep ctxt_switches $monitor/status >switches_before; sleep 3.5
        grep ctxt_switches $monitor/status >switches_after; kill $!; wait $!",
    ),
    (
        "hog_as_command",
        "cut -d' ' -f1 /proc/uptime >times
        rprofd record -d 0.5 -o run.rprof -- fifo_hog 0 10
        cut -d' ' -f1 /proc/uptime >>times",
    ),
    (
        "long_hog",
        "rprofd record --stacks none --buffer-kb 16 -o run.rprof & wait_for_data run.rprof
        fifo_hog 0 5; sleep 0.1
        list_deadline_threads $! >deadline_threads; kill $!; wait $!",
    ),
    (
        "table_hangup",
        "rprofd record --table -o run.rprof 2>/dev/full &
        sleep 1; kill -HUP $!; wait $!",
    ),
    (
        "cgroup",
        "mkdir /tmp/cg; mount -t cgroup2 cgroup /tmp/cg; echo +memory >/tmp/cg/cgroup.subtree_control
        mkdir -p /tmp/cg/limited/leaf; echo 32M >/tmp/cg/limited/memory.max
        echo $$ >/tmp/cg/limited/leaf/cgroup.procs
        fallocate -l 25M /tmp/ballast; record_until_memory_is_low /tmp",
    ),
];

const SLOW_STEPS: [(&str, &str); 2] = [
    ("tmpfs", "fill_memory /tmp; record_until_memory_is_low /tmp"),
    (
        "ramfs",
        "mkdir /tmp/ram; mount -t ramfs ram /tmp/ram
        fill_memory /tmp/ram; record_until_memory_is_low /tmp/ram",
    ),
];

static RECORDINGS: SharedRecordings = SharedRecordings::new(|arch| run_steps(arch, &STEPS));
static SLOW_RECORDINGS: SharedRecordings =
    SharedRecordings::new(|arch| run_steps(arch, &SLOW_STEPS));

fn run_steps(arch: &'static str, steps: &[(&str, &str)]) -> Board {
    let board = Board::new(arch);
    let options = ["--slowdown", "4", "--mem", "256", "--append", "cma=0"];
    // The guest's clock runs on while it waits for the host's file system, so steps work in tmpfs.
    let steps = Vec::from_iter(steps.iter().map(|&(name, script)| {
        let script = format!("mkdir /tmp/{name}; cd /tmp/{name}\n{script}\ncp ./* /share/{name}");
        (name, script)
    }));
    let prelude = format!("{DISABLE_THROTTLING}\n{PRELUDE}");
    board.run_steps(&options, &prelude, &steps);
    board
}

fn get_step(name: &str) -> Board {
    RECORDINGS.get("arm64").copy_step(name)
}

fn read_output(step: &Board, name: &str) -> String {
    fs::read_to_string(step.path(name)).unwrap()
}

/// Checks that `run.rprof` is complete and lost nothing, and returns its samples of the hog.
#[track_caller]
fn count_hog_samples(board: &Board) -> u64 {
    assert_drained(&board.path("run.rprof"));
    let report = board.report("run.rprof");
    assert_eq!(report["samples"]["lost"], 0);
    samples_in(&report, "spin_until")
}

#[test]
fn nothing_runs_above_real_time_tasks_while_the_reader_keeps_up() {
    let step = get_step("no_hog");
    assert_eq!(
        read_output(&step, "deadline_threads")
            .split_whitespace()
            .count(),
        1
    );
    assert_eq!(
        read_output(&step, "switches_before"),
        read_output(&step, "switches_after")
    );
}

#[test]
fn the_duration_is_kept_while_the_command_hogs_the_cpu() {
    let step = get_step("hog_as_command");
    let sample_count = count_hog_samples(&step);
    assert!((350..700).contains(&sample_count), "{sample_count}");
    let times = read_output(&step, "times");
    let times: Vec<f64> = times.lines().map(|line| line.parse().unwrap()).collect();
    assert!(times[1] - times[0] < 3.0, "{times:?}");
}

#[test]
fn a_command_that_the_duration_ended_is_compared_per_second() {
    let step = get_step("hog_as_command");
    let diff = run(&mut step.rprof(&["diff", "run.rprof", "run.rprof"]));
    assert!(diff.contains("% CPU time per second"), "{diff}");
}

#[test]
fn a_hog_that_outlasts_the_ring_loses_no_samples() {
    let sample_count = count_hog_samples(&get_step("long_hog"));
    assert!(sample_count > 4000, "{sample_count}");
}

#[test]
fn priorities_are_restored_after_a_hog() {
    assert_eq!(
        read_output(&get_step("long_hog"), "deadline_threads")
            .lines()
            .count(),
        1
    );
}

#[test]
#[ignore = "slow"]
fn a_hog_that_precedes_the_connection_is_recorded_over_the_link() {
    let board = LiveBoard::boot_with("arm64", &["--cpus", "1"]);
    board.sh(DISABLE_THROTTLING);
    // The hog never ends, so this is the board's last job.
    fs::write(board.path("job.new"), "fifo_hog 0 >hog.pid").unwrap();
    fs::rename(board.path("job.new"), board.path("job")).unwrap();
    wait_for_data(&board.path("hog.pid"));
    let output = Background::spawn(&mut board.record("-d 15 -o run.rprof")).finish();
    assert!(output.status.success(), "{}", text(&output.stderr));
    assert!(count_hog_samples(&board) > 0);
}

#[test]
fn sighup_keeps_the_samples_of_a_table() {
    let step = get_step("table_hangup");
    assert_drained(&step.path("run.rprof"));
    assert!(step.report("run.rprof")["samples"]["recorded"].as_u64() > Some(400));
}

#[track_caller]
fn assert_stopped_for_memory(recordings: &SharedRecordings, step_name: &str, pool_name: &str) {
    let step = recordings.get("arm64").copy_step(step_name);
    let log = read_output(&step, "log");
    assert!(
        log.contains(&format!("is in RAM, and {pool_name} has only")),
        "{log}"
    );
    assert_eq!(
        read_output(&step, "status"),
        "7\n",
        "COMMAND must run to its end"
    );
    assert_drained(&step.path("run.rprof"));
}

#[test]
#[ignore = "slow"]
fn a_recording_into_tmpfs_stops_when_memory_is_low() {
    assert_stopped_for_memory(&SLOW_RECORDINGS, "tmpfs", "the system");
}

#[test]
#[ignore = "slow"]
fn a_recording_into_ramfs_stops_when_memory_is_low() {
    assert_stopped_for_memory(&SLOW_RECORDINGS, "ramfs", "the system");
}

#[test]
fn a_recording_into_tmpfs_stops_below_the_limit_of_an_ancestor_cgroup() {
    assert_stopped_for_memory(&RECORDINGS, "cgroup", "the cgroup /tmp/cg/limited");
}
