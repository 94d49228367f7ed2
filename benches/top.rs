// SPDX-License-Identifier: MIT OR Apache-2.0

//! The host's share of a core while `rprof top` watches four CPUs at 1 kHz.
//!
//! An emulator cannot keep up that rate in real time. So a guest's recording is played back over
//! the real link, each packet at the time that it was sealed.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use rprof_link::key::Key;
use rprof_link::message::{Reply, Request};
use rprof_link::server::Server;
use rprof_tests::{Board, checkout, run};
use rprof_wire::sample::{Cursor, Record};
use rprof_wire::scan::Scanner;
use rustix::pty::{self, OpenptFlags};
use tokio::time::{Instant, sleep_until};
use wait4::Wait4;

use crate::{Benchmark, guest};

const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const SECONDS: u64 = 30;
/// The time between deliveries that `top` asks for.
const LATENCY: Duration = Duration::from_millis(500);

/// A real program for each CPU.
const LOAD: &str = r#"cd /tmp
    for job in 'python3 busy.py' 'python3 busy.py' 'sqlite3 :memory: <shop.sql' workers; do
        while :; do eval "$job"; done >/dev/null &
    done"#;

pub(crate) fn benchmark() -> Benchmark {
    Benchmark::new("Watching 4 CPUs at 1 kHz with top".into(), || {
        let board = guest::board("arm64");
        let script = format!("{LOAD}\nrprofd record -d {SECONDS} -o /share/run.rprof");
        run(&mut guest::boot(&board, 2, &["--cpus", "4"], &script));
        let samples = board.report("run.rprof")["samples"]["recorded"].clone();
        let mut table = format!("{samples} samples in {SECONDS} s\n");
        _ = writeln!(table, "{:<28}{:>12}{:>8}", "", "% of a core", "MB");
        for (name, keys) in [
            ("the last 5 s", Some("")),
            ("all the time so far", Some("a")),
            ("to a pipe", None),
        ] {
            let (share, megabytes) = watch(&board, keys);
            _ = writeln!(table, "{name:<28}{share:>12.1}{megabytes:>8.1}");
        }
        table
    })
}

/// Types `keys` into a terminal, or without any uses none. Start-up counts too.
fn watch(board: &Board, keys: Option<&str>) -> (f64, f64) {
    let key = KEY.parse().expect("a key");
    let address = play(
        fs::read(board.path("run.rprof")).expect("a recording"),
        &key,
    );
    let mut command = board.rprof_with_symbols(&["top", "--board", &address.to_string()]);
    command.args(["-d", &SECONDS.to_string(), "--symbols"]);
    command.arg(checkout("build/arm64/rootfs-peers"));
    command.env("RPROF_KEY", KEY).env("TERM", "xterm");
    command.stdout(Stdio::null()).stderr(Stdio::null());
    if let Some(keys) = keys {
        let terminal = terminal(keys).expect("a terminal");
        command.stdin(terminal.try_clone().expect("a descriptor"));
        command.stdout(terminal);
    }
    let used = command.spawn().and_then(|top| top.wait4());
    let used = used.expect("top runs");
    assert!(used.status.success(), "{command:?} failed");
    let time = used.rusage.utime + used.rusage.stime;
    let share = 100.0 * time.as_secs_f64() / SECONDS as f64;
    (share, used.rusage.maxrss as f64 / 1e6)
}

/// A terminal into which `keys` have been typed, and whose output is dropped.
fn terminal(keys: &str) -> io::Result<File> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut master = File::from(pty::openpt(flags)?);
    pty::unlockpt(&master)?;
    let terminal = pty::ioctl_tiocgptpeer(&master, flags)?;
    master.write_all(keys.as_bytes())?;
    thread::spawn(move || io::copy(&mut master, &mut io::sink()));
    Ok(terminal.into())
}

/// The packets of each delivery.
fn deliveries(recording: &[u8]) -> Vec<Vec<u8>> {
    let mut deliveries = vec![Vec::new()];
    for packet in Scanner::new(recording).flatten() {
        let (mut cursor, mut records) = (Cursor::default(), packet.records());
        let mut next = || cursor.read(&mut records).ok().flatten();
        let mut turn = deliveries.len() - 1;
        while let Some(record) = packet.header.cpu().and_then(|_| next()) {
            if let Record::Books { time, .. } = record {
                turn = ((time << packet.header.time_shift) / LATENCY.as_nanos() as u64) as usize;
            }
        }
        deliveries.resize(deliveries.len().max(turn + 1), Vec::new());
        // Descriptions go ahead of all the samples that were read with them.
        let turn = packet.header.cpu().map_or(turn.saturating_sub(1), |_| turn);
        deliveries[turn].extend(packet.bytes);
    }
    deliveries
}

/// Serves one host on loopback as an agent would, but has no files.
fn play(recording: Vec<u8>, key: &Key) -> SocketAddr {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build().expect("a runtime");
    let server = runtime.block_on(async { Server::bind(([127, 0, 0, 1], 0).into(), key) });
    let mut server = server.expect("loopback is there");
    let address = server.address().expect("it is bound");
    let serve = async move {
        let host = server.accept().await?.authenticate().await.ok()?;
        while let Some((request, mut replies, mut enough)) = host.request().await {
            let Request::Record(_) = request else {
                replies.finish(Some("there are no files")).await;
                continue;
            };
            let deliveries = deliveries(&recording);
            tokio::spawn(async move {
                replies.send(Reply::Started).await.ok()?;
                let start = Instant::now();
                for (turn, packets) in (1..).zip(deliveries).filter(|it| !it.1.is_empty()) {
                    sleep_until(start + LATENCY * turn).await;
                    replies.send(Reply::Data(&packets)).await.ok()?;
                }
                enough.wait().await;
                replies.finish(None).await;
                Some(())
            });
        }
        Some(())
    };
    thread::spawn(move || runtime.block_on(serve));
    address
}
