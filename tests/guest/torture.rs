// SPDX-License-Identifier: MIT OR Apache-2.0

//! Everything at once, in a seeded order. Any kernel warning ends the board, and so the test.

mod churn;
mod scarcity;

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rprof_wire::scan::Scanner;

use crate::module::*;
use crate::raw;
use churn::{Settings, amid_churn};

/// Runs sessions of every kind, with the flight recorder beside some, and checks their books.
fn sessions(count: u32, longest_ms: u64) {
    let _module = load();
    let settings = Settings::new();
    amid_churn(|| {
        let mut random = Rng::with_seed(count.into());
        for _ in 0..count {
            match random.u8(..16) {
                0 | 1 => fs::write(FLIGHT, settings.by_timer(&mut random)).unwrap(),
                2..5 => fs::write(FLIGHT, "off").unwrap(),
                5..8 => match read_packets(FLIGHT) {
                    Ok(copy) => assert!(Scanner::new(&copy).all(|packet| packet.is_ok())),
                    off => assert_eq!(errno(off), Some(libc::ENODATA)),
                },
                _ => {}
            }
            let words = settings.any(&mut random);
            let (device, mut bytes) = (start(&words), Vec::new());
            if words.contains("table=0") && !words.contains("rate=1 ") {
                read_into(&device, &mut bytes).unwrap();
            }
            if random.bool() {
                fs::write(RATE, random.u32(1..=100_000).to_string()).unwrap();
            }
            thread::sleep(Duration::from_millis(random.u64(..longest_ms)));
            assert_eq!(finish(&device, bytes).total(), books_of("total"), "{words}");
        }
    });
}

/// Loads and unloads the module, with readers that are killed at any point in between.
fn loads(count: u32) {
    let settings = {
        let _module = load();
        Settings::new()
    };
    amid_churn(|| {
        let mut random = Rng::with_seed(count.into());
        for _ in 0..count {
            let _module = load_with(if random.bool() { "flight=1" } else { "" });
            fs::write(CONFIG, settings.any(&mut random)).unwrap();
            let readers = [DATA, MAPS, FLIGHT].map(|file| {
                let mut cat = Command::new("cat");
                let cat = cat.arg(file).stdout(Stdio::null()).stderr(Stdio::null());
                cat.spawn().unwrap()
            });
            for mut reader in readers {
                thread::sleep(Duration::from_millis(random.u64(..40)));
                reader.kill().unwrap();
                reader.wait().unwrap();
            }
            let device = File::open(DEVICE).unwrap();
            assert!(raw::status(&device).unwrap().books.balance());
        }
    });
}

#[test]
fn sessions_of_every_kind_balance() {
    sessions(30, 60);
}

#[test]
fn readers_may_be_killed_and_the_module_unloaded() {
    loads(4);
}

#[test]
#[ignore = "slow"]
fn nothing_wears_out() {
    let held = || meminfo("VmallocUsed");
    sessions(20, 10);
    let before = held();
    sessions(1000, 10);
    loads(200);
    // The stacks of threads that have ended are freed a little later. A leak of rings, or of
    // a page each time, would be more than this.
    spin_until(|| held() < before + 512);
}

#[test]
fn threads_may_do_anything_in_any_order() {
    let _module = load();
    let settings = Settings::new();
    let words = |random: &mut Rng| settings.any(random);
    let open = |path| {
        File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
    };
    let devices = [(); 2].map(|()| open(DEVICE).unwrap());
    let meddle = |seed| {
        let mut random = Rng::with_seed(seed);
        for _ in 0..60 {
            let device = &devices[random.usize(..2)];
            let error = match random.u8(..9) {
                0 => raw::start(device, words(&mut random))
                    .err()
                    .map(|(error, _)| error),
                1 => errno(raw::stop(device)),
                2 => errno(read_into(device, &mut Vec::new())),
                3 => errno(fs::write(RATE, random.u32(1..20_000).to_string())),
                4 => errno(fs::write(CONFIG, words(&mut random))),
                5 => errno(open(DATA)),
                6 => errno(fs::write(FLIGHT, settings.by_timer(&mut random))),
                7 => errno(open(FLIGHT).and_then(|it| read_into(it, &mut Vec::new()))),
                _ => errno(raw::status(device).map(|it| assert!(it.books.balance()))),
            };
            assert!(
                matches!(
                    error,
                    None | Some(libc::EBUSY | libc::EAGAIN | libc::ENODATA)
                ),
                "{error:?}"
            );
        }
    };
    amid_churn(|| {
        thread::scope(|scope| (0..3).for_each(|seed| _ = scope.spawn(move || meddle(seed))))
    });
}

/// A tick that stopped a writer of the tree of mappings must not wait for that writer.
#[test]
fn mappings_may_change_under_a_tick() {
    let _module = load();
    let device = start("rate=2000 budget=50");
    // A busy host lowers the sample rate, so the load runs until the count is reached.
    spin_until(|| {
        assert!(Command::new("remap").arg("5").status().unwrap().success());
        books_of("total").recorded > 500
    });
    assert_eq!(finish(&device, Vec::new()).total(), books_of("total"));
}
