// SPDX-License-Identifier: MIT OR Apache-2.0

//! Stacks that one interrupt cannot take, or cannot read at their own addresses, come out complete.

use rprof_tests::folded::{Stack, count, stacks};
use rprof_tests::{Board, on_both_arches};

use crate::FAST_BOARD;

pub(crate) const STEPS: [(&str, &str); 5] = [
    ("deep", "record full -F 4000 -- large_stacks deep 38"),
    (
        "deeper",
        "record full -F 4000 -- large_stacks deeper 75
        record fp -F 4000 --stacks fp -- large_stacks deeper 25",
    ),
    (
        "table",
        "record fp -F 4000 --stacks fp --table -- worst_cases small_frames 70 gaps >gaps",
    ),
    (
        "forked",
        "for stacks in full fp; do record $stacks -F 4000 --stacks $stacks -- large_stacks forked 25; done",
    ),
    (
        "libraries",
        "record full -F 4000 -- large_stacks libraries 250 /opt/rprof/programs/callback",
    ),
];

on_both_arches!(
    frames_below_a_large_one_are_learned,
    frames_on_both_sides_of_a_large_one_are_learned,
    a_long_frame_pointer_chain_is_learned,
    a_truncated_stack_names_the_work_limit,
    a_table_keeps_the_inner_frames_of_a_long_chain,
    a_forked_child_has_complete_stacks,
    a_forked_child_has_complete_chains,
    stacks_lead_through_any_of_500_libraries,
);

fn copy_step(arch: &'static str, step: &str) -> Board {
    FAST_BOARD.get(arch).copy_step(step)
}

/// Checks that `min_share` of the samples in `leaf` have a complete stack, and that each such stack
/// passes `is_right`.
#[track_caller]
fn assert_complete(
    board: &Board,
    recording: &str,
    min_share: f64,
    is_right: impl Fn(&Stack) -> bool,
) {
    let mut stacks = stacks(board, recording, &[]);
    stacks.retain(|stack| stack.ends_with(&["leaf"]));
    let (total, complete) = (count(&stacks, |_| true), count(&stacks, |it| !it.truncated));
    println!("{complete} of {total} are complete");
    assert!(
        total >= 80 && complete as f64 >= min_share * total as f64,
        "{complete} of {total}"
    );
    for stack in stacks.iter().filter(|stack| !stack.truncated) {
        assert!(stack.has("main") && is_right(stack), "{stack:?}");
    }
}

fn count_recursions(stack: &Stack) -> usize {
    stack.frames.iter().filter(|it| *it == "recurse").count()
}

fn frames_below_a_large_one_are_learned(arch: &'static str) {
    let is_right = |stack: &Stack| stack.has("large_frame") && count_recursions(stack) == 300;
    assert_complete(&copy_step(arch, "deep"), "full", 0.9, is_right);
}

fn frames_on_both_sides_of_a_large_one_are_learned(arch: &'static str) {
    let is_right = |stack: &Stack| stack.has("large_frame") && count_recursions(stack) == 600;
    assert_complete(&copy_step(arch, "deeper"), "full", 0.8, is_right);
}

fn a_long_frame_pointer_chain_is_learned(arch: &'static str) {
    let is_right = |stack: &Stack| count_recursions(stack) == 600;
    assert_complete(&copy_step(arch, "deeper"), "fp", 0.9, is_right);
}

fn a_truncated_stack_names_the_work_limit(arch: &'static str) {
    let board = copy_step(arch, "deeper");
    let arguments = ["report", "full", "--json", "--mode", "user"];
    let report = rprof_tests::run(&mut board.rprof_with_symbols(&arguments));
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let stacks = &report["stacks"];
    assert_eq!(stacks["causes"][0]["cause"], "work_limit", "{stacks}");
}

fn a_table_keeps_the_inner_frames_of_a_long_chain(arch: &'static str) {
    let mut stacks = stacks(&copy_step(arch, "table"), "fp", &[]);
    // The other samples are in x86-64's C library, which keeps no frame pointers.
    stacks.retain(|it| it.ends_with(&["watch_clock"]) || it.ends_with(&["read_clock"]));
    let total = count(&stacks, |_| true);
    let deep = count(&stacks, |it| it.truncated && count_recursions(it) >= 500);
    assert!(total >= 15 && deep * 10 >= total * 8, "{deep} of {total}");
}

fn is_in_worker(stack: &Stack) -> bool {
    stack.ends_with(&["main", "serve", "start_worker", "repeat_leaf", "leaf"])
}

fn a_forked_child_has_complete_stacks(arch: &'static str) {
    assert_complete(&copy_step(arch, "forked"), "full", 0.95, is_in_worker);
}

fn a_forked_child_has_complete_chains(arch: &'static str) {
    assert_complete(&copy_step(arch, "forked"), "fp", 0.95, is_in_worker);
}

fn stacks_lead_through_any_of_500_libraries(arch: &'static str) {
    let is_right = |stack: &Stack| stack.ends_with(&["call_libraries", "call_back", "leaf"]);
    assert_complete(&copy_step(arch, "libraries"), "full", 0.99, is_right);
}
