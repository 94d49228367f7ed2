// SPDX-License-Identifier: MIT OR Apache-2.0

//! On a minimal kernel, what needs a missing option names it, and the rest works.

use std::fs;

use rprof_tests::live::LiveBoard;
use rprof_tests::output::assert_refused;
use rprof_tests::recording::samples_in;
use rprof_tests::{checkout, run};

#[test]
#[ignore = "slow"]
fn a_lean_board_is_profiled_over_the_link() {
    run(&mut crate::make(&["ARCH=arm64", "KERNEL=lean", "module"]));
    let board = LiveBoard::boot_with("arm64", &["--kernel", "lean", "--slowdown", "2"]);
    assert_refused(
        &board.try_sh("rprofd record -o none.rprof -- true"),
        "CONFIG_TRACEPOINTS",
    );
    board.start("split 1000");
    board.start("dd if=/dev/zero of=/dev/null bs=1M");
    board.record_during(&mut board.record(""), "run.rprof", "sleep 3");
    let maps = run(&mut board.remote("maps", "--json"));
    let maps: serde_json::Value = serde_json::from_str(&maps).unwrap();
    assert!(maps["slab_caches"]["shmem_inode_cache"].as_u64().unwrap() > 0);

    let report = board.report("run.rprof");
    assert!(samples_in(&report, "three_quarters") > 0, "{report}");
    assert!(samples_in(&report, "[unnamed kernel code]") > 0, "{report}");
    let text = run(&mut board.rprof_with_symbols(&["report", "run.rprof"]));
    assert!(text.contains("CONFIG_KALLSYMS"), "{text}");

    // The kernel's own file has the names, and packing keeps them.
    let tree = fs::read_to_string(checkout("build/arm64/lean/kdir")).unwrap();
    let vmlinux = format!("{}/vmlinux", tree.trim());
    run(&mut board.rprof_with_symbols(&["pack", "run.rprof", "--symbols", &vmlinux]));
    let folded = run(&mut board.rprof(&["export", "run.rprof", "--format", "folded"]));
    for frames in [";main;three_quarters", ";ksys_read;vfs_read;read_zero"] {
        assert!(folded.contains(frames), "no {frames} in {folded}");
    }
    board.shut_down();
}
