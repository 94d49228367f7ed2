// SPDX-License-Identifier: MIT OR Apache-2.0

//! What the guest's kernel has, which on the lean one is little.

use std::fs;
use std::path::Path;

pub(crate) fn cpus() -> usize {
    let present = fs::read_to_string("/sys/devices/system/cpu/present").unwrap();
    let last = present.trim().rsplit('-').next().unwrap();
    last.parse::<usize>().unwrap() + 1
}

pub(crate) fn has_tracepoints() -> bool {
    Path::new("/sys/kernel/tracing").exists()
}
