// SPDX-License-Identifier: MIT OR Apache-2.0

//! How boards and the server are reached: link-local addresses, the resolver and proxies.

use std::fs::{self, Permissions};
use std::net::Ipv6Addr;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, thread};

use rprof_tests::background::Background;
use rprof_tests::fleet::{Fleet, pyroscope::Pyroscope};
use rprof_tests::output::assert_refused;
use rprof_tests::wait::wait_until;
use rprof_tests::{Board, run};

use crate::{assert_says, collect, files, fleet, stop};

/// Runs the calling test again in a new network namespace, whose `lo` has the address `fe80::1`.
/// Returns false if this process is that second run.
fn rerun_in_network_namespace() -> bool {
    const MARKER: &str = "RPROF_TEST_IN_NAMESPACE";
    if env::var_os(MARKER).is_some() {
        return false;
    }
    let script = r#"ip link set lo up; ip address add fe80::1/64 dev lo nodad; exec "$@""#;
    let output = run(Command::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-ec", script, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env(MARKER, "1"));
    assert_says(&output, " 1 passed");
    true
}

/// Makes `command` use a `getent` that knows only `board.test`. Like musl's, it has no options.
fn install_getent(directory: &Board, command: &mut Command, address: &str) {
    let script = directory.path("getent");
    let source = format!("#!/bin/sh\n[ \"$*\" = 'ahosts board.test' ] && echo '{address} DGRAM'\n");
    fs::write(directory.path("getent.sh"), source).unwrap();
    fs::set_permissions(directory.path("getent.sh"), Permissions::from_mode(0o755)).unwrap();
    // A copy by another process: a concurrent fork here could hold the file open for writing.
    run(Command::new("cp")
        .arg(directory.path("getent.sh"))
        .arg(script));
    command.env("PATH", directory.path(""));
}

#[test]
fn boards_at_link_local_addresses_are_sampled() {
    if rerun_in_network_namespace() {
        return;
    }
    let directory = Board::new("arm64");
    let fleet = Fleet::start_at(Ipv6Addr::UNSPECIFIED.into(), 3, &directory.path("key"));
    let [first, second, third] = [0, 1, 2].map(|index| fleet.boards[index].address.port());
    let boards = format!(
        "fe80::1%lo:{first} name=b0\n[FE80::1%1]:{second} name=b1\nboard.test:{third} name=b2"
    );
    fs::write(directory.path("boards"), boards).unwrap();
    let mut command = collect(&directory, "--dir out");
    install_getent(&directory, &mut command, "fe80::1%1");
    let collector = Background::spawn(&mut command);
    for path in ["out/b0", "out/b1", "out/b2"] {
        wait_until(path, || !files(&directory, path).is_empty());
    }
    let (succeeded, log) = stop(collector);
    assert!(succeeded, "{log}");
}

#[test]
fn a_name_that_resolves_without_its_zone_asks_for_one() {
    let (directory, _fleet) = fleet(1);
    let mut command = directory.rprof(&["record", "--board", "board.test", "--key-file", "key"]);
    install_getent(&directory, &mut command, "fe80::1");
    assert_refused(&command.output().unwrap(), "as in board.test%eth0");
}

#[test]
fn pushes_go_through_the_proxy_of_their_scheme() {
    let ((directory, _fleet), proxy) = (fleet(1), Pyroscope::start());
    proxy.state().required = vec![
        ("Proxy-Authorization", "Basic bWU6czNjcmV0Lw==".into()),
        ("Host", "pyroscope.test:4040".into()),
    ];
    let mut command = collect(&directory, "--push http://pyroscope.test:4040");
    command.envs([
        ("http_proxy", &*proxy.url.replace("//", "//me:s3cret%2F@")),
        ("HTTPS_PROXY", "invalid://"),
        ("no_proxy", "other.test"),
    ]);
    let collector = Background::spawn(&mut command);
    wait_until("a profile", || proxy.samples("b0") > 0);
    let log = stop(collector).1;
    assert_says(&log, &format!("via proxy {} (http_proxy)", proxy.url));
    assert!(!log.contains("s3cret"), "{log}");
}

#[test]
fn a_refusal_by_the_proxy_names_it_and_omits_its_page() {
    let ((directory, _fleet), proxy) = (fleet(1), Pyroscope::start());
    proxy.state().status = Some(403);
    proxy.state().is_foreign = true;
    let mut command = collect(&directory, "--push http://pyroscope.test:4040");
    command.env("all_proxy", &proxy.url).env("http_proxy", "");
    let collector = Background::spawn(command.env("no_proxy", "other.test"));
    wait_until("a refusal", || proxy.state().requests > 0);
    assert_says(
        &stop(collector).1,
        "(all_proxy) answers 403 Forbidden (if the proxy refused, add the server to no_proxy)\n",
    );
}
