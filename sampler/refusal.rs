// SPDX-License-Identifier: GPL-2.0

//! Why a request was turned down: an error number for programs, and a line for people.

use core::fmt;

use kernel::prelude::*;

use crate::sys::compat::{ENODATA, EOPNOTSUPP};
use crate::sys::perf::Failure;
use crate::wire::{config, events::Event};

/// A request that changed nothing.
pub(crate) enum Refusal<'a> {
    /// A configuration's word is wrong.
    Word(config::Error<'a>),
    /// An event cannot be counted.
    Counter(Event, Failure),
    /// The PMU of this CPU lacks an event that those of others have.
    CounterOnCpu(Event, u32),
    /// Anything else.
    Other(Error, &'static str),
}

impl Refusal<'_> {
    pub(super) const BUSY: Self = Self::Other(EBUSY, "the profiler is in use");
    pub(super) const LOCKED_DOWN: Self = Self::Other(EPERM, "kernel lockdown forbids profiling");
    pub(super) const NO_CPU: Self = Self::Other(EINVAL, "cpus names a CPU that the board lacks");
    pub(super) const NO_FLIGHT: Self = Self::Other(
        ENODATA,
        "the flight recorder is off: load the module with flight=1",
    );
    pub(super) const NOT_IN_FLIGHT: Self =
        Self::Other(EINVAL, "the flight recorder takes neither table nor event");
    pub(super) const NO_PROCESS: Self = Self::Other(ESRCH, "there is no process with that pid");
    pub(super) const NO_TRACEPOINTS: Self = Self::Other(
        EOPNOTSUPP,
        "following a process needs a kernel with CONFIG_TRACEPOINTS: record the whole system (-a)",
    );
    pub(super) const NOT_TEXT: Self = Self::Other(EINVAL, "the settings are not UTF-8 text");
    pub(crate) const READ_ONLY: Self = Self::Other(EINVAL, "that file cannot be written");
    pub(crate) const TOO_LONG: Self = Self::Other(EINVAL, "the settings exceed 4096 bytes");

    /// The error number.
    pub(crate) fn error(&self) -> Error {
        match self {
            Self::Word(_) => EINVAL,
            Self::Counter(_, Failure::NoMemory) => ENOMEM,
            Self::Counter(_, Failure::Taken) => ENOSPC,
            Self::Counter(..) | Self::CounterOnCpu(..) => ENODEV,
            Self::Other(error, _) => *error,
        }
    }
}

impl<'a> From<config::Error<'a>> for Refusal<'a> {
    fn from(error: config::Error<'a>) -> Self {
        Self::Word(error)
    }
}

impl From<Error> for Refusal<'_> {
    fn from(error: Error) -> Self {
        let reason = match error {
            _ if error == ENOMEM => {
                "not enough memory: lower buffer_kb or table, or choose fewer cpus"
            }
            _ => "the kernel could not start the session",
        };
        Self::Other(error, reason)
    }
}

impl fmt::Display for Refusal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(error) => error.fmt(f),
            Self::Counter(event, failure) => {
                let reason = match failure {
                    Failure::NotConfigured => "the kernel lacks CONFIG_PERF_EVENTS",
                    Failure::Offline => "its CPU is offline",
                    Failure::Taken => "all of the PMU's counters are in use",
                    Failure::NoMemory => "there is not enough memory",
                    Failure::Absent => "the board has no PMU, or none that has this event",
                };
                write!(
                    f,
                    "cannot count {event}: {reason}. Leave the event out to sample by the timer; \
                     /proc/profile/events lists what can be counted"
                )
            }
            Self::CounterOnCpu(event, cpu) => write!(
                f,
                "cannot count {event} on CPU {cpu}, whose PMU lacks it. Choose the CPUs that \
                 /proc/profile/events lists for it (-C)"
            ),
            Self::Other(_, reason) => f.write_str(reason),
        }
    }
}
