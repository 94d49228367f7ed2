// SPDX-License-Identifier: MIT OR Apache-2.0

//! Prints a short report of each interval, for a pipe or a log.

use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context, Result};
use rprof_views::memory;
use rprof_views::report::{self, Group, Layout};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;

use super::{Display, Event};
use crate::reading::warn;

pub(super) struct Plain {
    layout: Layout,
    /// The last reason for waiting, which is not repeated.
    waiting: String,
}

impl Plain {
    pub(super) fn new(rows: usize) -> Self {
        let limit = if rows == 0 { usize::MAX } else { rows };
        let layout = Layout {
            tables: vec![
                (Group::Function, limit),
                (Group::Program, limit),
                (Group::Cpu, usize::MAX),
            ],
            counters: true,
            limit,
            ..Layout::default()
        };
        let waiting = String::new();
        Self { layout, waiting }
    }
}

impl Display for Plain {
    fn show(&mut self, event: Event) -> Result<bool> {
        match event {
            Event::Interval(profile) => {
                self.waiting.clear();
                return print(|out| report::write(out, &profile, &self.layout));
            }
            Event::Snapshot(Ok(history)) => {
                return print(|out| memory::report::write(out, &history, None, false));
            }
            Event::Waiting(reason) if reason != self.waiting => {
                warn(&reason);
                self.waiting = reason;
            }
            Event::Snapshot(Err(text)) | Event::Warning(text) => warn(&text),
            Event::Finished => return Ok(false),
            _ => {}
        }
        Ok(true)
    }
}

/// Whether `error` is what standard output returns once its terminal has hung up.
fn is_terminal_closed(error: &io::Error) -> bool {
    let file_type = fstat(io::stdout()).map(|status| FileType::from_raw_mode(status.st_mode));
    Errno::from_io_error(error) == Some(Errno::IO) && file_type == Ok(FileType::CharacterDevice)
}

/// Returns whether anyone is still reading.
fn print(view: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<bool> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = view(&mut out).and_then(|()| writeln!(out));
    match written.and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) if is_terminal_closed(&error) => Ok(false),
        Err(error) => Err(error).context("cannot write standard output"),
    }
}
