// SPDX-License-Identifier: MIT OR Apache-2.0

//! What stands between a checkout and somebody's board: their kernel, and our packages.

mod lean;
mod packages;
mod trees;

use std::process::Command;

/// `make` in the checkout, as a user would type it, whatever make has started the tests.
fn make(arguments: &[&str]) -> Command {
    let mut command = Command::new("make");
    command.arg("-sC").arg(rprof_tests::checkout(""));
    for inherited in ["MAKEFLAGS", "MFLAGS", "MAKELEVEL", "ARCH", "KDIR", "KERNEL"] {
        command.env_remove(inherited);
    }
    command.args(arguments);
    command
}
