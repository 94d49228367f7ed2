// SPDX-License-Identifier: MIT OR Apache-2.0

//! Recording a live board: each transport, fetching its files, and each failure.

mod constrained;
mod errors;
mod fetch;
mod routes;
mod signals;

use rprof_tests::fixture::SharedBoard;
use rprof_tests::live::LiveBoard;

static BOARD: SharedBoard =
    SharedBoard::new(|arch| LiveBoard::boot_with(arch, &["--cpus", "2", "--slowdown", "2"]));
