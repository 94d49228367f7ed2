// SPDX-License-Identifier: MIT OR Apache-2.0

//! Call stacks from real guests: as whole as they can be, and never with a frame that was not there.

/// Declares `$test::{fp,full}::{arm64,x86_64}` for each function of an architecture and a stack mode.
macro_rules! in_both_modes {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            fn fp(arch: &'static str) {
                super::$test(arch, "fp");
            }

            fn full(arch: &'static str) {
                super::$test(arch, "full");
            }

            rprof_tests::on_both_arches!(fp, full);
        }
    )*};
}

mod advice;
mod edges;
mod real;
mod shapes;

use rprof_tests::Board;
use rprof_tests::fixture::SharedRecordings;

/// In a step, `record OPTIONS…` writes `fp.rprof` and `full.rprof`.
const PRELUDE: &str = r#"record() {
    for stacks in fp full; do rprofd record -o $stacks.rprof -F 4000 --stacks $stacks "$@"; done
}"#;

static RECORDINGS: SharedRecordings = SharedRecordings::new(|arch| {
    let board = Board::new(arch);
    let mut steps = edges::prepare_steps(&board, arch);
    steps.extend(shapes::BUILDS.map(shapes::make_step));
    board.run_steps(&["--icount"], PRELUDE, &steps);
    board
});
