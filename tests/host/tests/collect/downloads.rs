// SPDX-License-Identifier: MIT OR Apache-2.0

//! Files that naming needs: slow transfers, and the credentials of debuginfod servers.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use rprof_tests::background::Background;
use rprof_tests::fleet::program::Program;
use rprof_tests::fleet::pyroscope::Pyroscope;
use rprof_tests::output::text;
use rprof_tests::wait::wait_until;
use rprof_tests::{Board, run};

use crate::{assert_says, collect, files, fleet, stop};

const FUNCTION_ADDRESS: u64 = 0x1000;

/// Builds the file `app`, whose only function is `hot_loop`.
fn build_program(directory: &Board) -> Program {
    fs::write(directory.path("app.c"), "void hot_loop(void) { for (;;); }").unwrap();
    run(Command::new("aarch64-linux-gnu-gcc")
        .args([
            "-g",
            "-shared",
            "-nostdlib",
            "-Wl,--build-id=0x0123456789abcdef",
        ])
        .arg(format!("-Wl,-Ttext={FUNCTION_ADDRESS:#x}"))
        .args([directory.path("app.c"), "-o".into(), directory.path("app")]));
    Program {
        build_id: 0x0123_4567_89ab_cdef_u64.to_be_bytes().into(),
        size: directory.path("app").metadata().unwrap().len(),
        sample_offset: FUNCTION_ADDRESS,
    }
}

/// Starts an HTTP server that answers nothing until the returned sender is dropped.
/// The receiver gets the head of each request.
fn start_server(status: u16, body: Vec<u8>) -> (SocketAddr, Sender<()>, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let ((barrier, released), (log, requests)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            log.send(head.join("\n")).ok();
            released.recv().ok();
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
            );
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
        }
    });
    (address, barrier, requests)
}

fn count_profiles(server: &Pyroscope, board: &str, stack_prefix: &str) -> usize {
    let state = server.state();
    let profiles = state.profiles.iter().filter(|((labels, _), copies)| {
        labels["board"] == board && copies[0].stack.starts_with(stack_prefix)
    });
    profiles.count()
}

#[test]
fn profiles_are_pushed_during_a_slow_download_and_named_after_it() {
    let ((directory, fleet), server) = (fleet(2), Pyroscope::start());
    let program = build_program(&directory);
    for board in &fleet.boards {
        board.state().program = Some(program.clone());
    }
    let (address, barrier, requests) = start_server(200, fs::read(directory.path("app")).unwrap());
    let mut command = collect(&directory, &format!("--push {}", server.url));
    command.env("DEBUGINFOD_URLS", address.to_string());
    let collector = Background::spawn(command.env("DEBUGINFOD_TIMEOUT", "0"));

    for board in ["b0", "b1"] {
        wait_until("unnamed profiles", || {
            count_profiles(&server, board, "app;app+0x") > 2
        });
    }
    drop(barrier);
    for board in ["b0", "b1"] {
        wait_until("a named profile", || {
            count_profiles(&server, board, "app;hot_loop") > 0
        });
    }
    stop(collector);
    // One for the debug file and one for the executable, for all boards and sessions.
    assert_eq!(requests.try_iter().count(), 2);
}

#[test]
fn a_board_that_sends_a_file_slowly_delays_no_other() {
    // More than the collector has workers.
    const SESSION_COUNT: usize = 20;
    let (directory, fleet) = fleet(2);
    let slow_board = &fleet.boards[0];
    slow_board.state().program = Some(build_program(&directory));
    slow_board.state().is_file_transfer_paused = true;
    let collector = Background::spawn(&mut collect(&directory, "--dir out"));
    wait_until("the other board's recordings", || {
        files(&directory, "out/b1").len() > SESSION_COUNT
    });
    assert!(files(&directory, "out/b0").is_empty());
    slow_board.state().is_file_transfer_paused = false;
    assert_says(&stop(collector).1, "b0: cannot fetch /usr/bin/app");
}

#[test]
fn no_credential_reaches_a_report_or_the_cache() {
    let (directory, fleet) = fleet(1);
    fleet.boards[0].state().program = Some(build_program(&directory));
    let collector = Background::spawn(&mut collect(&directory, "--dir out"));
    wait_until("a recording", || !files(&directory, "out/b0").is_empty());
    stop(collector);
    let recording = files(&directory, "out/b0").remove(0);

    let (failing, _, requests) = start_server(500, b"s3cret".into());
    let (corrupt, ..) = start_server(200, b"not an ELF file".into());
    let (empty, ..) = start_server(404, Vec::new());
    let urls = format!(
        "http://me:s3cret@{failing} me:s3cret@{corrupt} http://s3cret@{empty} \
         http://me:1/s3cret@{empty} http://me:s3cret@proxied.test"
    );
    fs::write(directory.path("headers"), "Bearer s3cret\n").unwrap();
    for format in ["--json", "--html"] {
        let mut command = directory.rprof(&["report", format, "-o", "report"]);
        command.arg(&recording).envs([
            ("DEBUGINFOD_URLS", &*urls),
            ("DEBUGINFOD_HEADERS_FILE", "headers"),
            ("DEBUGINFOD_VERBOSE", "1"),
            ("http_proxy", &format!("http://me:s3cret@{failing}")),
            ("no_proxy", "127.0.0.0/8"),
        ]);
        let stderr = text(&command.output().unwrap().stderr);
        let report = fs::read_to_string(directory.path("report")).unwrap();
        let cache = run(Command::new("find").arg(directory.path("cache")));
        for output in [&stderr, &report] {
            assert_says(output, &format!("{failing} failed (HTTP status 500"));
            assert_says(output, &format!("{failing} (http_proxy)"));
            assert_says(output, "entry 4 is skipped");
            assert_says(output, "line 1 is not");
        }
        for output in [&stderr, &report, &cache] {
            assert!(!output.contains("s3cret"), "{output}");
        }
    }
    let requests = Vec::from_iter(requests.try_iter()).join("\n");
    assert_says(&requests, "\nauthorization: Basic bWU6czNjcmV0");
    assert_says(&requests, "\nproxy-authorization: Basic bWU6czNjcmV0");
}
