// SPDX-License-Identifier: MIT OR Apache-2.0

//! One sampling session: starts it, reads its packets and stops it.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, OnceLock};

use rprof_wire::books::Books;
use rprof_wire::config::{Config, MAX_TEXT};
use rprof_wire::ioctl::{MAX_ERROR, Start};

use crate::{haste::Haste, ioctl, owner, watchdog};

const DEVICE: &str = "/dev/profile";

/// A buffer of this size takes a second's packets in one read, at all but the highest rates.
pub const READ_SIZE: usize = 128 << 10;

/// Why a session did not start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The module is not loaded.
    #[error("the module is not loaded (there is no {DEVICE}): run `insmod rust_profiler.ko`")]
    NoModule,
    /// The caller may not profile.
    #[error("no permission to use {DEVICE}: run as root")]
    NoPrivilege,
    /// Another session is running, which the text names.
    #[error("the profiler is busy: {0} is recording; stop it or wait for it")]
    Busy(String),
    /// The process to be sampled does not exist.
    #[error("there is no process {0}")]
    NoProcess(u32),
    /// The ID to be sampled is that of a thread.
    #[error(
        "{thread} is a thread of process {process}, and only whole processes are recorded: use -p {process}"
    )]
    NotProcess {
        /// The ID that was given.
        thread: u32,
        /// The ID of that thread's process.
        process: u32,
    },
    /// The end of the process to be sampled cannot be waited for.
    #[error("cannot watch process {0}: {1}")]
    Watch(u32, io::Error),
    /// The module gave this reason for not starting.
    #[error("the module refused to start: {0}")]
    Refused(String),
    /// Any other failure of the device.
    #[error("{DEVICE}: {0}")]
    Device(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::NoModule,
            ErrorKind::PermissionDenied => Self::NoPrivilege,
            _ => Self::Device(error),
        }
    }
}

/// A running or stopped session. Dropping it frees the profiler.
#[derive(Debug)]
pub struct Session {
    device: File,
    number: u32,
    /// Of the thread that first reads it.
    haste: OnceLock<Option<Arc<Haste>>>,
    /// Names the host that the session is for, while it samples.
    host_label: Mutex<Option<OwnedFd>>,
    _watchdog: watchdog::Guard,
}

impl Session {
    /// Starts sampling.
    pub fn start(config: &Config) -> Result<Self, Error> {
        let device = File::open(DEVICE)?;
        let watchdog = watchdog::Guard::acquire();
        let mut start = Start {
            config: [0; MAX_TEXT],
            error: [0; MAX_ERROR],
        };
        let words = config.to_string();
        start.config[..words.len()].copy_from_slice(words.as_bytes());

        if let Err(error) = ioctl::start(&device, &mut start) {
            let reason = CStr::from_bytes_until_nul(&start.error).unwrap_or_default();
            return Err(match error.kind() {
                ErrorKind::ResourceBusy => {
                    let status = ioctl::status(&device).unwrap_or_default();
                    Error::Busy(owner::describe_owner(&status))
                }
                _ if reason.is_empty() => error.into(),
                _ => Error::Refused(reason.to_string_lossy().into()),
            });
        }
        watchdog.adapt_to_session(config);
        let number = ioctl::status(&device)?.session;
        Ok(Self {
            device,
            number,
            haste: OnceLock::new(),
            host_label: Mutex::new(None),
            _watchdog: watchdog,
        })
    }

    /// Makes [`Error::Busy`] name `host` instead of this process, until the session stops.
    pub fn set_host(&self, host: SocketAddr) {
        // On a kernel without memfds, the error names this process.
        self.replace_host_label(owner::publish_host(host).ok());
    }

    fn replace_host_label(&self, label: Option<OwnedFd>) {
        *self.host_label.lock().expect("no holder panics") = label;
    }

    /// Makes [`Session::read`] fail with [`ErrorKind::WouldBlock`] rather than wait.
    pub fn set_nonblocking(&self) -> Result<(), Error> {
        rustix::io::ioctl_fionbio(&self.device, true).map_err(|errno| Error::Device(errno.into()))
    }

    /// Reads whole packets. Returns zero once the session has stopped and all are read.
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.haste.get_or_init(Haste::begin);
        watchdog::feed();
        loop {
            match (&self.device).read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    /// Stops sampling. What was sampled can still be read.
    pub fn stop(&self) {
        // It can fail only if the session has stopped already.
        let _ = ioctl::stop(&self.device);
        self.replace_host_label(None);
    }

    /// The books of all CPUs together, unless a later session has replaced them.
    pub fn books(&self) -> Option<Books> {
        let status = ioctl::status(&self.device).ok()?;
        (status.session == self.number).then_some(status.books)
    }
}

impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}
