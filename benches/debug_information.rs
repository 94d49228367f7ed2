// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a program with hundreds of megabytes of DWARF adds to a report, beside `addr2line`.

use std::fmt::Write as _;
use std::fs;
use std::process::Command;

use rprof_tests::{Board, run};

use crate::Benchmark;
use crate::reporting::measure;

/// A unit that describes all of the C++ library. The program is many copies; every tenth works.
const UNIT: &str = "#include <bits/stdc++.h>
    inline int units;
    static struct Work {
        Work() {
            if (units++ % 10) return;
            std::map<std::string, int> counts;
            for (int turn = 0; turn < 20000; turn++) counts[std::to_string(turn % 999)]++;
        }
    } work;";

const BUILD: &str = "tool=aarch64-linux-gnu
    $tool-g++ -O2 -g -fno-eliminate-unused-debug-types -c unit.cc
    echo 'int main() {}' >main.cc
    mkdir full stripped
    clang++ --target=$tool -fuse-ld=lld -Wl,--build-id main.cc $(yes unit.o | head -400) -o full/large
    $tool-strip full/large -o stripped/large
    $tool-nm full/large | awk '/_GLOBAL__sub_I/ && n++ % 10 == 0 { print $1 }'";

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("Reporting with a large debug file".into(), || {
        let board = Board::new("arm64");
        fs::write(board.path("unit.cc"), UNIT).expect("the source is written");
        let addresses = run(Command::new("sh")
            .args(["-ec", BUILD])
            .current_dir(board.path(".")));
        run(&mut board.boot(&[], "rprofd record -o run.rprof -- stripped/large"));
        let with = |tree, arguments: &[&str]| {
            let mut command = board.rprof_with_symbols(arguments);
            command.args(["run.rprof", "--symbols", tree]);
            command
        };
        let mut addr2line = Command::new("aarch64-linux-gnu-addr2line");
        addr2line
            .arg("-ife")
            .arg(board.path("full/large"))
            .args(addresses.lines());

        let size = fs::metadata(board.path("full/large"))
            .expect("the program is built")
            .len();
        let title = format!("{} MB, of which a tenth runs", size / 1_000_000);
        let mut table = format!("{title:<44}{:>10}{:>8}\n", "seconds", "MB");
        for (name, mut command) in [
            ("addr2line, one address in each unit that ran", addr2line),
            (
                "report, with the stripped program",
                with("stripped", &["report"]),
            ),
            ("report", with("full", &["report"])),
            (
                "report --by line",
                with("full", &["report", "--by", "line"]),
            ),
            ("pack", with("full", &["pack", "-o", "packed.rprof"])),
            ("report, packed", board.rprof(&["report", "packed.rprof"])),
        ] {
            let (seconds, megabytes) = measure(&mut command);
            _ = writeln!(table, "{name:<44}{seconds:>10.3}{megabytes:>8.1}");
        }
        table
    })
}
