// SPDX-License-Identifier: MIT OR Apache-2.0

//! The module and its files, as tests reach them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::process::Command;
use std::time::{Duration, Instant};

use rprof_wire::books::Books;
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::raw;
use crate::recording::Recording;

pub(crate) const DATA: &str = "/proc/profile/data";
pub(crate) const MAPS: &str = "/proc/profile/maps";
pub(crate) const RATE: &str = "/proc/profile/rate";
pub(crate) const CONFIG: &str = "/proc/profile/config";
pub(crate) const STATS: &str = "/proc/profile/stats";
pub(crate) const EVENTS: &str = "/proc/profile/events";
pub(crate) const FLIGHT: &str = "/proc/profile/flight";
pub(crate) const DEVICE: &str = "/dev/profile";

/// A module, freshly loaded. It must unload cleanly afterwards.
pub(crate) struct Loaded(&'static str);

fn insmod(folder: &str, name: &'static str, parameters: &str) -> Loaded {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert_eq!(
        host.trim(),
        "board",
        "only a virtual board may load a module"
    );
    assert!(
        shell(&format!("insmod {folder}/{name}.ko {parameters}")),
        "{name}"
    );
    Loaded(name)
}

pub(crate) fn load() -> Loaded {
    load_with("")
}

pub(crate) fn load_with(parameters: &str) -> Loaded {
    insmod("", "rust_profiler", parameters)
}

/// Loads one of the samples' or the tests' modules.
pub(crate) fn insert(name: &'static str) -> Loaded {
    insert_with(name, "")
}

pub(crate) fn insert_with(name: &'static str, parameters: &str) -> Loaded {
    insmod("/opt/rprof/modules", name, parameters)
}

impl Drop for Loaded {
    fn drop(&mut self) {
        assert!(shell(&format!("rmmod {}", self.0)) || std::thread::panicking());
    }
}

/// A line of `/proc/meminfo`, in KiB; zero if this kernel has no such line.
pub(crate) fn meminfo(name: &str) -> u64 {
    let text = fs::read_to_string("/proc/meminfo").unwrap();
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.map_or(0, |value| {
        value.trim_end_matches("kB").trim().parse().unwrap()
    })
}

pub(crate) fn shell(script: &str) -> bool {
    Command::new("sh")
        .args(["-ec", script])
        .output()
        .unwrap()
        .status
        .success()
}

pub(crate) fn errno<T>(result: io::Result<T>) -> Option<i32> {
    result.err().and_then(|error| error.raw_os_error())
}

pub(crate) fn start(words: &str) -> File {
    let device = File::open(DEVICE).unwrap();
    raw::start(&device, words).unwrap();
    device
}

/// Stops the session, and reads the rest of it after the bytes that were read before.
pub(crate) fn finish(mut device: &File, mut bytes: Vec<u8>) -> Recording {
    raw::stop(device).unwrap();
    while read_into(&mut device, &mut bytes).unwrap() > 0 {}
    Recording::parse(&bytes)
}

pub(crate) fn read_into(mut device: impl Read, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let mut buffer = vec![0; 1 << 16];
    let count = device.read(&mut buffer)?;
    bytes.extend(&buffer[..count]);
    Ok(count)
}

/// `/proc/profile/stats`, by the name of each line.
pub(crate) fn stats() -> Vec<(String, Books)> {
    let parse = |line: &str| {
        let (name, words) = line.split_once(' ').unwrap();
        let field = |key: &str| {
            let value = words
                .split(' ')
                .find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
            value.unwrap().parse().unwrap()
        };
        let [due, recorded, filtered, missed, throttled, lost] = Books::NAMES.map(field);
        (
            name.to_owned(),
            Books {
                due,
                recorded,
                filtered,
                missed,
                throttled,
                lost,
            },
        )
    };
    fs::read_to_string(STATS)
        .unwrap()
        .lines()
        .map(parse)
        .collect()
}

pub(crate) fn books_of(line: &str) -> Books {
    stats()
        .into_iter()
        .find(|(name, _)| name == line)
        .unwrap()
        .1
}

/// Keeps this thread busy, mostly in user mode, until `done`. Tests count ticks and not seconds,
/// since a busy host can hold a guest up for any time.
#[track_caller]
pub(crate) fn spin_until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "it never happened: {:?}",
            stats()
        );
        for turn in 0..300_000 {
            std::hint::black_box(turn);
        }
    }
}

/// Spins until a line of the books has recorded so many more samples.
#[track_caller]
pub(crate) fn spin_for(line: &str, samples: u64) {
    let end = books_of(line).recorded + samples;
    spin_until(|| books_of(line).recorded >= end);
}

pub(crate) fn pin_to(cpu: usize) {
    let mut set = CpuSet::new();
    set.set(cpu);
    sched_setaffinity(None, &set).unwrap();
}

pub(crate) fn set_online(cpu: u32, online: bool) {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/online");
    fs::write(path, if online { "1" } else { "0" }).unwrap();
}

/// All of a file of packets, which `fs::read` would try with too small a buffer.
pub(crate) fn read_packets(path: &str) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    while read_into(&file, &mut bytes)? > 0 {}
    Ok(bytes)
}
