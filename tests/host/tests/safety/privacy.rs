// SPDX-License-Identifier: MIT OR Apache-2.0

//! A number that lies in the range of a program's code stays on the board.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rprof_tests::folded::{count, stacks};
use rprof_tests::{Board, on_both_arches};
use rprof_wire::decoder::{Decoder, Event};
use rprof_wire::scan::Scanner;
use rprof_wire::stacks::{Stack, User};

use crate::{FAST_BOARD, read_numbers};

pub(crate) const STEPS: [(&str, &str); 2] = [
    (
        "numbers",
        "for stacks in full fp; do
            record $stacks -F 4000 --stacks $stacks -- heap_stacks numbers >range
        done",
    ),
    (
        "go",
        "record full -F 4000 -- sh -c 'exec go_accounts 2>range'",
    ),
];

on_both_arches!(
    words_hold_no_number_of_a_stack_or_the_heap,
    chains_hold_no_number_of_a_stack_or_the_heap,
    words_hold_no_number_of_a_go_heap,
);

/// Every user address in the stacks of a recording.
fn read_addresses(board: &Board, recording: &str) -> BTreeSet<u64> {
    let bytes = fs::read(board.path(recording)).unwrap();
    let (mut decoders, mut addresses) = (BTreeMap::<_, Decoder>::new(), BTreeSet::new());
    for packet in Scanner::new(&bytes).map(Result::unwrap) {
        let Some(cpu) = packet.header.cpu() else {
            continue;
        };
        let visit = |event: Event<'_>| {
            let Event::Sample(_, Stack::Taken { user, .. }) = event else {
                return;
            };
            match user {
                Some(User::Words(words)) => addresses.extend(words.values().chain(words.lr)),
                Some(User::Chain(chain)) => {
                    addresses.extend(chain.callers.iter().chain(&chain.link))
                }
                None => {}
            }
        };
        decoders
            .entry(cpu)
            .or_default()
            .decode(&packet, visit)
            .unwrap();
    }
    addresses
}

/// Checks that the recording has no address in the range that the program printed, but others nearby.
#[track_caller]
fn assert_range_is_absent(board: &Board, recording: &str) {
    let (range, addresses) = (
        read_numbers(board, "range"),
        read_addresses(board, recording),
    );
    let leaked: Vec<_> = addresses.range(range[0]..range[1]).collect();
    assert!(leaked.is_empty(), "{leaked:x?}");
    assert!(addresses.iter().any(|it| it.abs_diff(range[0]) < 1 << 16));
}

fn words_hold_no_number_of_a_stack_or_the_heap(arch: &'static str) {
    let board = FAST_BOARD.get(arch).copy_step("numbers");
    assert_range_is_absent(&board, "full");
    let stacks = stacks(&board, "full", &[]);
    for caller in ["main", "in_coroutine", "in_handler"] {
        let sample_count = count(&stacks, |it| it.has(caller) && it.has("hold_numbers"));
        assert!(sample_count >= 10, "{caller}: {stacks:?}");
    }
}

fn chains_hold_no_number_of_a_stack_or_the_heap(arch: &'static str) {
    assert_range_is_absent(&FAST_BOARD.get(arch).copy_step("numbers"), "fp");
}

fn words_hold_no_number_of_a_go_heap(arch: &'static str) {
    let board = FAST_BOARD.get(arch).copy_step("go");
    assert_range_is_absent(&board, "full");
    let stacks = stacks(&board, "full", &[]);
    let with_callers = count(&stacks, |it| it.ends_with(&["main.serve", "main.work"]));
    let total = count(&stacks, |it| it.ends_with(&["main.work"]));
    assert!(
        total >= 100 && with_callers * 100 >= total * 99,
        "{stacks:?}"
    );
}
