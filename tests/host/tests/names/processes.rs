// SPDX-License-Identifier: MIT OR Apache-2.0

//! Processes that are brief, or older than the recording, or change their code, or share a pid.

use std::collections::BTreeSet;

use rprof_tests::{checkout, on_both_arches, run};
use serde_json::Value;

use crate::{ENOUGH, assert_owners, copy_step, rows, samples};
use rprof_tests::folded::{count, stacks};

on_both_arches!(
    brief_processes_are_named,
    processes_older_than_the_recording_are_named,
    exec_at_one_address_changes_the_names,
    plugins_at_one_address_keep_their_names,
    many_processes_keep_their_mappings,
    a_reused_pid_gets_new_names,
    a_replaced_file_keeps_its_names,
    a_file_with_another_build_id_is_not_used,
    a_container_is_named_from_its_root,
);

/// With `--slowdown 2`, a twin's or a plugin's millisecond takes about 5 ms of guest time.
pub(crate) const STEPS: &[(&str, &str)] = &[
    (
        "storm",
        "record storm sh -c 'for i in $(seq 150); do twin_a 1; twin_b 1; done'",
    ),
    (
        "older",
        "mkfifo /tmp/ready
        setsid family >/tmp/ready & read line </tmp/ready
        trap 'kill -- -$!' EXIT
        rprofd record -o older -d 1 --user",
    ),
    (
        "exec",
        "record exec taskset 1 twin_a 40 twin_b 40 twin_a 0 sh -c 'exec twin_b 20'",
    ),
    (
        "plugins",
        "record plugins taskset 1 plugins 40 $programs/plugin_a $programs/plugin_b",
    ),
    (
        "crowd",
        r#"pair="$programs/plugin_a $programs/plugin_b"
        record crowd taskset 1 sh -c "for it in $(seq -s ' ' 48); do plugins 4 $pair $pair & done; wait""#,
    ),
    (
        "reuse",
        r#"as_pid='echo 4999 >/proc/sys/kernel/ns_last_pid; taskset 1'
        record reuse sh -ec "$as_pid twin_a 40; $as_pid twin_b 40; true""#,
    ),
    (
        "replaced",
        "cp $programs/twin_a /tmp/app
        record replaced taskset 1 sh -ec '
            /tmp/app 100 & until grep -q app /proc/$!/comm; do :; done
            rm /tmp/app; cp /opt/rprof/programs/twin_b /tmp/app; wait
            /tmp/app 40; cat /opt/rprof/programs/plugins >/tmp/app
            /tmp/app 40 /opt/rprof/programs/plugin_a'",
    ),
    (
        "container",
        r#"mkdir /tmp/own; cp $programs/twin_a /tmp/own/outer
        record container sh -ec '/tmp/own/outer 40; unshare -mpf sh -ec "
            mount -t tmpfs own /tmp/own; cp /opt/rprof/programs/twin_b /tmp/own/outer
            ln -s outer /tmp/own/inner; /tmp/own/inner 40
            mkdir -p root/tmp; echo 10000000 4 compiled >root/tmp/perf-1.map
            (sleep 0.3; touch /tmp/seen) & exec generated" &
            until [ -e /tmp/seen ]; do sleep 0.1; done; kill -KILL $(pidof generated)'"#,
    ),
];

const TWINS: [(&str, &str); 2] = [("twin_a", "spin_a"), ("twin_b", "spin_b")];

fn brief_processes_are_named(arch: &'static str) {
    let board = &copy_step(arch, "storm");
    let report = board.report("storm");
    let processes = rows(&report, "processes").filter(|row| row["name"] == "twin_a");
    assert!(processes.count() >= 50);
    assert_owners(&stacks(board, "storm", &[]), &TWINS);

    let is_vague = |row: &&Value| {
        let name = row["name"].as_str().unwrap();
        name.starts_with("[undescribed") || name == "[anonymous code]"
    };
    let vague = rows(&report, "functions")
        .filter(is_vague)
        .map(|row| &row["total"]);
    let unknown = rows(&report, "processes").filter(|row| row["name"] == "[unknown]");
    let counts = vague.chain(unknown.map(|row| &row["samples"]));
    let unnamed: u64 = counts.map(|count| count.as_u64().unwrap()).sum();
    let all = report["samples"]["recorded"].as_u64().unwrap();
    assert!(unnamed * 100 <= all, "{unnamed} of {all} have no name");
}

fn processes_older_than_the_recording_are_named(arch: &'static str) {
    let board = &copy_step(arch, "older");
    let threads = [
        ("reader", "in_reader"),
        ("writer", "in_writer"),
        ("family", "in_child"),
    ];
    for (thread, function) in threads {
        let stacks = stacks(board, "older", &["--thread", thread]);
        let own = samples(&stacks, "family", function);
        assert!(
            own >= ENOUGH && own * 10 >= count(&stacks, |_| true) * 9,
            "{stacks:#?}"
        );
    }
    assert_owners(&stacks(board, "older", &[]), &[("renamed", "in_renamed")]);
}

fn exec_at_one_address_changes_the_names(arch: &'static str) {
    let board = &copy_step(arch, "exec");
    assert_owners(&stacks(board, "exec", &[]), &TWINS);
}

fn plugins_at_one_address_keep_their_names(arch: &'static str) {
    let board = &copy_step(arch, "plugins");
    let stacks = stacks(board, "plugins", &[]);
    let [first, second] = ["plugin_a", "plugin_b"].map(|name| samples(&stacks, "plugins", name));
    assert!(first.min(second) >= ENOUGH, "{first} and {second}");
    // The first is never seen once the second has been.
    let seen = |time: &str| {
        let stacks = rprof_tests::folded::stacks(board, "plugins", &["--time", time]);
        ["plugin_a", "plugin_b"].map(|name| samples(&stacks, "plugins", name))
    };
    let (mut early, mut late) = (0.0, 600.0);
    while late - early > 0.0005 {
        let middle = f64::midpoint(early, late);
        *if seen(&format!("-{middle}"))[1] == 0 {
            &mut early
        } else {
            &mut late
        } = middle;
    }
    assert_eq!(seen(&format!("{late}-"))[0], 0);
}

/// There are more than a CPU keeps the mappings of, and each changes them while it is forgotten.
fn many_processes_keep_their_mappings(arch: &'static str) {
    let board = &copy_step(arch, "crowd");
    let stacks = stacks(board, "crowd", &[]);
    let calls = |caller, callee| count(&stacks, |it| it.has(caller) && it.has(callee));
    for (own, other, plugin) in [
        ("odd_turn", "even_turn", "plugin_a"),
        ("even_turn", "odd_turn", "plugin_b"),
    ] {
        assert!(calls(own, plugin) >= ENOUGH, "{stacks:#?}");
        assert_eq!(calls(other, plugin), 0, "{stacks:#?}");
    }
}

fn a_reused_pid_gets_new_names(arch: &'static str) {
    let board = &copy_step(arch, "reuse");
    let report = board.report("reuse");
    let twins = rows(&report, "processes").filter(|row| TWINS.iter().any(|it| row["name"] == it.0));
    let pids: BTreeSet<_> = twins.map(|row| row["pid"].as_u64().unwrap()).collect();
    assert_eq!(pids, BTreeSet::from([5000]));
    assert_owners(&stacks(board, "reuse", &[]), &TWINS);
}

fn a_replaced_file_keeps_its_names(arch: &'static str) {
    let board = &copy_step(arch, "replaced");
    let functions = ["spin_a", "spin_b", "plugin_a"].map(|function| ("app", function));
    let all = stacks(board, "replaced", &[]);
    assert_owners(&all, &functions);
}

/// The host has only the file that replaced the first one.
fn a_file_with_another_build_id_is_not_used(arch: &'static str) {
    let board = &copy_step(arch, "replaced");
    std::fs::create_dir_all(board.path("newer/tmp")).unwrap();
    let newer = checkout("build").join(arch).join("programs/twin_b");
    std::fs::copy(newer, board.path("newer/tmp/app")).unwrap();
    let mut command = board.rprof(&["report", "replaced", "--symbols", "newer"]);
    let warnings = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(
        warnings.contains("newer/tmp/app is not used: build ID mismatch"),
        "{warnings}"
    );
    let report = serde_json::from_str(&run(command.arg("--json"))).unwrap();
    let own = |report, name| {
        rows(report, "functions")
            .find(|row| row["name"] == name)
            .map(|row| &row["self"])
    };
    assert_eq!(own(&report, "spin_a"), None);
    assert_eq!(
        own(&report, "spin_b"),
        own(&board.report("replaced"), "spin_b")
    );
}

fn a_container_is_named_from_its_root(arch: &'static str) {
    let board = &copy_step(arch, "container");
    assert_owners(
        &stacks(board, "container", &["--symbols", "root"]),
        &[
            ("outer", "spin_a"),
            ("inner", "spin_b"),
            ("generated", "compiled"),
        ],
    );
}
