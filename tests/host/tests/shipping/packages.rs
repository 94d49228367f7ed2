// SPDX-License-Identifier: MIT OR Apache-2.0

//! Each way to install gives, outside the checkout, tools that profile a board.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rprof_tests::live::{LiveBoard, get_native_arch};
use rprof_tests::recording::samples_in;
use rprof_tests::{checkout, run};
use tempfile::TempDir;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn release() -> String {
    let path = checkout("build/dist-work")
        .join(get_native_arch())
        .join("release");
    fs::read_to_string(path).unwrap().trim().into()
}

fn tarball(checkout: &Path) -> PathBuf {
    let name = format!("rprof-board-{VERSION}-{}-{}", get_native_arch(), release());
    checkout.join(format!("build/dist/{name}.tar.gz"))
}

fn cargo_home() -> PathBuf {
    let default = || Path::new(&env::var_os("HOME").unwrap()).join(".cargo");
    env::var_os("CARGO_HOME").map_or_else(default, PathBuf::from)
}

/// A path of this machine would make another's build differ.
fn assert_no_paths(folder: &Path) {
    let cache = PathBuf::from(env::var_os("RPROF_CACHE").expect("the SDK sets it"));
    let checkout = checkout("").canonicalize().unwrap();
    let mut grep = Command::new("grep");
    for path in [
        cache.join("linux-"),
        cache.join("kernel-"),
        cargo_home().join("registry"),
        checkout.join("tools"),
        checkout.join("sys"),
    ] {
        grep.arg("-e").arg(path);
    }
    let found = grep.arg("-rlF").arg(folder).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "{found:?}");
}

/// One test, since the steps share `build/dist` and a board.
#[test]
#[ignore = "slow"]
fn every_installation_profiles_a_board() {
    run(&mut crate::make(&[
        "dist",
        &format!("ARCH={}", get_native_arch()),
    ]));
    // Before the boot, since a board does not stay up for as long as a build may take.
    let installed = TempDir::new().unwrap();
    let tools = install_with_cargo(installed.path());
    let board = LiveBoard::boot_with(get_native_arch(), &["--slowdown", "2"]);
    board.stop_agent();
    board.start("split 10000");
    from_debian_packages(&board);
    from_a_tarball(&board);
    tools.iter().for_each(|rprof| profile_with(&board, rprof));
    board.shut_down();
}

fn from_debian_packages(board: &LiveBoard) {
    let root = board.path("root");
    let dpkg = || {
        let mut dpkg = Command::new("dpkg");
        dpkg.arg("--root")
            .arg(&root)
            .current_dir(checkout("build/dist"));
        dpkg.args([
            "--force-not-root,script-chrootless,depends",
            "--log=/dev/null",
        ]);
        dpkg
    };
    fs::create_dir_all(root.join("var/lib/dpkg")).unwrap();
    fs::create_dir(root.join("etc")).unwrap();
    fs::write(root.join("etc/hostname"), "board").unwrap();
    let names = [
        "rprof",
        "rprofd",
        "librprof-calls",
        &format!("rprof-modules-{}", release()),
    ];
    let debian_arch = get_native_arch().replace("x86_64", "amd64");
    let files = names.map(|name| format!("{name}_{VERSION}_{debian_arch}.deb"));
    run(dpkg().arg("--install").args(files));
    for file in [
        "man/man1/rprof-record.1.gz",
        "man/man1/rprofd-serve.1.gz",
        "bash-completion/completions/rprof",
        "zsh/vendor-completions/_rprofd",
    ] {
        assert!(root.join("usr/share").join(file).is_file(), "{file}");
    }

    assert_no_paths(&root);

    remove_everything(board);
    board.sh("cp root/usr/bin/rprofd /usr/bin; cp -r root/usr/lib /usr; cp -r root/etc/init.d /etc; depmod");
    profile_with(board, &root.join("usr/bin/rprof"));

    fs::write(root.join("etc/rprofd.key"), "").unwrap();
    run(dpkg().arg("--purge").args(names));
    let mut find = Command::new("find");
    find.args("-path ./var -prune -o -type f -print".split(' '));
    assert_eq!(run(find.current_dir(root)), "./etc/hostname\n");
}

fn from_a_tarball(board: &LiveBoard) {
    remove_everything(board);
    fs::copy(tarball(&checkout("")), board.path("board.tar.gz")).unwrap();
    board.sh("tar -xzf board.tar.gz -C /tmp; /tmp/rprof-board-*/install");
}

/// Installs from a Git URL and from a path, and returns the two tools.
fn install_with_cargo(folder: &Path) -> [PathBuf; 2] {
    let url = format!("file://{}", checkout("").canonicalize().unwrap().display());
    [("git", url.into()), ("path", checkout("tools/cli"))].map(|(kind, source)| {
        let root = folder.join(kind);
        let mut cargo = Command::new("cargo");
        cargo.args(["install", "--debug", "--locked", &format!("--{kind}")]);
        cargo.arg(source).args(["rprof", "--root"]).arg(&root);
        cargo.arg("--target-dir").arg(checkout("build/install"));
        run(cargo.current_dir(folder));
        root.join("bin/rprof")
    })
}

/// Of rprof, the board keeps nothing that it booted with or was given.
fn remove_everything(board: &LiveBoard) {
    board.sh("rmmod rust_profiler
        rm -rf /rust_profiler.ko /usr/bin/rprofd /lib/modules /etc/init.d /etc/rprofd.key");
}

/// Starts the service, and records and reports with `rprof`.
fn profile_with(board: &LiveBoard, rprof: &Path) {
    let service = |verb| board.try_sh(&format!("/etc/init.d/rprofd {verb}"));
    let statuses = |verbs: [_; 3]| verbs.map(|verb| service(verb).status.code().unwrap());
    assert_eq!(statuses(["start", "restart", "status"]), [0, 0, 0]);
    board.sh("cp /etc/rprofd.key board.key");

    let rprof = |words: &str| {
        let mut command = Command::new(rprof);
        command.env_clear().env("HOME", board.path("home"));
        command.args(words.split(' ')).current_dir(board.path("."));
        command
    };
    let record = format!("record --board {} --key-file board.key", board.address());
    board.record_during(&mut rprof(&record), "run.rprof", "sleep 1");
    let report = serde_json::from_str(&run(&mut rprof("report run.rprof --json"))).unwrap();
    assert!(samples_in(&report, "three_quarters") > 0, "{report}");
    assert_eq!(statuses(["stop", "stop", "status"]), [0, 0, 3]);
}

/// The other has its own path, umask and time zone, reaches Cargo's registry by another path, and
/// builds later. It gets the files as they are, committed or not.
#[test]
#[ignore = "slow"]
fn another_checkout_makes_the_same_tarball() {
    const BUILD: &str =
        "git ls-files -zco --exclude-standard | tar -c --null -T - | tar -xmC \"$1\"
        export SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
        cd \"$1\"; umask 077; TZ=Asia/Tokyo make dist-board";
    run(&mut crate::make(&["dist-board"]));

    let (other, home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let ours = cargo_home();
    for part in ["registry", "config.toml"] {
        symlink(ours.join(part), home.path().join(part)).unwrap();
    }
    let mut build = Command::new("sh");
    build.args(["-ec", BUILD, "sh"]).arg(other.path());
    build.env("CARGO_HOME", home.path()).env_remove("MAKEFLAGS");
    run(build.current_dir(checkout("")));
    run(Command::new("cmp").args([tarball(&checkout("")), tarball(other.path())]));
}
