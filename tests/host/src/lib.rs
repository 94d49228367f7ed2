// SPDX-License-Identifier: MIT OR Apache-2.0

//! Drives the built tools and virtual boards for tests and benchmarks, as a user's script would.

pub mod background;
pub mod browser;
pub mod fixture;
pub mod fleet;
pub mod folded;
pub mod kdump;
pub mod live;
pub mod output;
pub mod recording;
pub mod relay;
mod steps;
pub mod synthetic;
pub mod wait;

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

/// The architectures that every guest test runs on.
pub const ARCHES: [&str; 2] = ["arm64", "x86_64"];

/// Kernel parameters that turn off what Debian's kernel does at times of its own choosing.
pub const QUIET_KERNEL: &str = "damon_stat.enabled=0 kfence.sample_interval=0 nowatchdog norandmaps \
                                transparent_hugepage=never randomize_kstack_offset=off";

/// The file in a board's directory to which `scripts/vm` writes its UDP port.
const UDP_PORT_FILE: &str = "udp-port";

/// Declares `$test::arm64` and `$test::x86_64` for each function that takes an architecture.
///
/// The list may start with an attribute for the x86-64 tests: `x86_64: #[ignore = "slow"];`.
#[macro_export]
macro_rules! on_both_arches {
    ($($test:ident),* $(,)?) => {
        $crate::on_both_arches!(x86_64: #[cfg(true)]; $($test),*);
    };
    (x86_64: #[$attribute:meta]; $($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn arm64() {
                super::$test("arm64");
            }

            #[test]
            #[$attribute]
            fn x86_64() {
                super::$test("x86_64");
            }
        }
    )*};
}

/// A path in the checkout.
pub fn checkout(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// The path of `build/bin/rprof`. Panics if it is out of date, since `cargo test` does not build it.
pub fn get_rprof_path() -> PathBuf {
    const TARGET: &str = "build/bin/rprof";
    static IS_UP_TO_DATE: LazyLock<bool> = LazyLock::new(|| {
        let mut make = Command::new("make");
        make.args(["--question", TARGET]).current_dir(checkout(""));
        make.env_remove("MAKEFLAGS").env_remove("MFLAGS");
        make.status().expect("make starts").success()
    });
    assert!(
        *IS_UP_TO_DATE,
        "{TARGET} is missing or older than its sources: run `make everything`"
    );
    checkout(TARGET)
}

/// Runs a command to its end, and returns its standard output if it succeeded.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().expect("the command starts");
    let (stdout, stderr) = (
        String::from_utf8_lossy(&stdout),
        String::from_utf8_lossy(&stderr),
    );
    assert!(
        status.success(),
        "{command:?} ended with {status}\n{stdout}\n{stderr}"
    );
    stdout.into_owned()
}

/// A folder that a virtual board and the host tool both work in.
pub struct Board {
    arch: &'static str,
    folder: TempDir,
}

impl Board {
    /// Makes an empty folder for a board of this architecture.
    pub fn new(arch: &'static str) -> Self {
        Self {
            arch,
            folder: TempDir::new().expect("a temporary folder"),
        }
    }

    /// A path in the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The command that boots the board with these `scripts/vm` options, loads the module and
    /// runs a shell script, which ends at its first failure.
    pub fn boot(&self, options: &[&str], script: &str) -> Command {
        let mut command = Command::new(checkout("scripts/vm"));
        command
            .args(["--no-build", "--timeout", "600", "--arch", self.arch])
            .args(options);
        command
            .arg("--share")
            .arg(self.folder.path())
            .stdin(Stdio::null());
        command.args([
            "--",
            "sh",
            "-ec",
            &format!("insmod /rust_profiler.ko\n{script}"),
        ]);
        command
    }

    /// The option for [`Board::boot`] that forwards a free UDP port to the guest's agent.
    pub fn format_udp_option(&self) -> String {
        format!("--udp-port-file={}", self.path(UDP_PORT_FILE).display())
    }

    /// The agent's address on a board that was booted with [`Board::format_udp_option`].
    pub fn read_udp_address(&self) -> SocketAddr {
        let path = self.path(UDP_PORT_FILE);
        wait::wait_for_data(&path);
        let port = fs::read_to_string(path).expect("the port file is readable");
        let port: u16 = port.trim().parse().expect("a port number");
        (Ipv4Addr::LOCALHOST, port).into()
    }

    /// The host tool, working in the folder, with a cache of its own and no debuginfod.
    pub fn rprof(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(get_rprof_path());
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command
            .env("no_proxy", "*")
            .env_remove("DEBUGINFOD_URLS")
            .env_remove("RPROF_KEY");
        command
    }

    /// As [`Board::rprof`], told where the board's programs and libraries are.
    pub fn rprof_with_symbols(&self, arguments: &[&str]) -> Command {
        let mut command = self.rprof(arguments);
        for tree in ["programs", "rootfs"] {
            command
                .arg("--symbols")
                .arg(checkout("build").join(self.arch).join(tree));
        }
        command
    }

    /// The report on a recording in the folder, as JSON.
    #[track_caller]
    pub fn report(&self, recording: &str) -> serde_json::Value {
        let json = run(&mut self.rprof_with_symbols(&["report", recording, "--json"]));
        serde_json::from_str(&json).expect("the report is JSON")
    }
}
