// SPDX-License-Identifier: MIT OR Apache-2.0

//! Every sample that a board sends reaches the server once, or is reported as dropped or duplicated.

use std::process::Command;

use rprof_tests::Board;
use rprof_tests::background::Background;
use rprof_tests::fleet::Fleet;
use rprof_tests::fleet::pyroscope::{Fault, Pyroscope};
use rprof_tests::output::assert_refused;
use rprof_tests::wait::wait_until;
use tokio::net::TcpSocket;

use crate::{assert_says, collect, files, fleet, stop};

fn push(folder: &Board, server: &Pyroscope) -> Command {
    collect(folder, &format!("--push {}/ --spool spool", server.url))
}

/// Stops a collector, and starts others until the spool is empty: on a slow machine the first may
/// leave some there. A wrong key keeps those from sampling. Returns the first one's log.
fn drain(folder: &Board, collector: Background, command: &mut Command) -> String {
    let log = stop(collector).1;
    if !log.contains(" 0 left in the spool") {
        std::fs::write(folder.path("key"), "0".repeat(64)).unwrap();
        wait_until("an empty spool", || {
            let output = command.output().unwrap();
            crate::text(&output.stderr).contains(" 0 left in the spool")
        });
    }
    log
}

#[track_caller]
fn assert_nothing_is_lost(fleet: &Fleet, server: &Pyroscope) {
    for (index, board) in fleet.boards.iter().enumerate() {
        let sent = board.state().busy;
        assert!(sent > 0);
        assert_eq!(server.samples(&format!("b{index}")), sent, "board {index}");
    }
}

#[test]
fn every_sample_arrives_through_outages_of_both_ends() {
    let ((folder, fleet), server) = (fleet(5), Pyroscope::start());
    server.state().required = vec![
        ("Authorization", "Basic MTIzOnMzY3JldA==".into()),
        ("X-Scope-OrgID", "team".into()),
    ];
    let command = || {
        let mut command = push(&folder, &server);
        command.args(["--tenant", "team"]);
        command.envs([
            ("RPROF_PUSH_USER", "123"),
            ("RPROF_PUSH_PASSWORD", "s3cret\r\n"),
        ]);
        command
    };
    fleet.boards[1].state().failure = Some("rprofd was stopped");
    let collector = Background::spawn(&mut command());
    wait_until("a second try", || fleet.boards[1].state().sessions > 1);
    fleet.boards[1].state().failure = None;
    let sessions = fleet.boards[1].state().sessions;
    server.state().is_foreign = true;
    for status in [503, 429] {
        let requests = {
            let mut state = server.state();
            state.status = Some(status);
            state.requests
        };
        wait_until("refusals", || server.state().requests > requests + 2);
    }
    server.state().status = None;
    wait_until("recovery", || {
        fleet.boards[1].state().sessions > sessions + 1
    });
    let log = drain(&folder, collector, command().args(["-d", "0.5"]));

    assert_nothing_is_lost(&fleet, &server);
    assert_says(&log, "b1: on the board, rprofd was stopped; trying again");
    assert_says(&log, "b1: sampling");
    assert_says(
        &log,
        r"503 Service Unavailable: as the test \u{1b}[2J asked",
    );
    assert_says(&log, " 0 dropped");
    assert!(!log.contains("s3cret"), "{log}");

    let state = server.state();
    let ((labels, _), copies) = state.profiles.first_key_value().unwrap();
    let profile = &copies[0];
    let expected = r#"{"__name__": "process_cpu", "board": "b0", "service_name": "rprof"}"#;
    assert_eq!(format!("{labels:?}"), expected);
    let time = profile.sums["samples:count"] * 50_000_000;
    assert_eq!(profile.sums["cpu:nanoseconds"], time);
    assert!(profile.stack.starts_with("server;step_0_"), "{profile:?}");
}

#[test]
fn concurrent_pushes_cover_the_flush_interval() {
    // 12 boards make 60 profiles a second, so 30 wait for each flush of 500 ms.
    let ((directory, _fleet), server) = (fleet(12), Pyroscope::start());
    server.state().is_flush_paused = true;
    let collector = Background::spawn(&mut push(&directory, &server));
    wait_until("30 concurrent pushes", || {
        server.state().waiting_push_count >= 30
    });
    server.state().is_flush_paused = false;
    assert_says(&stop(collector).1, " 0 dropped");
}

#[test]
fn retries_that_may_duplicate_a_profile_are_counted() {
    let ((directory, _fleet), server) = (fleet(1), Pyroscope::start());
    server.state().faults_after_storing = vec![Fault::GatewayTimeout, Fault::Disconnect];
    let collector = Background::spawn(&mut push(&directory, &server));
    let count_duplicates = || {
        let state = server.state();
        state
            .profiles
            .values()
            .map(|copies| copies.len() - 1)
            .sum::<usize>()
    };
    wait_until("two duplicates", || count_duplicates() == 2);
    assert_says(&stop(collector).1, "retries may duplicate up to 2 profiles");
}

#[test]
fn a_refused_connection_cannot_duplicate_a_profile() {
    let (directory, fleet) = fleet(1);
    // No other socket can get a bound port, even as the source port of a connection to itself.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let options = format!("--push http://{}", socket.local_addr().unwrap());
    let collector = Background::spawn(&mut collect(&directory, &options));
    wait_until("a session", || fleet.boards[0].state().sessions > 1);
    let log = stop(collector).1;
    assert_says(&log, "Connection refused");
    assert!(!log.contains("duplicate"), "{log}");
}

#[test]
fn the_spool_outlasts_a_wrong_token_and_a_restart() {
    let ((folder, fleet), server) = (fleet(1), Pyroscope::start());
    server.state().required = vec![("Authorization", "Bearer right".into())];
    let command = |token| {
        let mut command = collect(&folder, &format!("--push {}", server.url));
        command.env("RPROF_PUSH_TOKEN", token);
        command
    };
    let collector = Background::spawn(&mut command("wrong"));
    wait_until("a refusal", || server.state().requests > 0);
    assert_refused(&command("right").output().unwrap(), "another collector");
    let (succeeded, log) = stop(collector);
    assert!(!succeeded && server.state().profiles.is_empty());
    assert_says(&log, "401 Unauthorized (check --tenant");
    assert!(!log.contains("duplicate"), "{log}");

    let sessions = fleet.boards[0].state().sessions;
    let collector = Background::spawn(&mut command("right"));
    wait_until("a session", || fleet.boards[0].state().sessions > sessions);
    drain(&folder, collector, command("right").args(["-d", "0.5"]));
    assert_nothing_is_lost(&fleet, &server);
}

#[test]
fn a_session_past_the_limits_of_the_server_goes_in_parts() {
    let ((folder, fleet), server) = (fleet(1), Pyroscope::start());
    fleet.boards[0].state().extra = 6000;
    let collector = Background::spawn(&mut push(&folder, &server));
    wait_until("a session", || {
        let mut state = fleet.boards[0].state();
        state.extra *= u64::from(state.sessions == 0);
        state.sessions > 1
    });
    drain(
        &folder,
        collector,
        push(&folder, &server).args(["-d", "0.5"]),
    );
    assert!(server.samples("b0") > 16_000);
    assert_nothing_is_lost(&fleet, &server);
}

#[test]
fn the_spool_is_bounded_and_what_is_dropped_is_said() {
    let ((folder, fleet), server) = (fleet(1), Pyroscope::start());
    // As a page that asks for a login does.
    server.state().status = Some(200);
    let collector = Background::spawn(push(&folder, &server).args(["--keep", "16K"]));
    wait_until("a full spool", || fleet.boards[0].state().sessions > 8);
    let (succeeded, log) = stop(collector);
    assert!(!succeeded && (1..=4).contains(&files(&folder, "spool/b0").len()));
    assert_says(&log, "is this Pyroscope's address?");
    assert_says(&log, "dropped so far: ");
    assert_says(&log, "raise --keep");

    let oldest = files(&folder, "spool/b0").remove(0);
    server.state().status = Some(400);
    server.state().is_foreign = true;
    let requests = server.state().requests;
    let collector = Background::spawn(&mut push(&folder, &server));
    wait_until("two tries", || server.state().requests > requests + 2);
    assert_says(&stop(collector).1, "is this Pyroscope's address?");
    assert!(oldest.exists());

    server.state().is_foreign = false;
    let collector = Background::spawn(&mut push(&folder, &server));
    wait_until("a refusal for good", || !oldest.exists());
    let (succeeded, log) = stop(collector);
    assert!(!succeeded);
    assert_says(&log, "1 profile dropped so far: b0: ");
}

#[test]
fn a_bad_destination_is_refused_before_any_board_is_called() {
    let ((folder, fleet), server) = (fleet(1), Pyroscope::start());
    let address = server.url.trim_start_matches("http://");
    for (options, cause) in [
        (format!("--push {address}"), "such as http://"),
        (format!("--push ftp://{address}"), "such as http://"),
        (
            format!("--push http://me:s3cret@{address}"),
            "RPROF_PUSH_PASSWORD",
        ),
        ("--dir key".into(), "cannot use the folder key"),
        ("--dir out -F 0".into(), "rate"),
    ] {
        let output = collect(&folder, &options).output().unwrap();
        assert_refused(&output, cause);
        assert!(!crate::text(&output.stderr).contains("s3cret"));
    }
    let half = push(&folder, &server).env("RPROF_PUSH_USER", "me").output();
    assert_refused(&half.unwrap(), "set both");
    assert_eq!(fleet.boards[0].state().sessions, 0);
}
