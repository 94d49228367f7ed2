// SPDX-License-Identifier: MIT OR Apache-2.0

//! Starting without memory: each way fails cleanly or works, and none has a process killed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use crate::module::*;
use crate::raw;

/// A system call that allocates, and any that go with it.
type Attempt<'a> = &'a dyn Fn() -> io::Result<()>;

fn each_way(mut attempt: impl FnMut(Attempt<'_>)) {
    let has_events = fs::exists("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let events = if has_events { "event=faults" } else { "" };
    let device = File::open(DEVICE).unwrap();
    for words in ["stacks=full", "table=64 stacks=fp", events] {
        let words = format!("cpus=0 {words}");
        attempt(&|| {
            let started = raw::start(&device, &words);
            started.map_err(|(errno, _)| io::Error::from_raw_os_error(errno))?;
            raw::stop(&device)
        });
    }
    let flight = File::options().write(true).open(FLIGHT).unwrap();
    attempt(&|| (&flight).write_all(b"cpus=0 buffer_kb=16"));
    (&flight).write_all(b"off").unwrap();
    attempt(&|| File::open(MAPS).map(drop));
}

#[test]
#[ignore = "slow"]
fn a_board_with_no_memory_left_refuses_and_goes_on() {
    let _module = load();
    assert!(shell(
        "mkdir -p /full; mount -t tmpfs -o size=100% full /full"
    ));
    let ballast = File::create("/full/ballast").unwrap();
    let mut size = 0;
    let reserve = fs::read_to_string("/proc/sys/vm/min_free_kbytes").unwrap();
    let reserve: u64 = reserve.trim().parse().unwrap();
    // Not all that the kernel calls available can be had, least of all on the checking kernel.
    let free = || meminfo("MemFree").saturating_sub(2 * reserve);
    while let spare @ 2048.. = meminfo("MemAvailable").min(free()) {
        size += spare * 256;
        rustix::fs::fallocate(&ballast, rustix::fs::FallocateFlags::empty(), 0, size).unwrap();
    }
    let refused = raw::start(&File::open(DEVICE).unwrap(), "buffer_kb=65536").unwrap_err();
    assert_eq!(refused.0, libc::ENOMEM);
    each_way(|attempt| assert!(matches!(errno(attempt()), None | Some(libc::ENOMEM))));
    assert!(read_packets(MAPS).unwrap().len() > 100);
    ballast.set_len(0).unwrap();
    drop(ballast);
    assert!(shell("umount /full; ! dmesg | grep oom-kill"));
    finish(&start(""), Vec::new());
}

/// Only the checking kernel can fail an allocation on request.
#[test]
#[ignore = "slow"]
fn any_allocation_may_fail() {
    let _module = load();
    assert!(shell(
        "cd /sys/kernel/debug
        for kind in failslab fail_page_alloc; do
            echo N >$kind/ignore-gfp-wait; echo 0 >$kind/verbose
        done"
    ));
    let mut options = File::options();
    let options = options.read(true).write(true);
    let countdown = options.open("/proc/thread-self/fail-nth").unwrap();
    let mut refusals = 0;
    each_way(|attempt| {
        // The many pages of each ring are all alike.
        for nth in std::iter::successors(Some(1), |nth| Some(nth + 1 + nth / 64)) {
            countdown.write_at(nth.to_string().as_bytes(), 0).unwrap();
            let error = errno(attempt());
            let mut left = [0];
            countdown.read_at(&mut left, 0).unwrap();
            countdown.write_at(b"0", 0).unwrap();
            // Copying from user memory can be made to fail too.
            assert!(
                matches!(error, None | Some(libc::ENOMEM | libc::EFAULT)),
                "{error:?}"
            );
            refusals += u32::from(error.is_some());
            if left != *b"0" {
                return assert_eq!(error, None);
            }
        }
    });
    assert!(refusals > 20, "{refusals}");
}
