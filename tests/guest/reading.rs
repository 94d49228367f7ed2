// SPDX-License-Identifier: MIT OR Apache-2.0

//! Opening, reading, polling and closing the stream.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Barrier;
use std::thread;

use rprof_wire::ioctl::{self, state};
use rprof_wire::packet::MAX_SIZE;
use rprof_wire::scan::Scanner;
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};

use crate::module::*;
use crate::raw;
use crate::recording::Recording;

const PATIENCE: Timespec = Timespec {
    tv_sec: 60,
    tv_nsec: 0,
};

fn open_without_blocking(path: &str) -> File {
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
        .unwrap()
}

#[test]
fn opening_starts_and_closing_stops() {
    let _module = load();
    let data = File::open(DATA).unwrap();
    spin_for("total", 50);
    drop(data);
    let stopped = books_of("total");
    thread::sleep(std::time::Duration::from_millis(100));
    assert_eq!(books_of("total"), stopped);
    assert!(stopped.balance());
}

#[test]
fn nothing_runs_unless_it_is_sampling() {
    let _module = load();
    let timers = || {
        fs::read_to_string("/proc/timer_list")
            .unwrap()
            .matches("rust_profiler")
            .count()
    };
    assert_eq!(timers(), 0);
    let data = File::open(DATA).unwrap();
    assert!(timers() > 0);
    drop(data);
    assert_eq!(timers(), 0);
}

#[test]
fn one_of_many_openers_wins() {
    let _module = load();
    for _ in 0..10 {
        let barrier = Barrier::new(4);
        let open = || (barrier.wait(), File::open(DATA)).1;
        let results =
            thread::scope(|scope| [(); 4].map(|()| scope.spawn(open)).map(|it| it.join()));
        let mut errors = results.map(|result| errno(result.unwrap()));
        errors.sort();
        assert_eq!(
            errors,
            [
                None,
                Some(libc::EBUSY),
                Some(libc::EBUSY),
                Some(libc::EBUSY)
            ]
        );
    }
}

#[test]
fn a_session_belongs_to_its_descriptor() {
    let _module = load();
    let other = File::open(DEVICE).unwrap();
    assert_eq!(raw::status(&other).unwrap().state, state::IDLE);
    assert_eq!(
        errno(read_into(&other, &mut Vec::new())),
        Some(libc::ENODATA)
    );

    let owner = start("rate=250");
    assert_eq!(
        raw::start(&other, ""),
        Err((libc::EBUSY, "the profiler is in use".into()))
    );
    assert_eq!(errno(raw::stop(&other)), Some(libc::ENODATA));
    assert_eq!(raw::status(&other).unwrap().state, state::BUSY);
    let status = raw::status(&owner).unwrap();
    assert_eq!((status.state, status.rate), (state::SAMPLING, 250));
    assert_eq!(status.owner, std::process::id());

    // A stopped session frees the profiler, and can still be read.
    spin_for("total", 20);
    raw::stop(&owner).unwrap();
    let books = raw::status(&owner).unwrap().books;
    raw::start(&other, "").unwrap();
    assert_eq!(finish(&owner, Vec::new()).total(), books);
    assert_eq!(raw::status(&other).unwrap().state, state::SAMPLING);
}

#[test]
fn bad_ioctls_are_refused() {
    let _module = load();
    let device = File::open(DEVICE).unwrap();
    assert_eq!(
        errno(raw::ioctl_with_null(&device, ioctl::START)),
        Some(libc::EFAULT)
    );
    assert_eq!(
        errno(raw::ioctl_with_null(&device, ioctl::STATUS)),
        Some(libc::EFAULT)
    );
    assert_eq!(
        errno(raw::ioctl_with_null(&device, ioctl::STOP + 9)),
        Some(libc::ENOTTY)
    );
    assert_eq!(
        raw::start(&device, [b' '; 4096]).unwrap_err().0,
        libc::EINVAL
    );
    assert_eq!(raw::status(&device).unwrap().state, state::IDLE);
}

#[test]
fn awkward_buffers_lose_nothing() {
    let _module = load();
    let mut device = start("stacks=fp repeat=0");
    spin_for("total", 3000);
    raw::stop(&device).unwrap();

    for size in [1, 512, MAX_SIZE - 1] {
        assert_eq!(errno(device.read(&mut vec![0; size])), Some(libc::EINVAL));
    }
    for usable in [0, 10] {
        assert_eq!(
            errno(raw::read_faulting(&device, usable, 1 << 16)),
            Some(libc::EFAULT)
        );
    }
    let reads = [
        (MAX_SIZE, MAX_SIZE),
        (3000, 1 << 16),
        (1500, 1 << 30),
        (5000, 5000),
    ];
    let mut bytes = Vec::new();
    for (usable, claimed) in reads {
        let packets = raw::read_faulting(&device, usable, claimed).unwrap();
        assert!(!packets.is_empty() && Scanner::new(&packets).all(|packet| packet.is_ok()));
        bytes.extend(packets);
    }
    let mut huge = vec![0; 64 << 20];
    let count = device.read(&mut huge).unwrap();
    bytes.extend(&huge[..count]);
    assert_eq!(
        device.read(&mut huge).unwrap(),
        0,
        "one read takes all that fits"
    );
    assert_eq!(Recording::parse(&bytes).total(), books_of("total"));
}

#[test]
fn positions_reveal_nothing() {
    let _module = load();
    let mut buffer = [0; 4096];
    for mut stream in [File::open(DATA).unwrap(), File::open(DEVICE).unwrap()] {
        assert_eq!(
            errno(stream.seek(SeekFrom::Start(1 << 20))),
            Some(libc::ESPIPE)
        );
        assert_eq!(
            errno(stream.read_at(&mut buffer, 1 << 20)),
            Some(libc::ESPIPE)
        );
    }
    for path in [RATE, CONFIG] {
        let (file, text) = (File::open(path).unwrap(), fs::read(path).unwrap());
        let count = file.read_at(&mut buffer, 5).unwrap();
        assert_eq!(buffer[..count], text[5..]);
        for offset in [text.len() as u64, 4096, 1 << 40] {
            assert_eq!(file.read_at(&mut buffer, offset).unwrap(), 0);
        }
    }
}

#[test]
fn empty_reads_use_no_sequence_number_and_poll_wakes() {
    let _module = load();
    let (data, mut bytes) = (open_without_blocking(DATA), Vec::new());
    for _ in 0..3 {
        let mut waiting = [PollFd::new(&data, PollFlags::IN)];
        assert_eq!(poll(&mut waiting, Some(&PATIENCE)), Ok(1));
        assert!(read_into(&data, &mut bytes).unwrap() > 0);
        // With a pause between reads, a slow CPU would find a new packet at each one.
        let error = (0..10_000).find_map(|_| errno(read_into(&data, &mut bytes)));
        assert_eq!(error, Some(libc::EAGAIN));
    }
    assert!(finish(&data, bytes).total().recorded > 0);
}

#[test]
fn an_epoll_outlasts_sessions() {
    let _module = load();
    let device = open_without_blocking(DEVICE);
    let set = epoll::create(epoll::CreateFlags::CLOEXEC).unwrap();
    epoll::add(
        &set,
        &device,
        epoll::EventData::new_u64(0),
        epoll::EventFlags::IN,
    )
    .unwrap();
    for _ in 0..2 {
        raw::start(&device, "").unwrap();
        let mut events = Vec::with_capacity(1);
        let events = rustix::buffer::spare_capacity(&mut events);
        assert_eq!(epoll::wait(&set, events, Some(&PATIENCE)), Ok(1));
        finish(&device, Vec::new());
    }
}

#[test]
fn a_stop_wakes_a_blocked_reader_and_rmmod_is_refused() {
    let _module = load();
    let device = start("rate=1 latency_ms=10000");
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut bytes = Vec::new();
            while read_into(&device, &mut bytes).unwrap() > 0 {}
            Recording::parse(&bytes)
        });
        assert!(!shell("rmmod rust_profiler"));
        raw::stop(&device).unwrap();
        assert_eq!(reader.join().unwrap().cpus.len(), crate::kernel::cpus());
    });
    drop(device);
    for path in [DATA, RATE, CONFIG, STATS, DEVICE] {
        let _open = File::open(path).unwrap();
        assert!(!shell("rmmod rust_profiler"), "{path}");
    }
}

#[test]
fn no_sample_waits_for_a_packet_to_fill() {
    let _module = load();
    for rate in [3, 100] {
        let device = start(&format!("rate={rate} stacks=none"));
        spin_for("cpu0", rate);
        let recording = finish(&device, Vec::new());
        let waits: Vec<_> = recording.samples().map(|it| it.sealed - it.time).collect();
        // A host can hold up a few ticks for longer.
        let late = waits.iter().filter(|&&wait| wait > 250_000_000).count();
        assert!(late * 4 < waits.len(), "{waits:?}");
    }
}
