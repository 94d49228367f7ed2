// SPDX-License-Identifier: MIT OR Apache-2.0

//! CPUs that come and go.

use crate::module::*;

#[test]
fn a_cpu_that_returns_is_sampled_again() {
    let _module = load();
    set_online(1, false);
    let device = start("");
    spin_for("cpu3", 100);
    assert_eq!(books_of("cpu1").due, 0);

    for _ in 0..2 {
        set_online(1, true);
        spin_for("cpu1", 100);
        set_online(1, false);
        // Its timer must not go on ticking on another CPU.
        let offline = books_of("cpu1");
        spin_for("cpu3", 100);
        assert_eq!(books_of("cpu1"), offline);
    }
    let recording = finish(&device, Vec::new());
    set_online(1, true);
    assert!(recording.cpus[&1].books.recorded >= 200);
}

#[test]
fn cpus_may_leave_while_nothing_is_recorded() {
    let _module = load();
    drop(start(""));
    set_online(2, false);
    set_online(2, true);
    let device = start("cpus=2");
    spin_for("cpu2", 20);
    finish(&device, Vec::new());
}

#[test]
fn a_cpu_that_returns_gets_new_counters() {
    let _module = load();
    set_online(1, false);
    let device = start("event=page-faults cpus=1");
    for _ in 0..2 {
        set_online(1, true);
        let enough = books_of("cpu1").recorded + 400;
        spin_until(|| shell("taskset 2 faults 100") && books_of("cpu1").recorded >= enough);
        set_online(1, false);
    }
    let recording = finish(&device, Vec::new());
    set_online(1, true);
    assert!(recording.total().recorded >= 800);
}
