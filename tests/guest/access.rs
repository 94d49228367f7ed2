// SPDX-License-Identifier: MIT OR Apache-2.0

//! Only the privileged get anything.

use std::fs::{self, File};
use std::thread;

use rustix::process::Uid;
use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_thread_uid};

use crate::module::*;
use crate::raw;

const FILES: [&str; 8] = [DATA, MAPS, RATE, CONFIG, STATS, EVENTS, FLIGHT, DEVICE];

/// Credentials belong to a thread, so those of the test stay as they are.
fn in_thread(work: impl FnOnce() + Send) {
    thread::scope(|scope| scope.spawn(work).join().unwrap());
}

#[test]
fn an_ordinary_user_gets_nothing_even_through_an_open_descriptor() {
    let _module = load();
    let inherited = File::open(DEVICE).unwrap();
    in_thread(|| {
        set_thread_uid(Uid::from_raw(65534)).unwrap();
        for path in FILES {
            assert_eq!(errno(File::open(path)), Some(libc::EACCES), "{path}");
        }
        assert_eq!(errno(fs::write(RATE, "5")), Some(libc::EACCES));
        assert_eq!(raw::start(&inherited, "").unwrap_err().0, libc::EPERM);
        assert_eq!(errno(raw::status(&inherited)), Some(libc::EPERM));
        assert_eq!(errno(raw::stop(&inherited)), Some(libc::EPERM));
    });
}

#[test]
fn owning_the_files_is_not_enough() {
    let _module = load();
    in_thread(|| {
        let mut sets = capabilities(None).unwrap();
        sets.effective -= CapabilitySet::SYS_ADMIN;
        set_capabilities(None, sets).unwrap();
        for path in FILES {
            assert_eq!(errno(File::open(path)), Some(libc::EPERM), "{path}");
        }
    });
}
