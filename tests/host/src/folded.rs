// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads a recording's stacks as a user's script would.

use crate::{Board, run};

/// One folded line.
#[derive(Debug)]
pub struct Stack {
    /// Its name.
    pub process: String,
    /// Whether the stack ends early.
    pub truncated: bool,
    /// Outermost first.
    pub frames: Vec<String>,
    /// Its samples.
    pub count: u64,
}

impl Stack {
    /// Whether the function is on it.
    pub fn has(&self, function: &str) -> bool {
        self.frames.iter().any(|frame| frame == function)
    }

    /// Whether these are its innermost frames.
    pub fn ends_with(&self, frames: &[&str]) -> bool {
        let start = self.frames.len().saturating_sub(frames.len());
        self.frames[start..] == *frames
    }
}

/// The stacks of the samples that pass some filters.
pub fn stacks(board: &Board, recording: &str, filters: &[&str]) -> Vec<Stack> {
    let mut export = board.rprof_with_symbols(&["export", recording, "--format", "folded"]);
    let parse = |line: &str| {
        let (frames, count) = line.rsplit_once(' ').unwrap();
        let mut frames = frames.split(';').map(String::from).peekable();
        Stack {
            process: frames.next().unwrap(),
            truncated: frames.next_if_eq("[truncated]").is_some(),
            frames: frames.collect(),
            count: count.parse().unwrap(),
        }
    };
    run(export.args(filters)).lines().map(parse).collect()
}

/// The samples whose stack passes a test.
pub fn count(stacks: &[Stack], test: impl Fn(&Stack) -> bool) -> u64 {
    stacks
        .iter()
        .filter(|stack| test(stack))
        .map(|stack| stack.count)
        .sum()
}
