// SPDX-License-Identifier: MIT OR Apache-2.0

//! Names the owner of the running session: a process, or the host that an agent records for.
//!
//! The module knows only the process. An agent publishes its host's address as the name of a
//! memfd, which other processes see in `/proc/PID/fd` and which cannot outlive the agent.

use std::os::fd::OwnedFd;
use std::{fs, io, net::SocketAddr};

use rprof_wire::ioctl::{Status, state};
use rustix::fs::{MemfdFlags, memfd_create};

const LABEL_PREFIX: &str = "rprof-host=";

/// Publishes `host` as the session's owner until the result is dropped.
pub(crate) fn publish_host(host: SocketAddr) -> io::Result<OwnedFd> {
    Ok(memfd_create(
        format!("{LABEL_PREFIX}{host}"),
        MemfdFlags::CLOEXEC,
    )?)
}

/// Returns the host that `process`, a directory name in `/proc`, has published.
fn find_host(process: &str) -> Option<SocketAddr> {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).ok()?;
    descriptors.flatten().find_map(|descriptor| {
        let target = fs::read_link(descriptor.path()).ok()?;
        let name = target.to_str()?.strip_prefix("/memfd:")?;
        name.strip_prefix(LABEL_PREFIX)?
            .split(' ')
            .next()?
            .parse()
            .ok()
    })
}

pub(crate) fn describe_owner(status: &Status) -> String {
    if status.state != state::BUSY || status.owner == 0 {
        return "another process".into();
    }
    let pid = status.owner;
    // In a PID namespace, an agent does not find itself under the module's `pid`.
    if let Some(host) = find_host("self").or_else(|| find_host(&pid.to_string())) {
        return format!("the host {host}");
    }
    match fs::read_to_string(format!("/proc/{pid}/comm")) {
        Ok(name) => format!("process {pid} ({})", name.trim_end().escape_debug()),
        Err(_) => format!("process {pid}"),
    }
}
