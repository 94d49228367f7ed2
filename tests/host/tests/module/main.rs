// SPDX-License-Identifier: MIT OR Apache-2.0

//! The module on boards that must be booted in a special way.

mod build_ids;
mod exports;
mod real_time;
mod vector_registers;

use std::process::Command;

use rprof_tests::{Board, checkout, on_both_arches, run};

on_both_arches!(
    interrupts_off_are_missed_ticks,
    loading_fails_beside_the_kernels_profiler,
    deep_stacks_take_no_samples_away,
    no_symbol_is_too_long_for_other_tools
);

fn interrupts_off_are_missed_ticks(arch: &'static str) {
    let board = Board::new(arch);
    let script = "rprofd record -o off.rprof -a -- insmod /opt/rprof/modules/irqs_off.ko";
    run(&mut board.boot(&["--slowdown", "3"], script));
    let report = board.report("off.rprof");
    let missed = report["samples"]["missed"].as_u64().unwrap();
    assert!(
        (450..=530).contains(&missed),
        "500 ticks pass with interrupts off, not {missed}"
    );
    let place = &report["missed"][0];
    assert_eq!(place["name"], "hold_interrupts_off");
    assert!(
        place["count"].as_u64().unwrap() > missed * 9 / 10,
        "{place}"
    );
}

fn loading_fails_beside_the_kernels_profiler(arch: &'static str) {
    let mut boot = Command::new(checkout("scripts/vm"));
    boot.args([
        "--no-build",
        "--timeout",
        "600",
        "--arch",
        arch,
        "--append",
        "profile=2",
    ]);
    let log = run(boot.args(["--", "sh", "-c", "! insmod /rust_profiler.ko && dmesg"]));
    assert!(
        log.contains("/proc/profile belongs to the kernel's own profiler"),
        "{log}"
    );
}

/// libbpf-tools read each name in `/proc/kallsyms` into 256 bytes, and crash on a longer one.
fn no_symbol_is_too_long_for_other_tools(arch: &'static str) {
    let mut nm = Command::new(format!("{}-linux-gnu-nm", arch.replace("arm64", "aarch64")));
    let names = run(nm
        .arg("-j")
        .arg(checkout(format!("build/{arch}/rust_profiler.ko"))));
    let longest = names.lines().max_by_key(|name| name.len()).unwrap();
    assert!(longest.len() < 256, "make this less generic: {longest}");
}

/// Two processes share a CPU, and one has more stack than the budget can pay for.
fn deep_stacks_take_no_samples_away(arch: &'static str) {
    let board = Board::new(arch);
    let script = "cp /opt/rprof/programs/load /tmp/deep; cp /tmp/deep /tmp/shallow
        rprofd record -o both.rprof -F 4000 --budget 3 -- sh -c '
            timeout 0.8 /tmp/deep deep 100000000 & timeout 0.8 /tmp/shallow user 100000000; wait'";
    run(&mut board.boot(&["--icount"], script));
    let report = board.report("both.rprof");
    let samples = |name: &str| {
        let process = report["processes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name);
        process.unwrap()["samples"].as_f64().unwrap()
    };
    let share = samples("deep") / (samples("deep") + samples("shallow"));
    assert!((0.46..0.54).contains(&share), "{share}");
    assert!(
        report["stacks"]["truncated"].as_u64().unwrap() > 500,
        "the budget did not bite"
    );
}

#[test]
fn the_reader_goes_before_busy_threads_and_its_command_does_not() {
    let script = r#"rprofd record -o out -d 60 -- sh -c '
        niceness() { cut -d" " -f19 /proc/$1/stat; }
        while [ $(niceness $PPID) = 0 ]; do :; done; niceness $PPID; niceness $$'"#;
    let said = run(&mut Board::new("x86_64").boot(&[], script));
    assert_eq!(said, "-10\n0\n");
}

/// Nothing lifts a lockdown, so this has a board of its own.
#[test]
fn lockdown_keeps_addresses_even_from_root() {
    let script = "echo >/proc/profile/flight
        mount -t securityfs security /sys/kernel/security
        echo confidentiality >/sys/kernel/security/lockdown
        for file in data maps flight; do dd bs=4k count=1 if=/proc/profile/$file 2>&1 || true; done
        rprofd record -d 1 2>&1 || true";
    let said = run(&mut Board::new("x86_64").boot(&[], script));
    assert_eq!(said.matches("Operation not permitted").count(), 3, "{said}");
    assert!(said.contains("lockdown forbids profiling"), "{said}");
}
