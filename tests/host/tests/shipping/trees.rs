// SPDX-License-Identifier: MIT OR Apache-2.0

//! A kernel that the module cannot be built for stops the build with one line that says what to do.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rprof_tests::checkout;
use rprof_tests::output::assert_refused;
use tempfile::TempDir;

/// As much of a tree as the checks look at, with the stock kernel's configuration.
struct Tree {
    folder: TempDir,
    path: PathBuf,
}

impl Tree {
    fn new(name: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(name);
        let stock = fs::read_to_string(checkout("build/arm64/kdir")).unwrap();
        fs::create_dir_all(path.join("rust")).unwrap();
        fs::copy(format!("{}/.config", stock.trim()), path.join(".config")).unwrap();
        for name in ["Module.symvers", "rust/libkernel.rmeta"] {
            fs::write(path.join(name), "").unwrap();
        }
        Self { folder, path }
    }

    /// Replaces the line of the configuration that has this start.
    fn with(self, start: &str, line: &str) -> Self {
        let config = fs::read_to_string(self.path.join(".config")).unwrap();
        let old = config.lines().find(|it| it.starts_with(start)).unwrap();
        fs::write(self.path.join(".config"), config.replacen(old, line, 1)).unwrap();
        self
    }

    fn without(self, file: &str) -> Self {
        fs::remove_file(self.path.join(file)).unwrap();
        self
    }

    #[track_caller]
    fn assert_refused(self, arch: &str, advice: &str) {
        let out = self.folder.path().join("out");
        let mut build = Command::new(checkout("scripts/make/modules"));
        build
            .arg(arch)
            .args([&self.path, &checkout(""), &out, &out]);
        assert_refused(&build.output().unwrap(), advice);
        assert!(!out.exists());
    }
}

fn tree() -> Tree {
    Tree::new("linux")
}

#[test]
fn a_missing_option_is_named() {
    for (option, advice) in [
        ("RUST", "lacks CONFIG_RUST: run 'make rustavailable'"),
        (
            "HIGH_RES_TIMERS",
            "lacks CONFIG_HIGH_RES_TIMERS: turn it on",
        ),
        ("PER_VMA_LOCK", "turn on CONFIG_SMP"),
    ] {
        let unset = format!("# CONFIG_{option} is not set");
        let tree = tree().with(&format!("CONFIG_{option}="), &unset);
        tree.assert_refused("arm64", advice);
    }
}

#[test]
fn an_old_series_is_refused_before_all_else() {
    let of_version = |version| {
        let heading = format!("# Linux/arm64 {version} Kernel Configuration");
        tree().with("# Linux/", &heading).with("CONFIG_RUST=", "")
    };
    of_version("6.12.48").assert_refused("arm64", "6.12.48 is too old: move the board to 7.2");
    of_version("7.1.13").assert_refused("arm64", "7.1.13 is too old");
    for recent in ["7.2.0-rc1", "7.10.1", "10.0.0"] {
        of_version(recent).assert_refused("arm64", "lacks CONFIG_RUST");
    }

    let mut fetch = Command::new(checkout("scripts/setup/kernel"));
    let output = fetch.args(["arm64", "6.12.48+deb13-arm64"]).output();
    assert_refused(&output.unwrap(), "6.12.48 is too old");
}

#[test]
fn a_tree_that_is_not_built_is_refused() {
    for (file, advice) in [
        (".config", "has no .config: set KDIR"),
        ("rust/libkernel.rmeta", "lacks the Rust metadata"),
        ("Module.symvers", "finish building the kernel"),
    ] {
        tree().without(file).assert_refused("arm64", advice);
    }
}

#[test]
fn debians_headers_lead_to_the_command_that_works() {
    let headers = Tree::new("linux-headers-7.3.8+deb13-arm64").without("rust/libkernel.rmeta");
    headers.assert_refused("arm64", "run 'make KERNEL=7.3.8+deb13-arm64'");
}

#[test]
fn another_architecture_is_refused() {
    tree().assert_refused("x86_64", "is not for x86_64: set ARCH");
}

#[test]
fn another_rustc_is_refused() {
    let line = r#"CONFIG_RUSTC_VERSION_TEXT="rustc 1.88.0 (6b00bc388 2025-06-23)""#;
    tree()
        .with("CONFIG_RUSTC_VERSION_TEXT=", line)
        .assert_refused(
            "arm64",
            "built by 'rustc 1.88.0 (6b00bc388 2025-06-23)': put that first on the PATH",
        );
}
