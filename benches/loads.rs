// SPDX-License-Identifier: MIT OR Apache-2.0

//! The work that is profiled.

/// A fixed amount of work, of the order of a billion instructions.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) name: &'static str,
    /// Runs once, before any measurement.
    pub(crate) prepare: &'static str,
    /// Does the work, and prints how many nanoseconds it took.
    pub(crate) command: &'static str,
}

const fn load(name: &'static str, command: &'static str) -> Load {
    Load {
        name,
        prepare: "",
        command,
    }
}

pub(crate) const USER: Load = load("user loop", "load user 1000000");
pub(crate) const LONG_USER: Load = load("user loop", "load user 4000000");
pub(crate) const KERNEL: Load = load("kernel loop", "load kernel 300000");
pub(crate) const SQLITE: Load = load(
    "sqlite3",
    "load run 2 sqlite3 :memory: '.read /tmp/shop.sql'",
);
pub(crate) const PYTHON: Load = load("python3", "load run 1 python3 -B /tmp/busy.py");
pub(crate) const STORM: Load = load("short processes", "load run 500 /usr/bin/true");
pub(crate) const DEEP: Load = load("520 frames", "load deep 1000000");
pub(crate) const THREADS: Load = load("2,000 threads", "crowd threads 2000 10");
pub(crate) const PROCESSES: Load = load("1,000 processes", "crowd processes 1000 20");

/// A threaded C++ web server, serving a file of the guest's own to a client on its loopback.
pub(crate) const SERVER: Load = Load {
    name: "apt-cacher-ng",
    prepare: "echo 0 >/proc/sys/net/ipv4/tcp_max_tw_buckets
        mkdir /tmp/cache /tmp/files; cp /tmp/shop.sql /tmp/files
        apt-cacher-ng CacheDir=/tmp/cache LogDir=/tmp/cache BindAddress=127.0.0.1 Port=3142 \
            OfflineMode=1 'LocalDirs=files /tmp/files' SocketPath= ForeGround=1 >&2 &
        sleep 2",
    command: "load run 1 ab -q -n 2000 -c 8 http://127.0.0.1:3142/files/shop.sql",
};
