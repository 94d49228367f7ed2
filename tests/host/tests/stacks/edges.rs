// SPDX-License-Identifier: MIT OR Apache-2.0

//! Stacks that are not there, not whole, or nobody's business.

use std::fs;
use std::process::Command;

use rprof_tests::{Board, checkout, run};

use rprof_tests::folded::{Stack, count, stacks};

use crate::RECORDINGS;

in_both_modes!(
    the_secret_stays_on_the_board,
    a_tangled_chain_ends,
    what_is_too_deep_is_truncated,
    a_32_bit_task_has_only_its_leaf,
    no_task_has_another_s_frames,
);

const SECRET: &str = "Tr0ub4dor-and-horse-battery";

/// Builds the 32-bit program in the directory of `board`, and returns the guest's steps.
pub(crate) fn prepare_steps(board: &Board, arch: &str) -> Vec<(&'static str, String)> {
    let target = if arch == "arm64" {
        "armv7-linux-gnueabi"
    } else {
        "i386-linux-gnu"
    };
    run(Command::new("clang")
        .args([
            "-O1",
            "-static",
            "-nostdlib",
            "-fuse-ld=lld",
            "-target",
            target,
            "-o",
        ])
        .args([
            board.path("spin32"),
            checkout("tests/programs/compat/spin32.c"),
        ]));
    vec![
        ("secret", format!("record -- secret {SECRET}")),
        ("tangled", "record -- tangled".into()),
        (
            "shallow",
            "record --depth 100 --stack-kb 2 -- shapes_fp".into(),
        ),
        (
            "compat",
            "cp ../spin32 .; cp spin32 /tmp; record -- /tmp/spin32".into(),
        ),
        (
            "system",
            "record -a -- sh -c 'for turn in $(seq 100); do /bin/true; done'".into(),
        ),
    ]
}

fn the_secret_stays_on_the_board(arch: &'static str, mode: &str) {
    let board = &RECORDINGS.get(arch).copy_step("secret");
    let recording = &format!("{mode}.rprof");
    let held = count(&stacks(board, recording, &[]), |stack| {
        stack.has("holds_secret") && stack.has("main")
    });
    assert!(held >= 20, "{recording}: {held}");

    let bytes = fs::read(board.path(recording)).unwrap();
    for piece in SECRET.as_bytes().windows(6) {
        // As it lies in memory, and as the format would write it in a number.
        let word = piece
            .iter()
            .rev()
            .fold(0, |word, &byte| (word << 8) | u64::from(byte));
        let number: Vec<_> = (0..6)
            .map(|index| (word >> (7 * index)) as u8 | 0x80)
            .collect();
        let found = bytes
            .windows(6)
            .any(|window| window == piece || window == number);
        assert!(!found, "{recording} holds {}", piece.escape_ascii());
    }
}

fn a_tangled_chain_ends(arch: &'static str, mode: &str) {
    let board = &RECORDINGS.get(arch).copy_step("tangled");
    let recording = &format!("{mode}.rprof");
    let stacks = stacks(board, recording, &["--no-inline"]);
    for leaf in ["cyclic", "unmapped"] {
        assert!(
            count(&stacks, |stack| stack.ends_with(&[leaf])) >= 5,
            "{recording}: {stacks:?}"
        );
        for stack in stacks.iter().filter(|stack| stack.ends_with(&[leaf])) {
            let whole = stack.ends_with(&["main", leaf])
                && stack.frames.len() <= 5
                && (stack.truncated || stack.has("_start"));
            assert!(
                whole || (stack.truncated && stack.frames == [leaf]),
                "{recording}: {stack:?}"
            );
        }
    }
}

fn what_is_too_deep_is_truncated(arch: &'static str, mode: &str) {
    let board = &RECORDINGS.get(arch).copy_step("shallow");
    let recording = &format!("{mode}.rprof");
    let stacks = stacks(board, recording, &[]);
    let deep = |stack: &Stack| stack.ends_with(&["deep", "deep_leaf"]);
    assert!(count(&stacks, deep) >= 5, "{recording}: {stacks:?}");
    assert_eq!(
        count(&stacks, |stack| deep(stack)
            && (!stack.truncated || stack.has("main"))),
        0
    );
    let report = run(&mut board.rprof_with_symbols(&["report", recording]));
    assert!(report.contains("Raise stack_kb, or depth"), "{report}");
}

fn a_32_bit_task_has_only_its_leaf(arch: &'static str, mode: &str) {
    let board = &RECORDINGS.get(arch).copy_step("compat");
    let recording = &format!("{mode}.rprof");
    let filters = ["--process", "spin32", "--mode", "user", "--symbols", "."];
    let stacks = stacks(board, recording, &filters);
    assert!(
        count(&stacks, |stack| stack.frames == ["spins"]) >= 5,
        "{recording}: {stacks:?}"
    );
    assert_eq!(
        count(&stacks, |stack| !stack.truncated || stack.frames.len() > 1),
        0,
        "{stacks:?}"
    );
}

#[test]
fn the_whole_system_during_a_command_is_compared_in_total() {
    let board = RECORDINGS.get("arm64").copy_step("system");
    let diff = run(&mut board.rprof(&["diff", "fp.rprof", "full.rprof"]));
    assert!(diff.contains("% CPU time in total"), "{diff}");
}

fn no_task_has_another_s_frames(arch: &'static str, mode: &str) {
    let board = &RECORDINGS.get(arch).copy_step("system");
    let recording = &format!("{mode}.rprof");
    let report = board.report(recording);
    let functions = report["functions"].as_array().unwrap().iter();
    // The kernel and its modules.
    let in_kernel = functions.filter(|function| {
        let object = function["object"].as_str().unwrap();
        object.starts_with('[') && !matches!(object, "[vdso]" | "[anonymous]" | "[unknown]")
    });
    // As folded stacks have them.
    let in_kernel: Vec<_> = in_kernel
        .map(|function| function["name"].as_str().unwrap().replace(';', ":"))
        .collect();
    let all_kernel = |stack: &Stack| stack.frames.iter().all(|frame| in_kernel.contains(frame));

    let stacks = stacks(board, recording, &[]);
    let in_exec = |stack: &Stack| stack.has("load_elf_binary");
    assert!(count(&stacks, in_exec) >= 5, "{recording}: {stacks:?}");
    for stack in &stacks {
        if stack.has("kthread") || stack.process.starts_with('[') {
            assert!(all_kernel(stack), "{recording}: {stack:?}");
        }
        // Its registers are the old program's until the very end, and its memory the new one's.
        if in_exec(stack) && !all_kernel(stack) {
            assert!(stack.has("execve"), "{recording}: {stack:?}");
        }
    }
}
