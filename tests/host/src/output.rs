// SPDX-License-Identifier: MIT OR Apache-2.0

//! Reads and checks the output of a finished command.

use std::process::Output;

/// Decodes output as UTF-8, replacing invalid sequences.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// Checks that a run failed with one line, which holds `cause`.
#[track_caller]
pub fn assert_refused(output: &Output, cause: &str) {
    let message = text(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(message.contains(cause), "no {cause:?} in: {message}");
    assert_eq!(message.lines().count(), 1, "{message}");
}
