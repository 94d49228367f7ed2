// SPDX-License-Identifier: MIT OR Apache-2.0

//! How fast `rprof recover` goes through an image of memory that is in the page cache.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write;

use rprof_tests::kdump::convert_to_kdump;
use rprof_tests::{checkout, run};

use crate::reporting::measure;
use crate::{Benchmark, guest};

const SCRIPT: &str =
    "echo >/proc/profile/flight; load run 1 sqlite3 :memory: '.read /tmp/shop.sql'";

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("Recovery from an image of memory".into(), || {
        let board = guest::board("arm64");
        let image = board.path("image");
        let dump = ["--mem", "512", "--dump-memory", &image.to_string_lossy()];
        run(&mut guest::boot_alone(&board, &dump, SCRIPT));
        convert_to_kdump(&board, "image", "dump", true);
        let (seconds, megabytes) =
            measure(&mut board.rprof(&["recover", "dump", "-o", "recovered.rprof"]));
        let dump_summary =
            format!("The first as a flattened zlib kdump: {seconds:.3} s, {megabytes:.1} MB\n");
        // Most of the guest's memory is zeros, so the rest is made of real code and data.
        let filling = fs::read(checkout("build/bin/rprof")).expect("rprof is built");
        let mut file = File::options().append(true).open(&image).expect("an image");
        let mut table = format!("{:>10}{:>10}{:>10}{:>8}\n", "GB", "seconds", "GB/s", "MB");
        for least in [0, 4 << 30] {
            let size = || fs::metadata(&image).expect("an image").len();
            while size() < least {
                file.write_all(&filling).expect("room for the image");
            }
            let mut recover = board.rprof(&["recover", "image", "-o", "recovered.rprof"]);
            let (seconds, megabytes) = measure(&mut recover);
            let size = size() as f64 / 1e9;
            let speed = size / seconds;
            _ = writeln!(
                table,
                "{size:>10.1}{seconds:>10.3}{speed:>10.1}{megabytes:>8.1}"
            );
        }
        table + &dump_summary
    })
}
