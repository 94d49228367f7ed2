// SPDX-License-Identifier: MIT OR Apache-2.0

//! `rate` and `config`, written well and badly.

use std::fs::{self, File};

use crate::module::*;
use crate::raw;

fn text(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn the_rate_is_taken_as_people_write_it() {
    let _module = load();
    assert_eq!(text(RATE), "1000 samples per second. 2 virtual counters.\n");
    for (written, rate) in [
        ("1", 1),
        ("250\n", 250),
        (" 99 \r\n", 99),
        ("\u{feff}100000\n\n", 100_000),
    ] {
        fs::write(RATE, written).unwrap();
        assert!(text(RATE).starts_with(&format!("{rate} samples per second.")));
        assert!(text(CONFIG).starts_with(&format!("rate={rate} ")));
    }
}

#[test]
fn a_bad_rate_changes_nothing() {
    let _module = load();
    let before = text(CONFIG);
    for bad in [
        "0",
        "-1",
        "100001",
        "99999999999999999999",
        "1e3",
        "5 5",
        "fast",
        "\n",
        "1 pid=1",
    ] {
        assert_eq!(errno(fs::write(RATE, bad)), Some(libc::EINVAL), "{bad}");
    }
    assert_eq!(text(CONFIG), before);
}

#[test]
fn config_reads_back_what_it_takes() {
    let _module = load();
    let defaults = text(CONFIG);
    assert!(defaults.starts_with("rate=1000 stacks=full "));
    fs::write(
        CONFIG,
        "  Rate = 500\r\n\r\nSTACKS=FP\tcpus=0, 2-3 mode=user",
    )
    .unwrap();
    let changed = text(CONFIG);
    for word in ["rate=500", "stacks=fp", "cpus=0,2-3", "mode=user"] {
        assert!(
            changed.split_whitespace().any(|other| other == word),
            "{changed}"
        );
    }
    fs::write(CONFIG, &defaults).unwrap();
    assert_eq!(text(CONFIG), defaults);
}

#[test]
fn a_bad_word_changes_nothing_and_is_logged() {
    let _module = load();
    let before = text(CONFIG);
    let cases: [(&[u8], _, _); 7] = [
        (
            b"rate=5 stacks=some",
            libc::EINVAL,
            "stacks must be none, fp or full, not .some",
        ),
        (b"rate=5 colour=red", libc::EINVAL, "unknown key .colour"),
        (
            b"rate=5 quickly",
            libc::EINVAL,
            "quickly. is not a key=value word",
        ),
        (b"rate=5 cpus=4", libc::EINVAL, "CPU that the board lacks"),
        (
            b"rate=5 pid=4000000",
            libc::ESRCH,
            "no process with that pid",
        ),
        (b"rate=5 \xff", libc::EINVAL, "not UTF-8"),
        (&[b' '; 5000], libc::EINVAL, "exceed 4096 bytes"),
    ];
    for (words, error, reason) in cases {
        assert_eq!(errno(fs::write(CONFIG, words)), Some(error));
        assert!(
            shell(&format!(
                "dmesg | tail -n 5 | grep 'rust_profiler: .*{reason}'"
            )),
            "{reason}"
        );
        assert_eq!(text(CONFIG), before);
    }
}

#[test]
fn an_ioctl_explains_a_bad_word_and_leaves_the_defaults() {
    let _module = load();
    let (before, device) = (text(CONFIG), File::open(DEVICE).unwrap());
    let reason = "rate must be a whole number from 1 to 100000, not '0'";
    assert_eq!(
        raw::start(&device, "rate=0"),
        Err((libc::EINVAL, reason.into()))
    );
    raw::start(&device, "rate=77 stacks=none").unwrap();
    assert!(text(RATE).starts_with("77 "));
    drop(device);
    assert_eq!(text(CONFIG), before);
    assert!(text(RATE).starts_with("1000 "));
}

#[test]
fn rings_that_the_board_cannot_spare_are_refused() {
    let _module = load();
    let keep_mb = (meminfo("MemAvailable") >> 10).saturating_sub(400);
    assert!(shell(&format!(
        "mount -o remount,size=100% /tmp; fallocate -l {keep_mb}M /tmp/ballast"
    )));
    let refusal = raw::start(&File::open(DEVICE).unwrap(), "buffer_kb=65536");
    fs::remove_file("/tmp/ballast").unwrap();
    assert_eq!(refusal.unwrap_err().0, libc::ENOMEM);
}

#[test]
fn the_rate_changes_while_sampling() {
    let _module = load();
    let device = start("rate=1 stacks=fp");
    let clock = std::time::Instant::now();
    fs::write(RATE, "500").unwrap();
    assert_eq!(raw::status(&device).unwrap().rate, 500);
    spin_for("cpu0", 300);
    let (due, seconds) = (books_of("cpu0").due as f64, clock.elapsed().as_secs_f64());
    // The tick of the current period may have fired already, and so may one at the old rate.
    assert!(
        (250.0 * seconds..=500.0 * seconds + 2.0).contains(&due),
        "{due} in {seconds} s"
    );
    let recording = finish(&device, Vec::new());
    assert!(
        recording.cpus[&0]
            .samples
            .is_sorted_by_key(|sample| sample.time)
    );
}
