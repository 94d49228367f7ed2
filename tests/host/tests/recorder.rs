// SPDX-License-Identifier: MIT OR Apache-2.0

//! How `rprof record` treats its options, its output file and COMMAND. No board is booted.

use std::fs::{self, File};
use std::net::UdpSocket;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::process::{self, Command, Output, Stdio};
use std::thread;

use rprof_tests::background::Background;
use rprof_tests::output::{assert_refused, text};
use rprof_tests::wait::{wait_for_data, wait_until};
use rprof_tests::{Board, checkout, get_rprof_path, run};
use rprof_wire::packet::{self, HEADER_SIZE, Header};
use rustix::process::Signal;

const EARLIER: &[u8] = b"an earlier recording";

/// A folder in which `run.rprof` exists already.
fn folder() -> Board {
    let folder = Board::new("arm64");
    fs::write(folder.path("run.rprof"), EARLIER).unwrap();
    folder
}

fn names(folder: &Board) -> Vec<String> {
    let entries = fs::read_dir(folder.path(".")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name != "cache").collect();
    names.sort();
    names
}

#[track_caller]
fn assert_untouched(folder: &Board) {
    assert_eq!(names(folder), ["run.rprof"]);
    assert_eq!(fs::read(folder.path("run.rprof")).unwrap(), EARLIER);
}

fn one_packet() -> Vec<u8> {
    let mut bytes = vec![0; HEADER_SIZE];
    Header::default().open(&mut bytes);
    packet::seal(&mut bytes, 0);
    bytes
}

fn listen(folder: &Board, options: &[&str]) -> Command {
    folder.rprof(&[&["record", "--listen", "0"], options].concat())
}

/// Starts a listener and sends it one packet.
fn feed(command: &mut Command) -> Background {
    let (listener, port) = Background::listening(command);
    let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
    sender.send_to(&one_packet(), ("127.0.0.1", port)).unwrap();
    listener
}

#[track_caller]
fn assert_status(output: &Output, code: i32) {
    assert_eq!(output.status.code(), Some(code), "{}", text(&output.stderr));
}

#[test]
fn a_signal_ends_a_private_recording() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let folder = folder();
        let output = feed(&mut listen(&folder, &["-o", "run.rprof"])).signal(signal);
        assert_status(&output, 0);
        assert!(text(&output.stderr).starts_with("rprof: wrote run.rprof: 1 packets, 0 lost"));
        assert_eq!(names(&folder), ["run.rprof"]);
        let path = folder.path("run.rprof");
        assert!(fs::read(&path).unwrap().starts_with(&one_packet()));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_run_that_fails_leaves_all_as_it_was() {
    let folder = folder();
    for name in ["run.rprof", "new.rprof"] {
        for (options, status, cause) in [
            (&["-d", " 0.1\r"][..], 1, "nothing was recorded"),
            (&["--", "./absent"], 127, "COMMAND runs on this host"),
            (&["--", "./run.rprof"], 126, "cannot run ./run.rprof"),
        ] {
            let mut command = listen(&folder, &[&["-o", name], options].concat());
            let output = Background::listening(&mut command).0.finish();
            assert_status(&output, status);
            assert!(text(&output.stderr).contains(cause), "{output:?}");
            assert_untouched(&folder);
        }
    }
}

#[test]
fn a_run_that_is_killed_keeps_both_recordings() {
    let folder = folder();
    let listener = feed(&mut listen(&folder, &["-o", "run.rprof"]));
    let part = folder.path(&names(&folder)[1]);
    wait_for_data(&part);
    listener.signal(Signal::KILL);
    assert_eq!(fs::read(part).unwrap(), one_packet());
    assert_eq!(fs::read(folder.path("run.rprof")).unwrap(), EARLIER);
}

#[test]
fn links_fifos_and_devices_are_written_through() {
    let folder = folder();
    symlink("run.rprof", folder.path("link")).unwrap();
    symlink("/dev/null", folder.path("null")).unwrap();
    run(Command::new("mkfifo").arg(folder.path("fifo")));
    let fifo = folder.path("fifo");
    let reader = thread::spawn(|| fs::read(fifo).unwrap());

    for name in ["link", "null", "fifo", "-"] {
        let mut command = listen(&folder, &["-o", name]);
        command.stdout(File::create(folder.path("stdout")).unwrap());
        assert_status(&feed(&mut command).signal(Signal::INT), 0);
    }
    let recording = reader.join().unwrap();
    assert!(recording.starts_with(&one_packet()));
    for name in ["run.rprof", "stdout"] {
        assert_eq!(fs::read(folder.path(name)).unwrap(), recording);
    }
    let kind = |name| folder.path(name).symlink_metadata().unwrap().file_type();
    assert!(kind("link").is_symlink() && kind("null").is_symlink() && kind("fifo").is_fifo());
}

#[test]
fn a_command_keeps_its_output_and_its_status() {
    for (last_word, status) in [("exit 7", 7), ("kill -USR1 $$", 138)] {
        let folder = folder();
        let script = format!("echo out; until [ -s new.rprof ]; do sleep 0.05; done; {last_word}");
        let mut command = listen(&folder, &["-o", "new.rprof", "--", "sh", "-c", &script]);
        command.stdout(File::create(folder.path("stdout")).unwrap());
        assert_status(&feed(&mut command).finish(), status);
        assert_eq!(fs::read(folder.path("stdout")).unwrap(), b"out\n");
    }
}

#[test]
fn a_command_that_outlasts_the_recording_is_ended() {
    let folder = folder();
    let script = "trap 'touch ended; exit' TERM; touch ready; while sleep 0.05; do :; done";
    let listener = feed(&mut listen(&folder, &["--", "sh", "-c", script]));
    wait_until("the command", || folder.path("ready").exists());
    listener.signal(Signal::TERM);
    assert!(folder.path("ended").exists());
    assert_status(
        &feed(&mut listen(&folder, &["--", "sleep", "1000"])).signal(Signal::TERM),
        0,
    );
}

/// Runs `script` as COMMAND until it has written a PID to `pid`, and then ends the recording.
/// Checks that this process has exited, and returns the recorder's standard error.
#[track_caller]
fn assert_terminated_with_recording(script: &str) -> String {
    let directory = folder();
    let listener = feed(&mut listen(&directory, &["--", "sh", "-c", script]));
    wait_for_data(&directory.path("pid"));
    let output = listener.signal(Signal::TERM);
    assert_status(&output, 0);
    let pid = fs::read_to_string(directory.path("pid")).unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", pid.trim()));
    assert!(status.is_err() || status.unwrap().contains("zombie"));
    text(&output.stderr)
}

#[test]
fn the_descendants_of_a_command_are_terminated() {
    let script = "(sh -c 'echo $$ >pid; exec sleep 200' 2>&-; :) 2>&-; :";
    assert_terminated_with_recording(script);
}

#[test]
fn a_command_that_ignores_sigterm_is_killed() {
    let stderr = assert_terminated_with_recording("trap '' TERM; echo $$ >pid; exec sleep 200");
    assert!(stderr.contains("still runs after SIGTERM"), "{stderr}");
}

#[test]
fn sighup_stays_ignored_under_nohup() {
    let directory = folder();
    // COMMAND starts after the recorder has installed its handlers.
    let script = "grep SigIgn /proc/$PPID/status >ignored; until [ -s new ]; do sleep 0.05; done";
    let mut command = Command::new("nohup");
    command
        .arg(get_rprof_path())
        .current_dir(directory.path("."));
    command.args([
        "record", "--listen", "0", "-o", "new", "--", "sh", "-c", script,
    ]);
    command.stdin(Stdio::null()).stdout(Stdio::null());
    assert_status(&feed(&mut command).finish(), 0);
    let line = fs::read_to_string(directory.path("ignored")).unwrap();
    let mask = u64::from_str_radix(line["SigIgn:".len()..].trim(), 16).unwrap();
    assert_eq!(mask >> (Signal::HUP.as_raw() - 1) & 1, 1);
}

#[test]
fn a_thread_id_is_refused_with_the_id_of_its_process() {
    let record_own_thread = || {
        let path = fs::read_link("/proc/thread-self").unwrap();
        let thread_id = path.file_name().unwrap().to_str().unwrap();
        folder()
            .rprof(&["record", "-p", thread_id])
            .output()
            .unwrap()
    };
    let output = thread::spawn(record_own_thread).join().unwrap();
    assert_refused(
        &output,
        &format!("is a thread of process {}", process::id()),
    );
}

#[test]
fn bad_input_gets_one_line() {
    let folder = folder();
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap().to_string();
    let key = folder.path("cache/key");
    fs::create_dir(folder.path("cache")).unwrap();
    fs::write(&key, "Ab".repeat(32) + "\r\n").unwrap();
    let (key, no_key) = (key.to_str().unwrap(), checkout("Makefile"));

    for (options, cause) in [
        (&["-F", "0"][..], "rate must be a whole number from 1"),
        (&["-F", "-5"], "rate must be a whole number from 1"),
        (&["--stacks", "deep"], "stacks must be none, fp or full"),
        (&["-C", "1-"], "cpus must be"),
        (&["-p", "0"], "there is no process 0"),
        (&["-p", "4194304"], "there is no process 4194304"),
        (&["--symbols", "absent"], "absent"),
        (&["--listen", "99999"], "is not a port"),
        (&["--listen", &silent], "cannot listen on 127.0.0.1"),
        (&["--board", &silent], "no key"),
        (
            &["--board", &silent, "--key-file", "absent"],
            "cannot read the key absent",
        ),
        (
            &["--board", &silent, "--key-file", no_key.to_str().unwrap()],
            "not a key",
        ),
        (
            &["--board", &silent, "--key-file", key],
            "the board is unreachable",
        ),
    ] {
        let mut command = folder.rprof(&["record", "-o", "run.rprof"]);
        assert_refused(&command.args(options).output().unwrap(), cause);
        assert_untouched(&folder);
    }
    let output = listen(&folder, &["-o", "absent/run.rprof"])
        .output()
        .unwrap();
    assert_refused(&output, "cannot write to absent/run.rprof");
    // The sender of plain datagrams cannot be told a rate.
    assert_status(&listen(&folder, &["-F", "100"]).output().unwrap(), 2);
}
