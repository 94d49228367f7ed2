// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `-o` does to the file that it names, for every command that has it.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread;

use rprof_tests::output::assert_refused;
use rprof_tests::{Board, run};
use rustix::process::geteuid;

use crate::{create_board, read_recording, wrap_command};

const EXPORT: &[&str] = &["export", "run.rprof", "--format", "folded"];
const PACK: &[&str] = &["pack", "run.rprof"];
const RECOVER: &[&str] = &["recover", "flight.rprof"];
const COMMANDS: [&[&str]; 7] = [
    &["report", "run.rprof"],
    EXPORT,
    &["diff", "run.rprof", "run.rprof"],
    &["annotate", "run.rprof", "three_quarters"],
    &["maps", "maps.rprof"],
    RECOVER,
    PACK,
];
const NOBODY: u32 = 65534;

fn build_command(board: &Board, arguments: &[&str], output: &str) -> Command {
    let mut command = board.rprof(arguments);
    command.args(["-o", output]);
    command
}

/// Returns what the command writes to standard output.
fn get_expected_output(board: &Board, arguments: &[&str]) -> Vec<u8> {
    let output = build_command(board, arguments, "-").output().unwrap();
    assert!(
        output.status.success() && !output.stdout.is_empty(),
        "{output:?}"
    );
    output.stdout
}

/// Creates `directory/out` with contents that the command may replace, and returns them.
fn create_old_file(board: &Board, arguments: &[&str]) -> Vec<u8> {
    let contents = match arguments {
        PACK => read_recording("events"),
        _ => b"old\n".repeat(10_000),
    };
    fs::create_dir_all(board.path("directory")).unwrap();
    fs::write(board.path("directory/out"), &contents).unwrap();
    contents
}

fn count_directory_entries(board: &Board) -> usize {
    fs::read_dir(board.path("directory")).unwrap().count()
}

/// Runs the command until its output exceeds the limit on file size, which kills it.
fn interrupt_command(board: &Board, arguments: &[&str]) {
    let command = build_command(board, arguments, "directory/out");
    let output = wrap_command(&["prlimit", "--core=0", "--fsize=16"], &command).output();
    let output = output.unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGXFSZ), "{output:?}");
}

#[test]
fn an_interrupted_command_leaves_the_old_file() {
    let board = create_board();
    for arguments in COMMANDS {
        let old = create_old_file(&board, arguments);
        interrupt_command(&board, arguments);
        assert!(
            fs::read(board.path("directory/out")).unwrap() == old,
            "{arguments:?}"
        );
    }
}

#[test]
fn an_interrupted_command_creates_no_partial_file() {
    let board = create_board();
    fs::create_dir(board.path("directory")).unwrap();
    for arguments in COMMANDS {
        interrupt_command(&board, arguments);
        assert!(!board.path("directory/out").exists(), "{arguments:?}");
    }
}

#[test]
fn a_replaced_file_keeps_its_owner_and_mode() {
    let board = create_board();
    let path = board.path("directory/out");
    let get_attributes = || {
        path.metadata()
            .map(|it| (it.uid(), it.gid(), it.mode()))
            .unwrap()
    };
    for arguments in COMMANDS {
        create_old_file(&board, arguments);
        fs::set_permissions(&path, Permissions::from_mode(0o664)).unwrap();
        if geteuid().is_root() {
            chown(&path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let expected = get_attributes();
        run(&mut build_command(&board, arguments, "directory/out"));
        assert_eq!(get_attributes(), expected, "{arguments:?}");
        assert!(fs::read(&path).unwrap() == get_expected_output(&board, arguments));
        assert_eq!(count_directory_entries(&board), 1);
    }
}

#[test]
fn a_new_view_follows_the_umask_and_a_new_recording_is_private() {
    let board = create_board();
    for (arguments, expected) in [(EXPORT, 0o664), (PACK, 0o600), (RECOVER, 0o600)] {
        let command = build_command(&board, arguments, arguments[0]);
        run(&mut wrap_command(
            &["sh", "-c", "umask 002; exec \"$@\"", "sh"],
            &command,
        ));
        let mode = board.path(arguments[0]).metadata().unwrap().mode();
        assert_eq!(mode & 0o777, expected, "{arguments:?}");
    }
}

#[test]
fn a_writable_file_in_a_read_only_directory_is_overwritten() {
    let board = create_board();
    let set_mode =
        |mode| fs::set_permissions(board.path("directory"), Permissions::from_mode(mode));
    create_old_file(&board, EXPORT);
    set_mode(0o555).unwrap();
    let mut command = build_command(&board, EXPORT, "directory/out");
    if geteuid().is_root() {
        command = wrap_command(&["setpriv", "--bounding-set=-dac_override"], &command);
    }
    run(&mut command);
    set_mode(0o755).unwrap();
    let actual = fs::read(board.path("directory/out")).unwrap();
    assert_eq!(actual, get_expected_output(&board, EXPORT));
}

#[test]
fn a_symbolic_link_is_followed() {
    let board = create_board();
    fs::create_dir(board.path("directory")).unwrap();
    symlink("target", board.path("directory/link")).unwrap();
    // The link dangles for the first command.
    for arguments in [EXPORT, RECOVER] {
        run(&mut build_command(&board, arguments, "directory/link"));
        assert!(board.path("directory/link").is_symlink());
        let actual = fs::read(board.path("directory/target")).unwrap();
        assert!(actual == get_expected_output(&board, arguments));
    }
}

#[test]
fn a_fifo_receives_the_output() {
    let board = create_board();
    run(Command::new("mkfifo").arg(board.path("fifo")));
    for arguments in COMMANDS {
        let path = board.path("fifo");
        let reader = thread::spawn(|| fs::read(path).unwrap());
        run(&mut build_command(&board, arguments, "fifo"));
        assert!(board.path("fifo").metadata().unwrap().file_type().is_fifo());
        assert!(reader.join().unwrap() == get_expected_output(&board, arguments));
    }
}

#[test]
fn dev_stdout_can_be_a_pipe() {
    let board = create_board();
    for arguments in COMMANDS {
        let output = build_command(&board, arguments, "/dev/stdout")
            .output()
            .unwrap();
        assert!(
            output.stdout == get_expected_output(&board, arguments),
            "{output:?}"
        );
    }
}

#[test]
fn dev_stdout_appends_to_a_redirected_file() {
    let board = create_board();
    let old = create_old_file(&board, EXPORT);
    let file = File::options()
        .append(true)
        .open(board.path("directory/out"));
    run(build_command(&board, EXPORT, "/dev/stdout").stdout(file.unwrap()));
    let expected = [old, get_expected_output(&board, EXPORT)].concat();
    assert!(fs::read(board.path("directory/out")).unwrap() == expected);
}

#[test]
fn pack_does_not_replace_an_archive() {
    let board = create_board();
    run(Command::new("tar")
        .args(["cf", "run.tar", "run.rprof"])
        .current_dir(board.path("")));
    let archive = fs::read(board.path("run.tar")).unwrap();
    for arguments in [
        &["pack", "run.tar"][..],
        &["pack", "run.rprof", "-o", "run.tar"],
    ] {
        assert_refused(&board.rprof(arguments).output().unwrap(), "is not replaced");
        assert!(fs::read(board.path("run.tar")).unwrap() == archive);
    }
}
