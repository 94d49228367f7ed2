// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a snapshot of physical memory costs, beside reading `/proc/kpageflags`.

use std::fmt::Write;

use rprof_tests::{ARCHES, run};

use crate::{Benchmark, guest};

/// Prints the pages that there are, and then each file's nanoseconds and bytes. The flags of what
/// lies below the first page are not read.
const MEASURE: &str = "measure() {
    awk '$1 == \"present\" { pages += $2 } END { print pages }' /proc/zoneinfo
    first=$(awk '$1 == \"start_pfn:\" { print int($2 / 8192); exit }' /proc/zoneinfo)
    load read 65536 /proc/profile/maps 0; load read 65536 /proc/kpageflags $((first * 65536))
}";

/// Fills memory with single pages of two files in turn, and removes one of them.
const FRAGMENT: &str = "mount -o remount,size=100% /tmp
    load scatter $(awk '/^MemAvailable/ { print int($2 * 0.9 / 8) }' /proc/meminfo) >/dev/null";

fn measure(arch: &'static str, megabytes: u32, is_fragmented: bool) -> String {
    let (prepare, state) = if is_fragmented {
        (FRAGMENT, "fragmented")
    } else {
        ("", "mostly free")
    };
    let (board, memory) = (guest::board(arch), megabytes.to_string());
    let script = format!("{MEASURE}\n{prepare}\nmeasure");
    let output = run(&mut guest::boot_alone(
        &board,
        &["--icount", "--mem", &memory],
        &script,
    ));
    let numbers = guest::numbers(&output);
    let row = numbers[1..]
        .iter()
        .map(|number| format!("{:>14.2}", number / numbers[0]));
    format!("{megabytes:>5} MiB, {state:<12}{}", row.collect::<String>())
}

/// The benchmark of snapshots, for each architecture.
pub(crate) fn benchmarks() -> impl Iterator<Item = Benchmark> {
    ARCHES.into_iter().map(|arch| {
        Benchmark::new(format!("Map of memory: {arch}"), move || {
            let heads = ["instructions", "bytes", "kpageflags", "its bytes"];
            let mut table = format!(
                "{:<23}{}\n",
                "a page costs",
                heads.map(|it| format!("{it:>14}")).concat()
            );
            for (megabytes, is_fragmented) in [
                (256, false),
                (2048, false),
                (8192, false),
                (256, true),
                (2048, true),
            ] {
                _ = writeln!(table, "{}", measure(arch, megabytes, is_fragmented));
            }
            table
        })
    })
}
