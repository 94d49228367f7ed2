// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a machine says of itself to `rprof doctor`. A host asks by name, never by path.

use std::io::{self, ErrorKind};
use std::{fs, path::Path};

/// The version of the program that answers.
pub const VERSION: &str = "version";
/// The kernel's release.
pub const RELEASE: &str = "release";
/// The machine's architecture, as `uname -m` prints it.
pub const MACHINE: &str = "machine";
/// The kernel's options, as text.
pub const OPTIONS: &str = "options";
/// The same, compressed by gzip.
pub const OPTIONS_GZIP: &str = "options.gz";
/// The modes of lockdown, with the present one in brackets.
pub const LOCKDOWN: &str = "lockdown";
/// `Y` if modules must be signed.
pub const SIGNED_ONLY: &str = "signed-only";
/// `Y` if the kernel was booted with `profile=`, and so has a `/proc/profile` of its own.
pub const BOOT_PROFILER: &str = "boot-profiler";
/// `live` if the module is loaded.
pub const MODULE: &str = "module";
/// The module's list of hardware events.
pub const EVENTS: &str = "events";

/// The fact of this name. It is empty if the machine, or this version, does not have it.
pub fn read(name: &str) -> io::Result<Vec<u8>> {
    match name {
        VERSION => Ok(env!("CARGO_PKG_VERSION").into()),
        RELEASE => file("/proc/sys/kernel/osrelease"),
        MACHINE => Ok(std::env::consts::ARCH.into()),
        OPTIONS => {
            let release = read(RELEASE)?;
            let release = String::from_utf8_lossy(release.trim_ascii());
            file(&format!("/boot/config-{release}"))
        }
        OPTIONS_GZIP => file("/proc/config.gz"),
        LOCKDOWN => file("/sys/kernel/security/lockdown"),
        SIGNED_ONLY => file("/sys/module/module/parameters/sig_enforce"),
        BOOT_PROFILER if Path::new("/proc/profile").is_file() => Ok("Y".into()),
        MODULE => file("/sys/module/rust_profiler/initstate"),
        EVENTS => file("/proc/profile/events"),
        _ => Ok(Vec::new()),
    }
}

fn file(path: &str) -> io::Result<Vec<u8>> {
    fs::read(path).or_else(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(Vec::new()),
        _ => Err(error),
    })
}
