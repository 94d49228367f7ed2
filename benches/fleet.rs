// SPDX-License-Identifier: MIT OR Apache-2.0

//! One collector with simulated boards: what it loses, how fast it pushes, and what it costs.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use rprof_tests::Board;
use rprof_tests::background::Background;
use rprof_tests::fleet::{Fleet, pyroscope::Pyroscope};
use rprof_tests::wait::wait_until;
use rustix::process::{Resource, Signal, getrlimit, setrlimit};
use wait4::Wait4;

use crate::Benchmark;

#[derive(Clone, Copy)]
struct Scenario {
    board_count: usize,
    rate_hz: u32,
    interval: Duration,
    seconds: u64,
    outage_seconds: u64,
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "a fleet of {} boards at {} Hz, every {:?}, for {} s, with the server down for {}",
            self.board_count, self.rate_hz, self.interval, self.seconds, self.outage_seconds
        )
    }
}

/// The rate and the interval are the collector's defaults.
const BASE: Scenario = Scenario {
    board_count: 200,
    rate_hz: 20,
    interval: Duration::from_secs(15),
    seconds: 45,
    outage_seconds: 0,
};

const SCENARIOS: [Scenario; 3] = [
    BASE,
    Scenario {
        seconds: 180,
        outage_seconds: 60,
        ..BASE
    },
    // The number of pushes does not depend on the sampling rate. A low one leaves CPU time for the
    // simulated boards.
    Scenario {
        board_count: 2000,
        rate_hz: 1,
        seconds: 75,
        ..BASE
    },
];

pub(crate) fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let fleets = SCENARIOS.into_iter().map(|scenario| {
        let title = format!("Collecting from {scenario}");
        Benchmark::new(title, move || {
            let mut limit = getrlimit(Resource::Nofile);
            limit.current = limit.maximum;
            setrlimit(Resource::Nofile, limit).expect("the soft limit can be raised");
            format!(
                "{:>10}{:>10}{:>10}{:>10}{:>10}{:>8}\n{}\n",
                "sent",
                "stored",
                "sampled",
                "pushes/s",
                "of a core",
                "MB",
                measure(scenario)
            )
        })
    });
    let title = "Pushing a backlog with the connections of a fleet of 2000 boards";
    fleets.chain([Benchmark::new(title.into(), measure_backlog)])
}

/// Starts `board_count` boards, and writes the files `boards` and `key` for them.
fn start_fleet(directory: &Board, board_count: usize) -> Fleet {
    let fleet = Fleet::start(board_count, &directory.path("key"));
    fs::write(directory.path("boards"), fleet.listing()).expect("the list is written");
    fleet
}

fn build_collect_command(directory: &Board, server: &Pyroscope, interval: Duration) -> Command {
    let mut command = directory.rprof(&["collect", "--boards", "boards", "--key-file", "key"]);
    command.args(["--push", &server.url, "--spool", "spool"]);
    command.args(["--interval", &interval.as_secs_f64().to_string()]);
    command
}

/// Measures the push rate alone, from a spool that holds copies of one profile.
fn measure_backlog() -> String {
    const PROFILE_COUNT: usize = 6000;
    let (directory, server) = (Board::new("arm64"), Pyroscope::start());
    let _fleet = start_fleet(&directory, 20);
    // The ratio of boards to seconds, which sets the number of connections, is 2000 to 15.
    let mut command = build_collect_command(&directory, &server, Duration::from_millis(150));
    let find_profile = || fs::read_dir(directory.path("spool/b0")).ok()?.next()?.ok();

    server.state().status = Some(503);
    let collector = Background::spawn(&mut command);
    wait_until("a profile", || find_profile().is_some());
    collector.signal(Signal::TERM);
    let profile = find_profile().expect("it stays in the spool").path();
    for index in 0..PROFILE_COUNT {
        let name = format!("spool/b0/20000101T{index:06}.000Z.push");
        fs::hard_link(&profile, directory.path(name)).expect("the spool is writable");
    }

    // A wrong key keeps the collector from sampling.
    fs::write(directory.path("key"), "0".repeat(64)).expect("the key is writable");
    server.state().status = None;
    let count_stored = || {
        server
            .state()
            .profiles
            .values()
            .map(Vec::len)
            .sum::<usize>()
    };
    let (start, _collector) = (Instant::now(), Background::spawn(&mut command));
    wait_until("the backlog", || count_stored() >= PROFILE_COUNT);
    let rate = PROFILE_COUNT as f64 / start.elapsed().as_secs_f64();
    format!("{rate:.0} pushes/s, of which the fleet needs 133\n")
}

fn measure(scenario: Scenario) -> String {
    let Scenario {
        board_count,
        rate_hz,
        interval,
        seconds,
        outage_seconds,
    } = scenario;
    let (directory, server) = (Board::new("arm64"), Pyroscope::start());
    let fleet = start_fleet(&directory, board_count);
    let mut command = build_collect_command(&directory, &server, interval);
    command.args(["-d", &seconds.to_string(), "-F", &rate_hz.to_string()]);
    let collector = command.stdout(Stdio::null()).spawn().expect("it starts");

    // In the first and the last interval, sessions do not end at a steady rate.
    thread::sleep(interval);
    let (window_start, initial_count) = (Instant::now(), server.state().profiles.len());
    let outage = Duration::from_secs(outage_seconds);
    if !outage.is_zero() {
        server.state().status = Some(503);
        thread::sleep(outage);
        server.state().status = None;
    }
    thread::sleep(Duration::from_secs(seconds) - 2 * interval - outage);
    let push_count = server.state().profiles.len() - initial_count;
    let push_rate = push_count as f64 / window_start.elapsed().as_secs_f64();
    let used = collector.wait4().expect("it ends").rusage;

    let states = Vec::from_iter(fleet.boards.iter().map(|board| board.state().clone()));
    let sent: u64 = states.iter().map(|state| state.busy).sum();
    let stored: u64 = (0..board_count)
        .map(|it| server.samples(&format!("b{it}")))
        .sum();
    let sampled: Duration = states.iter().map(|state| state.sampled).sum();
    let span: Duration = states.iter().map(|state| state.span).sum();
    format!(
        "{sent:>10}{stored:>10}{:>9.2}%{push_rate:>10.1}{:>9.1}%{:>8.0}",
        100.0 * sampled.div_duration_f64(span),
        100.0 * (used.utime + used.stime).as_secs_f64() / seconds as f64,
        used.maxrss as f64 / 1e6
    )
}
