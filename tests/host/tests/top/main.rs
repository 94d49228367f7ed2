// SPDX-License-Identifier: MIT OR Apache-2.0

//! What is done to a board while it runs: sharing it among hosts, `rprof top` and `rprof doctor`.

mod doctor;
mod manual;
mod plain;
mod sharing;
mod terminal;
mod tmux;

use std::fs;

use rprof_tests::fixture::SharedBoard;
use rprof_tests::live::LiveBoard;

static BOARD: SharedBoard =
    SharedBoard::new(|arch| LiveBoard::boot_with(arch, &["--slowdown", "2"]));

/// Options that make `top` quick to answer, and light on an emulated board.
const GENTLE: &str = "-F 200 -i 0.3";

/// Starts `split`, and a process whose name and generated function hold terminal escape sequences.
fn start_load(board: &LiveBoard) {
    const SCRIPT: &str = r#"name=/tmp/$(printf 'a\033[2J\nb'); cp /opt/rprof/programs/generated "$name"
        printf '10000000 4 \033]0;x\007<b>;\377\n' >/tmp/perf-$$.map; exec "$name""#;
    fs::write(board.path("load.sh"), SCRIPT).unwrap();
    let pids = ["sh -e load.sh", "split 10000"]
        .map(|command| board.start(command))
        .join(" ");
    board.sh(&format!(
        "for pid in {pids}; do while grep -qx sh /proc/$pid/comm; do sleep 0.1; done; done"
    ));
}

/// The number that is a line's word at `index`.
fn figure(line: &str, index: usize) -> Option<u64> {
    let word = line.split_whitespace().nth(index)?;
    word.replace(',', "").parse().ok()
}
