// SPDX-License-Identifier: MIT OR Apache-2.0

//! The module imports only what mainline Linux exports, although every tested kernel is Debian's.

use std::collections::BTreeSet;
use std::process::Command;

use rprof_tests::{checkout, on_both_arches, run};

on_both_arches!(no_import_needs_a_debian_patch);

fn no_import_needs_a_debian_patch(arch: &'static str) {
    let debian_exports = run(Command::new(checkout("scripts/setup/debian-exports")).arg(arch));
    let debian_exports: BTreeSet<_> = debian_exports.lines().collect();
    assert!(
        !debian_exports.is_empty(),
        "no export was found in Debian's patches"
    );

    let nm = format!("{}-linux-gnu-nm", arch.replace("arm64", "aarch64"));
    let imports = run(Command::new(nm)
        .args(["--undefined-only", "--just-symbols"])
        .arg(checkout(format!("build/{arch}/rust_profiler.ko"))));
    let imports: BTreeSet<_> = imports.lines().collect();
    assert!(imports.contains("hrtimer_cancel"), "{imports:?}");

    let unportable: Vec<_> = imports.intersection(&debian_exports).collect();
    assert!(
        unportable.is_empty(),
        "only Debian's kernels export {unportable:?}"
    );
}
