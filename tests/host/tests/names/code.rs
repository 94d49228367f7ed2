// SPDX-License-Identifier: MIT OR Apache-2.0

//! Code that is awkward to name: the edges of functions, the vdso, and a kernel that hides and moves.

use std::fs;
use std::process::Command;

use rprof_tests::{on_both_arches, run};

use crate::{ENOUGH, assert_owners, copy_step, rows, samples};
use rprof_tests::folded::{Stack, count, stacks};

on_both_arches!(
    the_edges_of_functions_are_named,
    the_vdso_is_named,
    modules_at_one_address_keep_their_names,
    a_restricted_kernel_is_named,
    vmlinux_adds_inlined_functions,
);

pub(crate) const STEPS: &[(&str, &str)] = &[
    ("edges", "record edges boundaries"),
    ("vdso", "record vdso boundaries vdso"),
    (
        "modules",
        "record modules taskset 1 sh -ec 'for name in visitor_a visitor_b; do
            insmod /opt/rprof/modules/$name.ko
            cat /sys/module/$name/sections/.text >>addresses
            rmmod $name; sleep 1
        done'",
    ),
    (
        "restricted",
        "cat /sys/kernel/notes >notes
        grep -E ' (schedule|read_zero)$' /proc/kallsyms >kallsyms
        echo 2 >/proc/sys/kernel/kptr_restrict
        record restricted dd if=/dev/zero of=/dev/null bs=1M count=1000",
    ),
];

/// Whether the sample has only its PC, as when the module has exceeded its cost budget.
fn is_bare(stack: &Stack) -> bool {
    stack.truncated && stack.frames.len() == 1
}

fn the_edges_of_functions_are_named(arch: &'static str) {
    let board = &copy_step(arch, "edges");
    let stacks = stacks(board, "edges", &["--mode", "user"]);
    let right = count(&stacks, |it| {
        it.ends_with(&["main", "last_call", "first_instruction"])
    });
    let all = count(&stacks, |it| it.ends_with(&["first_instruction"]));
    let bare = count(&stacks, |it| is_bare(it) && it.has("first_instruction"));
    assert!(right >= ENOUGH && right + bare == all, "{stacks:#?}");
    assert_eq!(
        count(&stacks, |stack| stack.has("before") || stack.has("after")),
        0
    );
}

fn the_vdso_is_named(arch: &'static str) {
    let board = &copy_step(arch, "vdso");
    let report = board.report("vdso");
    let functions =
        rows(&report, "functions").filter(|row| row["object"] == "[vdso]" && row["self"] != 0);
    let names: Vec<_> = functions.map(|row| row["name"].as_str().unwrap()).collect();
    assert!(
        !names.is_empty() && names.iter().all(|name| name.ends_with("clock_gettime")),
        "{names:?}"
    );

    let stacks = stacks(board, "vdso", &["--mode", "user"]);
    let called = count(
        &stacks,
        |stack| matches!(&stack.frames[..], [.., caller, _, last] if caller == "ask_time" && names.contains(&&last[..])),
    );
    let inside = rows(&report, "files")
        .find(|row| row["name"] == "[vdso]")
        .unwrap();
    let bare = count(&stacks, |it| {
        is_bare(it) && names.contains(&&it.frames[0][..])
    });
    assert!(
        called > bare && called + bare == inside["self"],
        "{stacks:#?}"
    );
}

fn modules_at_one_address_keep_their_names(arch: &'static str) {
    let board = &copy_step(arch, "modules");
    let addresses = fs::read_to_string(board.path("addresses")).unwrap();
    let addresses: Vec<_> = addresses.lines().collect();
    assert_eq!(
        addresses[0], addresses[1],
        "the modules did not share an address"
    );

    let report = board.report("modules");
    let loaders = rows(&report, "processes").filter(|row| row["name"] == "insmod");
    let mut loaders: Vec<_> = loaders.map(|row| row["pid"].as_u64().unwrap()).collect();
    loaders.sort();
    for (pid, (own, other)) in loaders
        .iter()
        .zip([("visit_a", "visit_b"), ("visit_b", "visit_a")])
    {
        let stacks = stacks(board, "modules", &["--pid", &pid.to_string()]);
        assert_owners(&stacks, &[("insmod", own)]);
        assert_eq!(samples(&stacks, "insmod", other), 0);
    }
    let second = rows(&report, "functions").find(|row| row["name"] == "visit_b");
    assert_eq!(second.unwrap()["object"], "[visitor_b]");
}

fn a_restricted_kernel_is_named(arch: &'static str) {
    let board = &copy_step(arch, "restricted");
    let stacks = stacks(board, "restricted", &["--mode", "kernel"]);
    assert_owners(&stacks, &[("dd", "read_zero")]);
    assert_eq!(
        count(&stacks, |stack| stack.has("[undescribed kernel code]")),
        0
    );
}

/// The real one is too large to fetch. This has its build ID, and two functions as far apart.
fn vmlinux_adds_inlined_functions(arch: &'static str) {
    let board = &copy_step(arch, "restricted");
    const SOURCE: &str = r#"
        static inline __attribute__((always_inline)) void inlined(void) { asm(".fill 1024, 4"); }
        __attribute__((section(".read_zero"))) void read_zero(void) { inlined(); }
        __attribute__((section(".schedule"))) void schedule(void) {}"#;
    const BUILD_ID_NOTE: &[u8] = b"\x03\0\0\0GNU\0";
    fs::write(board.path("kernel.c"), SOURCE).unwrap();
    let notes = fs::read(board.path("notes")).unwrap();
    let note = notes
        .windows(BUILD_ID_NOTE.len())
        .position(|it| it == BUILD_ID_NOTE);
    let bytes = notes[note.unwrap() + BUILD_ID_NOTE.len()..][..20].iter();
    let build_id = bytes
        .map(|byte| format!("{byte:02x}"))
        .collect::<Vec<_>>()
        .concat();

    let mut link = Command::new(format!(
        "{}-linux-gnu-gcc",
        arch.replace("arm64", "aarch64")
    ));
    link.args("-O2 -g -nostdlib -static -e schedule kernel.c -o vmlinux".split(' '))
        .args(["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"])
        .arg(format!("-Wl,--build-id=0x{build_id}"));
    for line in fs::read_to_string(board.path("kallsyms")).unwrap().lines() {
        link.arg(format!(
            "-Wl,--section-start=.{}=0x1{}",
            &line[19..],
            &line[7..16]
        ));
    }
    run(link.current_dir(board.path(".")));

    let stacks = stacks(board, "restricted", &["--symbols", "vmlinux"]);
    let inlined = count(&stacks, |it| {
        it.frames
            .windows(2)
            .any(|it| it == ["read_zero", "inlined"])
    });
    assert!(inlined >= ENOUGH, "{stacks:#?}");
}
