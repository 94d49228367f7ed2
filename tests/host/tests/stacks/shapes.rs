// SPDX-License-Identifier: MIT OR Apache-2.0

//! Stacks of known shapes (`tests/programs/shapes.h`), built and sampled in every way.

use rprof_tests::fixture::SharedRecordings;
use rprof_tests::{Board, run};

use rprof_tests::folded::{Stack, count, stacks};

use crate::{PRELUDE, RECORDINGS};

in_both_modes!(
    with_frame_pointers,
    with_unwind_tables,
    with_debug_frame,
    statically_linked,
    with_only_frame_pointers,
    without_unwind_information,
);

/// The builds of the program that run on every board, by the suffix of their names.
pub(crate) const BUILDS: [&str; 6] = ["fp", "tables", "debug", "static", "bare", "none"];

static POINTER_AUTHENTICATION: SharedRecordings = SharedRecordings::new(|arch| {
    let board = Board::new(arch);
    let options = ["--icount", "--cpu", "max,pauth-impdef=on,sve=off"];
    board.run_steps(&options, PRELUDE, &[make_step("signed")]);
    board
});

/// Stands for any function that is not the program's own.
const LIBC: &str = "";

/// Each of the program's functions, and the only one that calls it.
const CALLERS: [(&str, &str); 28] = [
    ("main", LIBC),
    ("mid", "main"),
    ("leaf", "mid"),
    ("after_call", "main"),
    ("brief", "after_call"),
    ("deep", "main"),
    ("deep_leaf", "deep"),
    ("big", "main"),
    ("big_leaf", "big"),
    ("realigned", "main"),
    ("realigned_leaf", "realigned"),
    ("churn", "main"),
    ("churn_outer", "churn"),
    ("churn_inner", "churn_outer"),
    ("churn_leaf", "churn_inner"),
    ("in_kernel", "main"),
    ("in_vdso", "main"),
    ("sorts", "main"),
    ("compare", LIBC),
    ("raises", "main"),
    ("handler", LIBC),
    ("handler_leaf", "handler"),
    ("joins", "main"),
    ("thread_main", LIBC),
    ("thread_leaf", "thread_main"),
    ("ends_in_call", "main"),
    ("last", "ends_in_call"),
    ("at_exit", LIBC),
];

/// Functions that spin, with only the program's own between them and the start of their thread.
const DIRECT: [&str; 7] = [
    "leaf",
    "after_call",
    "deep_leaf",
    "big_leaf",
    "realigned_leaf",
    "thread_leaf",
    "last",
];
/// Those with the C library in between.
const THROUGH_LIBC: [&str; 2] = ["compare", "at_exit"];

fn caller_of(function: &str) -> Option<&'static str> {
    CALLERS
        .iter()
        .find(|call| call.0 == function)
        .map(|call| call.1)
}

/// The guest's step that records one build.
pub(crate) fn make_step(build: &str) -> (&str, String) {
    (build, format!("record -- shapes_{build}"))
}

/// Checks what holds however the program was built: no frame is invented, and none left out.
fn check_truth(label: &str, stack: &Stack) {
    for pair in stack.frames.windows(2) {
        let (caller, callee) = (pair[0].as_str(), pair[1].as_str());
        let right = match caller_of(callee) {
            Some(LIBC) => caller_of(caller).is_none(),
            Some(expected) => caller == expected || (caller, callee) == ("deep", "deep"),
            None => caller != "main",
        };
        // `main` calls the C library only once, for `atexit`, and may take a page fault.
        assert!(
            right || (caller == "main" && stack.count < 3 && caller_of(callee).is_none()),
            "{label}: {caller} does not call {callee}: {stack:?}"
        );
    }
    if stack.truncated {
        return;
    }
    for (inner, outer) in [
        ("compare", "sorts"),
        ("handler", "raises"),
        ("at_exit", "last"),
    ] {
        assert!(
            !stack.has(inner) || stack.has(outer),
            "{label}: no {outer}: {stack:?}"
        );
    }
    if stack.frames.iter().any(|frame| caller_of(frame).is_some()) {
        assert!(
            stack.has("main") || stack.has("thread_main"),
            "{label}: not complete: {stack:?}"
        );
    }
    if stack.has("deep_leaf") {
        assert_eq!(
            stack.frames.iter().filter(|frame| *frame == "deep").count(),
            300,
            "{label}"
        );
    }
}

/// Checks that the samples which pass a test exist, and nearly all have complete stacks.
#[track_caller]
fn check_complete(label: &str, stacks: &[Stack], test: impl Fn(&Stack) -> bool) {
    let all = count(stacks, &test);
    let complete = count(stacks, |stack| test(stack) && !stack.truncated);
    let truncated: Vec<_> = stacks
        .iter()
        .filter(|stack| test(stack) && stack.truncated)
        .collect();
    assert!(
        all >= 5 && complete * 10 >= all * 9,
        "{label}: {complete} of {all}; {truncated:?}"
    );
}

/// Checks that every shape is either right or marked as truncated.
fn check_shapes(recordings: &SharedRecordings, arch: &'static str, build: &str, mode: &str) {
    let board = &recordings.get(arch).copy_step(build);
    let recording = format!("{mode}.rprof");
    let stacks = stacks(board, &recording, &[]);
    stacks
        .iter()
        .for_each(|stack| check_truth(&recording, stack));

    let has_tables = !matches!(build, "bare" | "none") && mode == "full";
    let has_frame_pointers = !matches!(build, "tables" | "debug" | "none");
    if !has_tables && !has_frame_pointers {
        for leaf in DIRECT {
            let named = count(&stacks, |stack| stack.ends_with(&[leaf]));
            assert!(named >= 5, "{recording}: {named} samples in {leaf}");
        }
        let report = run(&mut board.rprof_with_symbols(&["report", &recording]));
        let lack = match build {
            "none" => "has code with neither unwind tables nor frame pointers",
            _ => "keeps no frame pointers",
        };
        assert!(
            report.contains(&format!("shapes_{build} {lack}")),
            "{report}"
        );
        return;
    }

    // Debian builds its C library with frame pointers only for arm64.
    let crosses_libc = mode == "full" || arch == "arm64";
    let mut leaves = DIRECT.to_vec();
    leaves.extend(THROUGH_LIBC.iter().filter(|_| crosses_libc));
    leaves.extend(has_tables.then_some("handler_leaf"));
    for leaf in leaves {
        check_complete(&format!("{recording}: {leaf}"), &stacks, |stack| {
            stack.ends_with(&[leaf])
        });
    }
    if has_tables {
        let in_churn = |stack: &Stack| stack.frames.last().unwrap().starts_with("churn");
        assert_eq!(
            count(&stacks, |stack| in_churn(stack) && stack.truncated),
            0,
            "{recording}"
        );
    }

    // The dynamic loader makes the same system call for /etc/ld.so.preload, before `main`.
    let is_in_loader = |stack: &Stack| stack.frames[0].starts_with("ld-linux");
    let in_system_call = |stack: &Stack| stack.has("do_faccessat") && !is_in_loader(stack);
    check_complete(
        &format!("{recording}: system call"),
        &stacks,
        in_system_call,
    );
    for stack in stacks
        .iter()
        .filter(|stack| in_system_call(stack) && !stack.truncated)
    {
        let calls = stack
            .frames
            .windows(3)
            .any(|calls| calls == ["main", "in_kernel", "syscall"]);
        assert!(calls, "{recording}: {stack:?}");
    }

    if crosses_libc {
        let report = board.report(&recording);
        let mut files = report["files"].as_array().unwrap().iter();
        let vdso = files.find(|file| file["name"] == "[vdso]").unwrap()["self"]
            .as_u64()
            .unwrap();
        let called = count(&stacks, |stack| {
            let place = stack.frames.iter().position(|frame| frame == "in_vdso");
            !stack.truncated && place.is_some_and(|place| stack.frames.len() > place + 2)
        });
        assert!(
            vdso >= 5 && called * 10 >= vdso * 9,
            "{recording}: {called} of {vdso} in the vdso"
        );
    }
}

fn with_frame_pointers(arch: &'static str, mode: &str) {
    check_shapes(&RECORDINGS, arch, "fp", mode);
}

fn with_unwind_tables(arch: &'static str, mode: &str) {
    check_shapes(&RECORDINGS, arch, "tables", mode);
}

fn with_debug_frame(arch: &'static str, mode: &str) {
    check_shapes(&RECORDINGS, arch, "debug", mode);
}

fn statically_linked(arch: &'static str, mode: &str) {
    check_shapes(&RECORDINGS, arch, "static", mode);
}

fn with_only_frame_pointers(arch: &'static str, mode: &str) {
    check_shapes(&RECORDINGS, arch, "bare", mode);
}

fn without_unwind_information(arch: &'static str, mode: &str) {
    check_shapes(&RECORDINGS, arch, "none", mode);
}

#[test]
fn pointer_authentication_changes_no_fp_stack() {
    check_shapes(&POINTER_AUTHENTICATION, "arm64", "signed", "fp");
}

#[test]
fn pointer_authentication_changes_no_full_stack() {
    check_shapes(&POINTER_AUTHENTICATION, "arm64", "signed", "full");
}
