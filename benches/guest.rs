// SPDX-License-Identifier: MIT OR Apache-2.0

//! A guest whose clock counts instructions, made as quiet as a stock kernel can be.

use std::fs;
use std::process::Command;

use rprof_tests::{Board, QUIET_KERNEL, checkout};

/// Waits for the boot's last deferred work, and lifts the limit that would throttle perf.
const SETTLE: &str = "cp shop.sql busy.py /tmp
    echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
    sleep 2";

/// A board with the loads' files in its folder.
pub(crate) fn board(arch: &'static str) -> Board {
    let board = Board::new(arch);
    for (from, name) in [("samples", "shop.sql"), ("tests/programs", "busy.py")] {
        fs::copy(checkout(from).join(name), board.path(name)).expect("the load's file is copied");
    }
    board
}

/// The command that runs `script` at two to the `slowdown` nanoseconds an instruction.
pub(crate) fn boot(board: &Board, slowdown: u32, options: &[&str], script: &str) -> Command {
    let speed = if slowdown == 0 {
        "--icount".into()
    } else {
        format!("--slowdown={slowdown}")
    };
    boot_alone(board, &[&[&speed, "--peers"], options].concat(), script)
}

/// The command that runs `script` on a board that has only what the options give it.
pub(crate) fn boot_alone(board: &Board, options: &[&str], script: &str) -> Command {
    let common = ["--timeout", "3000", "--append", QUIET_KERNEL];
    board.boot(&[&common, options].concat(), &format!("{SETTLE}\n{script}"))
}

/// The numbers that a script printed.
pub(crate) fn numbers(output: &str) -> Vec<f64> {
    let parse = |word: &str| {
        word.parse()
            .unwrap_or_else(|_| panic!("{word} is no number: {output}"))
    };
    output.split_whitespace().map(parse).collect()
}
